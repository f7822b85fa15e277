from tests.api.extents import floats, int32s

BLOCK = floats(2, 3, 4)
IMAGE = (2, 6, 2, 5)
BATCH, PER_CHANNEL, PER_GROUP, PER_PLANE = floats(*IMAGE), floats(6), floats(2, 2), floats(2, 6)
AFFINE = (PER_CHANNEL, PER_CHANNEL)
ROWS, PER_ROW, PER_COLUMN = floats(3, 5), floats(3), floats(5)

SAMPLES = {
    "log_softmax": (BLOCK, BLOCK, [2, 3, 4], 1),
    "log_softmax_grad": (BLOCK, BLOCK, BLOCK, [2, 3, 4], -1),
    "sorted_softmax_topk": (BLOCK, floats(2, 2, 4), int32s(2, 2, 4), [2, 3, 4], 1, 2),
    "l2_norm": (BLOCK, BLOCK, floats(2, 4), [2, 3, 4], 1, 1e-5),
    "rms_layer_norm": (ROWS, ROWS, 3, 5, 1e-5, PER_COLUMN, PER_COLUMN, PER_ROW, False),
    "rms_layer_norm_grad": (ROWS, ROWS, ROWS, 3, 5, 1e-5, PER_COLUMN, PER_ROW, PER_COLUMN, PER_COLUMN, False),
    "group_norm": (BATCH, BATCH, *IMAGE, 2, 1e-5, *AFFINE, PER_GROUP, PER_GROUP, True, False),
    "group_norm_silu_fusion": (BATCH, BATCH, *IMAGE, 2, 1e-5, *AFFINE, PER_GROUP, PER_GROUP, False),
    "group_norm_grad": (*[BATCH] * 4, *IMAGE, 2, 1e-5, *AFFINE, PER_GROUP, PER_GROUP, *AFFINE, True, False),
    "instance_norm": (BATCH, BATCH, *IMAGE, 1e-5, *AFFINE, PER_PLANE, PER_PLANE, True),
    "instance_norm_grad": (BATCH, BATCH, BATCH, PER_CHANNEL, PER_PLANE, PER_PLANE, *AFFINE, *IMAGE, 1e-5, False),
    "lrn": (BATCH, BATCH, *IMAGE, 3, 2.0, 1e-4, 0.75),
}
