from tests.api.extents import floats, int16s, int32s, raw_bytes

MAX_WITH_INDEX = 0
POOL = (MAX_WITH_INDEX, 2, 4, 5, 0, 1, 1, 0, 2, 2, 2, 2, 2, 3)
PLANES, POOLED, INDEX = floats(2, 4, 5), floats(2, 2, 3), int32s(2, 2, 3)
# Padded to 5 x 5, the image has 4 x 2 windows.
WINDOW = ([2, 2], [1, 2], [0, 1, 1, 0], [1, 1])
IMAGE, FILTERS, COLUMNS = floats(1, 2, 4, 4), floats(4, 2, 2), floats(1, 2, 2, 2, 4, 2)
PRODUCT, RELU = (False, True, 2, 3, 4), 1
HALVES = int16s

SAMPLES = {
    "fc_int8": (*PRODUCT, raw_bytes(2, 4), 1.0, raw_bytes(3, 4), 1.0, raw_bytes(2, 3), 4.0),
    "fc_int16": (*PRODUCT, int16s(2, 4), 1.0, int16s(3, 4), 1.0, int16s(2, 3), 4.0, RELU),
    "fc_int16/float": (*PRODUCT, 2.0, floats(2, 4), floats(3, 4), 0.5, floats(2, 3), floats(3), RELU),
    "fc_int16/half": (*PRODUCT, 2.0, HALVES(2, 4), int16s(3, 4), 1.0, 0.5, HALVES(2, 3), floats(3), RELU),
    "memset": (raw_bytes(7), 1, 7),
    "pooling_forward": (PLANES, POOLED, INDEX, *POOL),
    "pooling_backward": (PLANES, POOLED, INDEX, POOLED, PLANES, *POOL),
    "plugin.depthwise_conv2d": (IMAGE, FILTERS, floats(1, 4, 4, 2), 1, 2, 4, 4, 4, *WINDOW, True, False),
    "plugin.fold": (COLUMNS, IMAGE, 1, 2, 4, 4, *WINDOW),
    "plugin.unfold": (IMAGE, COLUMNS, 1, 2, 4, 4, *WINDOW),
}
