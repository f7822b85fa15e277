def pointers(count):
    return (...,) * count


def window(rank):
    return [2] * rank, [2] * rank, [1, 0] * rank, [1] * rank, 2


IMAGE, VOLUME, PRODUCT = (1, 2, 3, 4, 4, *window(2)), (1, 2, 2, 3, 4, 4, *window(3)), (2, 3, 4, False, True)
RELU = 1

CALLS = {
    "conv2d": (*pointers(3), *IMAGE, *pointers(3), True),
    "conv2d_fusion": (*pointers(3), *IMAGE, *pointers(3), False, ..., ..., RELU, ..., ..., -1),
    "conv2d_grad": (*pointers(5), *IMAGE, *pointers(5), True),
    "conv3d": (*pointers(3), *VOLUME, *pointers(3), True),
    "conv3d_fusion": (*pointers(3), *VOLUME, *pointers(3), True, ..., ..., RELU, ...),
    "conv3d_grad": (*pointers(5), *VOLUME, *pointers(5), False),
    "conv2d_transpose": (*pointers(3), *IMAGE, *pointers(3), True),
    "conv2d_transpose_v2": (*pointers(3), *IMAGE, *pointers(3), True),
    "conv2d_transpose_fusion": (*pointers(3), *IMAGE, *pointers(4), RELU, True, ...),
    "conv2d_transpose_fusion_v2": (*pointers(3), *IMAGE, *pointers(4), RELU, True, ...),
    "conv2d_transpose_grad": (*pointers(5), 1, 2, 2, 2, 4, 3, 4, *window(2), *pointers(5), True),
    "conv3d_transpose": (*pointers(3), *VOLUME, *pointers(3), False),
    "conv3d_transpose_grad": (*pointers(5), *VOLUME, *pointers(5), True),
    "fc": (*pointers(3), *PRODUCT, *pointers(3)),
    # scale_x and scale_w are not implemented.
    "fc_fusion": (*pointers(3), *PRODUCT, *pointers(3), 5, 5, 5, 1.0, 0.5, ..., RELU, ..., None, None),
    "fc_batched": (2, False, True, 2, 3, 4, 1.0, ..., 9, ..., 12, 0.0, ..., 7, ..., ...),
    "findmax": (..., ..., 5),
    "quantization": (..., ..., 5, ...),
    "dequantization": (..., ..., 5, ...),
}
