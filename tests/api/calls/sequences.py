from tests.api.extents import floats, int32s
from xpusim.xdnn import VectorParam


def vector(*values):
    return VectorParam(list(values), len(values), int32s(len(values)))


LOD, ROWS = vector(0, 2, 5), floats(5, 3)
POOLED = ROWS, floats(2, 3), LOD, 2, 3, 0.5

SAMPLES = {
    "sequence_pad": (ROWS, floats(2, 4, 3), LOD, 2, 4, 3, 0.5, False),
    "sequence_pad/device_lod": (ROWS, int32s(3), floats(2, 4, 3), 2, 4, 3, 0.5),
    "sequence_unpad": (floats(2, 4, 3), ROWS, LOD, 4, 3, False),
    "sequence_reverse": (ROWS, ROWS, LOD, 3),
    "sequence_expand": (ROWS, floats(7, 3), LOD, vector(0, 4, 7), vector(0, 2, 3), 3),
    "sequence_concat": ([ROWS, floats(2, 3)], [[2, 3], [0, 2]], floats(7, 3), 3),
    "sequence_mask": (int32s(2), floats(2, 4), 2, 4),
    "sequence_softmax": (ROWS, ROWS, [5, 3], 0, LOD),
    "sequence_sum_pool": POOLED,
    "sequence_max_pool": (*POOLED, int32s(2, 3)),
    "sequence_first_pool": POOLED,
    "sequence_last_pool": POOLED,
    "sequence_topk_avg_pooling": (
        floats(2, 2 * 4 + 3 * 1),
        floats(5, 2, 2),
        int32s(1),
        2,
        LOD,
        vector(0, 4, 5),
        vector(1, 3),
    ),
    "attention_padding_mask": (floats(4, 2, 3), int32s(2), floats(4, 2, 3), 4, 2, 3, 2, -9.0),
    "multi_embedding_fusion": (
        *([ROWS, floats(4, 3)], floats(2, 3), [vector(4, 0), vector(1, 1)]),
        *([5, 4], 3, [1.0, 0.5], [-1, 3]),
    ),
    "fc_batched_vsl": (
        *(floats(2 * 4 + 1 * 2), floats(4 * 3 + 2 * 5), floats(2 * 3 + 1 * 5)),
        *(vector(2, 1), vector(3, 5), vector(4, 2), False, True, 0.5, True),
    ),
}
