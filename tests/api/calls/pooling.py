IMAGE, VOLUME = (1, 2, 3, 4, [2, 2], [1, 2], [1, 0, 0, 1]), (1, 2, 2, 3, 4, [2, 2, 2], [1, 1, 2], [1, 0, 1])
ADAPTIVE_IMAGE, ADAPTIVE_VOLUME = (1, 2, 3, 4, 2, 3), (1, 2, 2, 3, 4, 1, 2, 3)

CALLS = {
    "max_pool2d": (..., ..., ..., *IMAGE, True, ..., ..., True, -1),
    "max_pool2d_grad": (..., ..., ..., ..., ..., *IMAGE, False),
    "avg_pool2d": (..., ..., *IMAGE, True, False, ..., ...),
    "avg_pool2d_grad": (..., ..., ..., ..., *IMAGE, False, True),
    "adaptive_max_pool2d": (..., ..., ..., *ADAPTIVE_IMAGE, False, ..., ...),
    "adaptive_max_pool2d_grad": (..., ..., ..., ..., ..., *ADAPTIVE_IMAGE, True),
    "adaptive_avg_pool2d": (..., ..., *ADAPTIVE_IMAGE, True, ..., ...),
    "adaptive_avg_pool2d_grad": (..., ..., *ADAPTIVE_IMAGE, False),
    "max_pool3d": (..., ..., ..., *VOLUME, True, ..., ...),
    "max_pool3d_grad": (..., ..., ..., ..., ..., *VOLUME, False),
    "avg_pool3d": (..., ..., *VOLUME, True, False, ..., ...),
    "avg_pool3d_grad": (..., ..., *VOLUME, False, True),
    "adaptive_max_pool3d": (..., ..., ..., *ADAPTIVE_VOLUME, False, ..., ...),
    "adaptive_max_pool3d_grad": (..., ..., ..., ..., ..., *ADAPTIVE_VOLUME, True),
    "adaptive_avg_pool3d": (..., ..., *ADAPTIVE_VOLUME, True, ..., ...),
    "adaptive_avg_pool3d_grad": (..., ..., *ADAPTIVE_VOLUME, False),
}
