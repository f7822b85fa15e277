"""FlowNet's cost volume: how well each patch of one image matches the nearby patches of another."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write


def correlate_images(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, first: int, patch: int, stride: int, step: int
) -> None:
    """`z` is [n, shifts, shifts, zh, zw], with shifts `step` apart. Patches start at row and column `first`."""
    run_parallel(_correlate, z.size * x.shape[1], x, y, z, first, patch, stride, step)


@kernel
def _correlate(
    part: int, parts: int, x: np.ndarray, y: np.ndarray, z: np.ndarray, first: int, patch: int, stride: int, step: int
) -> None:
    (images, channels, height, width), (shifts, zh, zw) = x.shape, z.shape[2:]
    terms = float(patch) * patch * channels
    sums = np.empty(width, np.float32)
    for line in range(images * zh * part // parts, images * zh * (part + 1) // parts):
        image, z_row = divmod(line, zh)
        top = first + z_row * stride
        for shift in range(shifts * shifts):
            shift_row, shift_column = divmod(shift, shifts)
            down, right = (shift_row - shifts // 2) * step, (shift_column - shifts // 2) * step
            begin, end = max(0, -right), min(width, width - right)
            sums[:] = 0
            for row in range(max(top, 0, -down), min(top + patch, height, height - down)):
                for channel in range(image * channels, (image + 1) * channels):
                    here = (channel * height + row) * width
                    there = here + down * width + right
                    for column in range(begin, end):
                        write(sums, column, read(sums, column) + read(x, here + column) * read(y, there + column))
            for z_column in range(zw):
                left, total = first + z_column * stride, 0.0
                for column in range(max(left, 0), min(left + patch, width)):
                    total += read(sums, column)
                z[image, shift_row, shift_column, z_row, z_column] = total / terms
