from tests.api.extents import MAX, MAX_PTR_SIZE, floats, int64s
from xpusim.xdnn import Activation_t

ACTS = Activation_t.TANH, Activation_t.SIGMOID
STATE, GATES = floats(2, 4), floats(4 * 4)
MAXIMA_AND_BIAS = MAX, MAX, floats(2, MAX_PTR_SIZE), MAX, floats(12)


def gru(rows, *sizes, directions=1):
    def each_way(pointers):
        return [pointer for pointer in pointers for _ in range(directions)]

    data = floats(rows, 12), STATE, floats(4, 12), floats(rows, 4)
    return *each_way(data), *sizes, 4, *each_way(MAXIMA_AND_BIAS), *ACTS, False


SAMPLES = {
    "gru_unit": gru(2, 2),
    "gru_core": (*gru(6, 2, 3), True, False),
    "gru_core/lod": (*gru(5, [0, 2, 5]), True),
    "bigru_core": gru(6, 2, 3, directions=2),
    "bigru_core/lod": gru(5, [0, 2, 5], directions=2),
    "lstm_inference": (
        *(3, 2, 5, 4, False, floats(3, 2, 5), STATE, STATE, int64s(2), floats(16, 5), MAX, floats(16, 4), MAX),
        *(GATES, GATES, floats(3, 2, 4), STATE, STATE),
    ),
}
