"""Global average pooling. One sum is a chain of dependent additions, so several planes are summed side by side."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.vector import prefetch, read, write

_ABREAST = 4


@kernel
def average_whole_planes(part: int, parts: int, x: np.ndarray, y: np.ndarray) -> None:
    area, end = x.size // len(x), len(x) * (part + 1) // parts
    for plane in range(len(x) * part // parts, end, _ABREAST):
        # A short last group repeats its last plane.
        planes = plane, min(plane + 1, end - 1), min(plane + 2, end - 1), min(plane + 3, end - 1)
        first = second = third = fourth = np.float32(0)
        for position in range(area):
            prefetch(x, (plane + 4 * _ABREAST) * area + position * _ABREAST)
            first += read(x, planes[0] * area + position)
            second += read(x, planes[1] * area + position)
            third += read(x, planes[2] * area + position)
            fourth += read(x, planes[3] * area + position)
        write(y, planes[0], first / np.float32(area))
        write(y, planes[1], second / np.float32(area))
        write(y, planes[2], third / np.float32(area))
        write(y, planes[3], fourth / np.float32(area))
