from tests.api.extents import MAX, floats, int32s

IMAGE, VOLUME = (1, 2, 3, 4, [2, 2], [1, 2], [1, 0, 0, 1]), (1, 2, 2, 3, 4, [2, 2, 2], [1, 1, 2], [1, 0, 1])
ADAPTIVE_IMAGE, ADAPTIVE_VOLUME = (1, 2, 3, 4, 2, 3), (1, 2, 2, 3, 4, 1, 2, 3)
X_2D, X_3D = floats(1, 2, 3, 4), floats(1, 2, 2, 3, 4)
# Padded to 4 x 5, the image has 3 x 2 windows. Padded to 4 x 3 x 6, the volume has 3 x 2 x 3.
Y_2D, INDICES_2D = floats(1, 2, 3, 2), int32s(1, 2, 3, 2)
Y_3D, INDICES_3D = floats(1, 2, 3, 2, 3), int32s(1, 2, 3, 2, 3)
# Both adaptive calls ask for 2 x 3 values of each channel.
BINS, BIN_INDICES = floats(1, 2, 2, 3), int32s(1, 2, 2, 3)

SAMPLES = {
    "max_pool2d": (X_2D, Y_2D, INDICES_2D, *IMAGE, True, MAX, MAX, True, -1),
    "max_pool2d_grad": (X_2D, Y_2D, INDICES_2D, Y_2D, X_2D, *IMAGE, False),
    "avg_pool2d": (X_2D, Y_2D, *IMAGE, True, False, MAX, MAX),
    "avg_pool2d_grad": (X_2D, Y_2D, Y_2D, X_2D, *IMAGE, False, True),
    "adaptive_max_pool2d": (X_2D, BINS, BIN_INDICES, *ADAPTIVE_IMAGE, False, MAX, MAX),
    "adaptive_max_pool2d_grad": (X_2D, BINS, BIN_INDICES, BINS, X_2D, *ADAPTIVE_IMAGE, True),
    "adaptive_avg_pool2d": (X_2D, BINS, *ADAPTIVE_IMAGE, True, MAX, MAX),
    "adaptive_avg_pool2d_grad": (BINS, X_2D, *ADAPTIVE_IMAGE, False),
    "max_pool3d": (X_3D, Y_3D, INDICES_3D, *VOLUME, True, MAX, MAX),
    "max_pool3d_grad": (X_3D, Y_3D, INDICES_3D, Y_3D, X_3D, *VOLUME, False),
    "avg_pool3d": (X_3D, Y_3D, *VOLUME, True, False, MAX, MAX),
    "avg_pool3d_grad": (Y_3D, X_3D, *VOLUME, False, True),
    "adaptive_max_pool3d": (X_3D, BINS, BIN_INDICES, *ADAPTIVE_VOLUME, False, MAX, MAX),
    "adaptive_max_pool3d_grad": (X_3D, BINS, BIN_INDICES, BINS, X_3D, *ADAPTIVE_VOLUME, True),
    "adaptive_avg_pool3d": (X_3D, BINS, *ADAPTIVE_VOLUME, True, MAX, MAX),
    "adaptive_avg_pool3d_grad": (BINS, X_3D, *ADAPTIVE_VOLUME, False),
}
