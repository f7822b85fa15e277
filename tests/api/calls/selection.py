from tests.api.extents import bools, floats, int32s, int64s
from xpusim.xdnn import VectorParam

MATRIX = floats(3, 4)

SAMPLES = {
    "gather_nd": (floats(2, 3, 4), int32s(5, 2), floats(5, 4), VectorParam([2, 3, 4], 3, int32s(3)), [5, 2]),
    "scatter": (floats(2, 4), MATRIX, VectorParam([2, 0], 2, int32s(2)), 3, 4, False),
    "set_value": (MATRIX, floats(2), MATRIX, [3, 4], [2], [1, 3], [2, 0], [1, -2], [0, 1], [0], []),
    "nonzero_count": (floats(5), int32s(1), 5, int32s(1)),
    "nonzero_compute": (MATRIX, int64s(12, 2), [3, 4], 12, int32s(1)),
    "masked_select": (MATRIX, bools(3, 4), floats(7), [3, 4], [3, 4], 7),
}
