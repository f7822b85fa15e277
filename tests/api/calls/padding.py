from tests.api.extents import floats

SAMPLES = {"pad2d": (floats(1, 2, 3, 4), floats(1, 2, 4, 9), 1, 2, 3, 4, [1, 0, 2, 3], "reflect", 1.5, True)}
