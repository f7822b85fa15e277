MAX_WITH_INDEX = 0
POOL = (MAX_WITH_INDEX, 2, 4, 5, 0, 1, 1, 0, 2, 2, 2, 2, 2, 3)
WINDOW = ([2, 2], [1, 2], [0, 1, 1, 0], [1, 1])

CALLS = {
    "memset": (..., 1, 7),
    "pooling_forward": (..., ..., ..., *POOL),
    "pooling_backward": (..., ..., ..., ..., ..., *POOL),
    "plugin.depthwise_conv2d": (..., ..., ..., 1, 2, 4, 4, 4, *WINDOW, True, False),
    "plugin.fold": (..., ..., 1, 2, 4, 4, *WINDOW),
    "plugin.unfold": (..., ..., 1, 2, 4, 4, *WINDOW),
}
