"""ROI align. A bin's samples lie on a grid, so their mean has a weight for each row and one for each column."""

import numpy as np

from xpusim.kernels.base.compiler import helper, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write


@np.errstate(all="ignore")
def roi_align(
    x: np.ndarray, boxes: np.ndarray, offsets: np.ndarray, y: np.ndarray, scale: float, samples: int, is_aligned: bool
) -> None:
    """Image i has the boxes from `offsets[i]` to `offsets[i + 1]`. With 0 `samples` a bin has about one a pixel."""
    corners = boxes * np.float32(scale) - np.float32(0.5 * is_aligned)
    sizes = corners[:, 2:] - corners[:, :2]
    sizes = sizes if is_aligned else np.maximum(sizes, np.float32(1))
    images = np.searchsorted(offsets[1:-1], np.arange(len(boxes)), side="right")
    run_parallel(_align, 32 * y.size, x, corners, sizes, images, y, samples)


@helper
def _weigh(start: np.float32, length: np.float32, samples: int, size: int, bins: int) -> tuple[np.ndarray, ...]:
    """Along one axis: where each bin's entries begin, and each entry's pixel and weight."""
    bin_length = length / np.float32(bins)
    count = float(samples) if samples else float(np.ceil(bin_length))
    step = bin_length / count
    shares = np.zeros((bins, size + 1))
    for index in range(bins if count > 0 and np.isfinite(start + step) else 0):
        first, skipped, tried = start + np.float32(index) * bin_length, 0.0, samples
        if not samples:
            # A box may be any size. Its samples are half a pixel apart or more, so few can fall on the image.
            skipped = max(np.floor((-1 - first) / step) - 1, 0.0)
            tried = int(max(min(count - skipped, 2.0 * size + 8), 0.0))
        for sample in range(tried):
            place = float(first + (skipped + sample + 0.5) * step)
            if -1 <= place <= size:
                place = min(max(place, 0.0), size - 1.0)
                below = int(place)
                shares[index, below] += below + 1 - place
                shares[index, below + 1] += place - below
    begins, pixels, weights = (
        np.zeros(bins + 1, np.int64),
        np.empty(shares.size, np.int64),
        np.empty(shares.size, np.float32),
    )
    entries = 0
    for index in range(bins):
        for pixel in range(size):
            if shares[index, pixel]:
                pixels[entries], weights[entries] = pixel, shares[index, pixel] / count
                entries += 1
        begins[index + 1] = entries
    return begins, pixels, weights


@kernel
def _align(
    part: int,
    parts: int,
    x: np.ndarray,
    corners: np.ndarray,
    sizes: np.ndarray,
    images: np.ndarray,
    y: np.ndarray,
    samples: int,
) -> None:
    (_, channels, xh, xw), (boxes, _, yh, yw) = x.shape, y.shape
    for box in range(part, boxes, parts):
        row_begins, rows, row_weights = _weigh(corners[box, 1], sizes[box, 1], samples, xh, yh)
        column_begins, columns, column_weights = _weigh(corners[box, 0], sizes[box, 0], samples, xw, yw)
        for channel in range(channels):
            plane, start = (images[box] * channels + channel) * xh * xw, (box * channels + channel) * yh * yw
            for down in range(yh):
                for across in range(yw):
                    total = np.float32(0)
                    for row in range(read(row_begins, down), read(row_begins, down + 1)):
                        line, line_total = plane + read(rows, row) * xw, np.float32(0)
                        for column in range(read(column_begins, across), read(column_begins, across + 1)):
                            line_total += read(column_weights, column) * read(x, line + read(columns, column))
                        total += read(row_weights, row) * line_total
                    write(y, start + down * yw + across, total)
