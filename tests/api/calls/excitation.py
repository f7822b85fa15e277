from tests.api.extents import MAX, floats
from xpusim.xdnn import Activation_t

IMAGE, WEIGHTS = floats(2, 4, 3, 5), floats(4, 2)
ACTS = (Activation_t.RELU, Activation_t.SIGMOID, Activation_t.LINEAR)

SAMPLES = {
    "squeeze_excitation_block": (
        *(IMAGE, WEIGHTS, WEIGHTS, IMAGE, 2, 4, 3, 5, 2),
        *(MAX, MAX, floats(2), floats(4), IMAGE, *ACTS, False),
    )
}
