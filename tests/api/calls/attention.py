from tests.api.extents import MAX, floats, int32s, spaced_floats
from xpusim.xdnn import Activation_t, DifSeqAttnParam, QKVAttnParam, VectorParam

# Two sequences, with 2 and 3 queries and 4 and 3 keys. Two heads of 4 values share one head of keys where they can.
QUERIES, KEYS = [0, 2, 5], [0, 4, 7]
ROWS, OTHER_ROWS, SHARED_ROWS, TABLE = floats(5, 2, 4), floats(7, 2, 4), floats(7, 1, 4), floats(3, 4)
LODS = (VectorParam(QUERIES, 3, int32s(3)), VectorParam(KEYS, 3, int32s(3)))
FLASH = (*LODS, 3, 4, 2, 1, 4, 0.5, 0.0, 7, True, None, floats(2, 2, 3, 4))
LSE, PADDED, PADDED_KEYS, PADDED_VALUES = floats(2, 2, 3), floats(2, 2, 3, 4), floats(2, 1, 5, 4), floats(2, 1, 5, 6)
PLUGIN = (2, 2, 1, 3, 5, 4, 6, 0.5, True, floats(2, 1, 1, 5), [2, 1, 1, 5], True)
RESULTS = floats(2, 2, 3, 6)


def stages(overload, param, keys, weights):
    param.zshape = [2, 1, 1, 1]
    return {
        f"qk_attention{overload}": (ROWS, keys, weights, MAX, MAX, MAX, param, floats(2)),
        f"qk_v_attention{overload}": (weights, keys, ROWS, MAX, MAX, MAX, param),
        f"qkv_attention{overload}": (ROWS, keys, keys, ROWS, MAX, MAX, MAX, MAX, param, floats(2)),
    }


ENCODER = QKVAttnParam(2, 3, 2, 2, [2, 1, 1, 3], Activation_t.RELU, -1, True, 4)
UNUSED = (floats(1), floats(1))

SAMPLES = {
    **stages("", QKVAttnParam(LODS[0], 2, 4), ROWS, floats(2, 2, 3, 3)),
    **stages("/dif_seq", DifSeqAttnParam(QUERIES + KEYS, 2, 4), OTHER_ROWS, floats(2, 2, 3, 4)),
    "rope": (floats(2, 2, 3, 4), floats(2, 2, 3, 4), TABLE, TABLE, 2, 2, 4, 8, [0, 3, 6], 16, False, True),
    "rope/vector_param": (*[spaced_floats(5, 10, 8)] * 2, TABLE, TABLE, 2, 2, 4, 10, LODS[0], 16, True, False),
    "xfa.mha_varlen_fwd": (ROWS, SHARED_ROWS, SHARED_ROWS, ROWS, LSE, *FLASH, *[MAX] * 4),
    "xfa.mha_varlen_bwd": (
        *(ROWS, ROWS, SHARED_ROWS, SHARED_ROWS, ROWS, LSE, ROWS, SHARED_ROWS, SHARED_ROWS),
        *(*FLASH, *[MAX] * 8),
    ),
    "plugin.attention": (spaced_floats(12, 6, 4), PADDED_KEYS, PADDED_VALUES, RESULTS, LSE, *PLUGIN, [36, 18, 6, 1]),
    "plugin.attention_grad": (
        *(RESULTS, PADDED, PADDED_KEYS, PADDED_VALUES, RESULTS, LSE),
        *(PADDED, PADDED_KEYS, PADDED_VALUES, *PLUGIN),
    ),
    "transformer_encoder": (
        *(floats(6, 4), [floats(12, 4), *UNUSED, floats(4, 4), floats(16, 4), floats(4, 16)], floats(6, 4)),
        *([], [MAX] * 6, [floats(12), *UNUSED, floats(4), floats(16), floats(4)], [floats(4)] * 2, [floats(4)] * 2),
        *(ENCODER, floats(2, 3)),
    ),
}
