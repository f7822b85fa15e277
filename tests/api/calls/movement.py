from tests.api.extents import bools, floats, int32s, raw_bytes

# Padded to 4 x 5, the image has 3 x 2 windows.
WINDOW = ([2, 2], [1, 2], [1, 0, 0, 1], [1, 1])
IMAGE, COLUMNS = floats(1, 2, 3, 4), floats(1, 3, 2, 2, 2, 2)
MATRIX, IDS = floats(3, 4), int32s(5)

SAMPLES = {
    "memcpy_device": (raw_bytes(10), raw_bytes(10), 10),
    "copy": (floats(6), floats(6), 6),
    "broadcast": (floats(3, 1), floats(2, 3, 4), [3, 1], [2, 3, 4]),
    "transpose": (floats(2, 3, 4), floats(4, 2, 3), [2, 3, 4], [2, 0, 1]),
    "concat": ([floats(2, 3), floats(2, 1)], floats(2, 4), [[2, 3], [2, 1]], 1),
    "split": (floats(2, 4), [floats(2, 3), floats(2, 1)], [2, 4], [3, 1], 1),
    "slice": (MATRIX, floats(2, 2), [3, 4], [1, 0], [3, 2]),
    "strided_slice": (MATRIX, floats(3, 2), [3, 4], [2, 0], [-1, 4], [-1, 2], 0),
    "pad": (MATRIX, floats(1 + 3 + 0, -1 + 4 + 2), [3, 4], [1, -1], [0, 2], 1.5),
    "select": (bools(3, 1), MATRIX, MATRIX, MATRIX, [3, 1], [3, 4]),
    "gather": (floats(2, 3, 4), IDS, floats(2, 5, 4), [2, 3, 4], 5, 1),
    "gather_grad": (floats(2, 5, 4), IDS, floats(2, 3, 4), [2, 3, 4], 5, 1, False),
    "embedding": (MATRIX, IDS, floats(5, 4), 3, 4, 5, -1, 0),
    "embedding_grad": (floats(5, 4), IDS, MATRIX, 3, 4, 5, -1, 0),
    "im2col": (IMAGE, COLUMNS, 1, 2, 3, 4, *WINDOW, True),
    "col2im": (COLUMNS, IMAGE, 1, 2, 3, 4, *WINDOW, False),
}
