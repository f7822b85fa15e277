from tests.api.extents import floats, int32s
from xpusim.xdnn import VectorParam

MATRIX = floats(3, 4)

SAMPLES = {
    "flip": (MATRIX, MATRIX, [3, 4], [1]),
    "roll": (MATRIX, MATRIX, [3, 4], [1, -5], [0, 1]),
    "pixel_shuffle": (floats(2, 8, 1, 3), floats(2, 2, 2, 6), 2, 8, 1, 3, 2, True),
    "meshgrid": ([floats(3), floats(4)], [MATRIX, MATRIX], [[3], [4]]),
    "unbind": (MATRIX, [floats(4)] * 3, [3, 4], 0),
    "tril": (MATRIX, MATRIX, [3, 4], 1),
    "triu": (MATRIX, MATRIX, [3, 4], -1),
    "cumsum": (MATRIX, MATRIX, [3, 4], False, True, 1),
    "gather_element": (MATRIX, int32s(2, 5), floats(2, 5), [3, 4], [2, 5], 1),
    "scatter_element": (MATRIX, floats(3, 5), int32s(2, 5), MATRIX, [3, 4], [3, 5], [2, 5], 1, 1),
    "index_put": (MATRIX, floats(2, 4), int32s(2, 1), MATRIX, [3, 4], [2, 1], False),
    "scatter_nd": (
        *(MATRIX, floats(2), MATRIX, VectorParam([2, 0, 1, 3], 4, int32s(4))),
        *(VectorParam([3, 4], 2, int32s(2)), [2, 2], False),
    ),
}
