from tests.api.extents import bools, floats, int32s, int64s

REDUCTIONS = ("sum", "mean", "max", "min", "prod", "L2")
BLOCK = floats(2, 3, 4)
IMAGE = (2, 3, 2, 5)
BATCH, PER_CHANNEL = floats(*IMAGE), floats(3)
ROWS, PER_ROW, PER_COLUMN = floats(3, 5), floats(3), floats(5)

SAMPLES = {
    **{f"reduce_{name}": (BLOCK, floats(3), [2, 3, 4], [0, -1]) for name in REDUCTIONS},
    **{f"reduce_{name}": (bools(2, 3, 4), bools(3), [2, 3, 4], [0, -1]) for name in ("all", "any")},
    "argmax": (BLOCK, int64s(2, 4), [2, 3, 4], 1),
    "sorted_topk": (floats(2, 5), floats(2, 3), int32s(2, 3), 2, 5, 3, True, False),
    "softmax": (BLOCK, BLOCK, [2, 3, 4], 1),
    "softmax_grad": (BLOCK, BLOCK, BLOCK, [2, 3, 4], -1, 1.0),
    "batch_norm": (BATCH, BATCH, *IMAGE, 1e-5, 0.9, *[PER_CHANNEL] * 6, True, True),
    "batch_norm_infer": (BATCH, BATCH, *IMAGE, 1e-5, *[PER_CHANNEL] * 4, False),
    "batch_norm_grad": (BATCH, BATCH, BATCH, *IMAGE, *[PER_CHANNEL] * 5, True, PER_CHANNEL, PER_CHANNEL, 1e-5),
    "layer_norm": (ROWS, ROWS, 3, 5, 1e-5, PER_COLUMN, PER_COLUMN, PER_ROW, PER_ROW, False),
    "layer_norm_grad": (ROWS, ROWS, ROWS, 3, 5, 1e-5, PER_COLUMN, PER_ROW, PER_ROW, PER_COLUMN, PER_COLUMN, False),
}
