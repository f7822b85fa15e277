from tests.api.extents import floats, int32s
from xpusim.xdnn import VectorParam

LOD = VectorParam([0, 2, 5], 3, int32s(3))

SAMPLES = {"sequence_pad": (floats(5, 3), floats(2, 4, 3), LOD, 2, 4, 3, 0.5, False)}
