from tests.api.extents import MAX, floats
from xpusim.xdnn import Activation_t

SAMPLES = {
    "fc_fusion_norm": (
        *(floats(2, 4), floats(4, 3), floats(2, 3), 2, 3, 4, False, False, MAX, MAX, MAX, 4, 3, 3, 1.0, 0.0),
        *(floats(3), Activation_t.RELU, 1.0, 1, [0, 2]),
    )
}
