from tests.api.extents import int32s, int64s

INDICES = [int32s(3), int32s(2, 1)]

SAMPLES = {"plugin.locate": (INDICES, int64s(4, 2, 3), [[3], [2, 1]], [5, 6], [6, 1], [4, 2, 3], [30, 0, 0], True)}
