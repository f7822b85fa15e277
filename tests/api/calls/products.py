from tests.api.extents import MAX, floats, int16s, spaced_floats


def window(rank):
    """Two taps two apart on each axis, with one of padding before it, in two groups."""
    return [2] * rank, [2] * rank, [1, 0] * rank, [1] * rank, 2


def maxes(count):
    return (MAX,) * count


def gradient(source, weights, result):
    """The input, the weights, the result's gradient, and then the gradients of the first two."""
    return source, weights, result, source, weights


IMAGE, VOLUME, PRODUCT = (1, 2, 3, 4, 4, *window(2)), (1, 2, 2, 3, 4, 4, *window(3)), (2, 3, 4, False, True)
RELU = 1

# Each is an input, its weights and the result. A convolution takes a size s to (s + 1 - 2) // 2 + 1.
CONV_2D = floats(1, 2, 3, 4), floats(4, 1, 2, 2), floats(1, 4, 2, 2)
CONV_3D = floats(1, 2, 2, 3, 4), floats(4, 1, 2, 2, 2), floats(1, 4, 1, 2, 2)
# A transposed one takes it to (s - 1) * 2 + 2 - 1, unless it is given the result's size.
TRANSPOSED_2D = floats(1, 2, 3, 4), floats(2, 2, 2, 2), floats(1, 4, 5, 7)
TRANSPOSED_3D = floats(1, 2, 2, 3, 4), floats(2, 2, 2, 2, 2), floats(1, 4, 3, 5, 7)
TRANSPOSED_TO_SIZE = floats(1, 2, 2, 2), floats(2, 2, 2, 2), floats(1, 4, 3, 4)
FC = floats(2, 4), floats(3, 4), floats(2, 3)
FC_ROWS_5_APART = spaced_floats(2, 5, 4), spaced_floats(3, 5, 4), spaced_floats(2, 5, 3)
BATCH_X, BATCH_W, BATCH_Y = spaced_floats(2, 9, 2 * 4), spaced_floats(2, 12, 3 * 4), spaced_floats(2, 7, 2 * 3)
PER_CHANNEL, PER_COLUMN = floats(4), floats(3)

SAMPLES = {
    "conv2d": (*CONV_2D, *IMAGE, *maxes(3), True),
    "conv2d_fusion": (*CONV_2D, *IMAGE, *maxes(3), False, PER_CHANNEL, CONV_2D[2], RELU, MAX, PER_CHANNEL, -1),
    "conv2d_grad": (*gradient(*CONV_2D), *IMAGE, *maxes(5), True),
    "conv3d": (*CONV_3D, *VOLUME, *maxes(3), True),
    "conv3d_fusion": (*CONV_3D, *VOLUME, *maxes(3), True, PER_CHANNEL, CONV_3D[2], RELU, MAX),
    "conv3d_grad": (*gradient(*CONV_3D), *VOLUME, *maxes(5), False),
    "conv2d_transpose": (*TRANSPOSED_2D, *IMAGE, *maxes(3), True),
    "conv2d_transpose_v2": (*TRANSPOSED_TO_SIZE, *IMAGE, *maxes(3), True),
    "conv2d_transpose_fusion": (*TRANSPOSED_2D, *IMAGE, *maxes(3), PER_CHANNEL, RELU, True, PER_CHANNEL),
    "conv2d_transpose_fusion_v2": (*TRANSPOSED_TO_SIZE, *IMAGE, *maxes(3), PER_CHANNEL, RELU, True, PER_CHANNEL),
    "conv2d_transpose_grad": (*gradient(*TRANSPOSED_TO_SIZE), 1, 2, 2, 2, 4, 3, 4, *window(2), *maxes(5), True),
    "conv3d_transpose": (*TRANSPOSED_3D, *VOLUME, *maxes(3), False),
    "conv3d_transpose_grad": (*gradient(*TRANSPOSED_3D), *VOLUME, *maxes(5), True),
    "fc": (*FC, *PRODUCT, *maxes(3)),
    # scale_x and scale_w are not implemented.
    "fc_fusion": (*FC_ROWS_5_APART, *PRODUCT, *maxes(3), 5, 5, 5, 1.0, 0.5, PER_COLUMN, RELU, PER_COLUMN, None, None),
    "fc_batched": (2, False, True, 2, 3, 4, 1.0, BATCH_X, 9, BATCH_W, 12, 0.0, BATCH_Y, 7, MAX, MAX),
    "findmax": (floats(5), MAX, 5),
    "quantization": (floats(5), int16s(5), 5, MAX),
    "dequantization": (int16s(5), floats(5), 5, MAX),
}
