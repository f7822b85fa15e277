"""Rotary position embedding."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import lanes, load, read, store, write

# fmt: off


@kernel
def _rotate_rows(
    part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray, cos: np.ndarray, sin: np.ndarray,
    positions: np.ndarray,
) -> None:
    rows, heads, dim = x.shape
    half = dim // 2
    whole = half // lanes(x) * lanes(x)
    for first, end in claimed_runs(counter, rows, parts):
        for row in range(first, end):
            angle = positions[row % len(positions)] * dim
            for start in range(row * heads * dim, (row + 1) * heads * dim, dim):
                for low in range(0, whole, lanes(x)):
                    high = low + half
                    lows, highs = load(x, start + low), load(x, start + high)
                    store(y, start + low, lows * load(cos, angle + low) - highs * load(sin, angle + low))
                    store(y, start + high, highs * load(cos, angle + high) + lows * load(sin, angle + high))
                for low in range(whole, half):
                    high = low + half
                    lower, higher = read(x, start + low), read(x, start + high)
                    write(y, start + low, lower * read(cos, angle + low) - higher * read(sin, angle + low))
                    write(y, start + high, higher * read(cos, angle + high) + lower * read(sin, angle + high))


def rotate(x: np.ndarray, y: np.ndarray, cos: np.ndarray, sin: np.ndarray, lengths: np.ndarray) -> None:
    """The rows of `x`, which is [rows, heads, dim], are sequences of those `lengths`, over and over."""
    positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    run_parallel(_rotate_rows, x.size, new_counter(), x, y, cos, sin, positions)
