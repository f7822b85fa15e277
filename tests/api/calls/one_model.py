from tests.api.calls.sequences import LOD
from tests.api.extents import MAX, floats
from xpusim.xdnn import Activation_t

DATA, RELU = floats(1), Activation_t.RELU

SAMPLES = {
    "grnn_cell": (DATA, DATA, [DATA] * 3, [DATA] * 3, DATA, 4, 4, LOD, MAX, MAX, [MAX] * 3, [MAX] * 3, MAX),
    "match_matrix_tensor": (DATA, DATA, DATA, DATA, 4, 2, True, LOD, LOD, MAX, MAX, MAX, RELU, DATA),
    "search_varconv": (2, 1, 1, 3, 3, 1, 1, DATA, DATA, LOD, LOD, DATA, 1.0, RELU),
    "bidirection_embedding_add": (DATA, DATA, DATA, LOD, LOD, LOD, 9, 4, 7),
    "resnet50": (DATA, [DATA], DATA, 1, 3, 224, 224, [MAX], [MAX], [MAX], [DATA], [MAX], True),
}
