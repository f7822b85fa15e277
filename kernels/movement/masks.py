"""Where an array is not zero. A kernel that lists results returns how many there are, and writes those that fit."""

import numpy as np


def count_nonzero(x: np.ndarray, count: np.ndarray) -> None:
    count[0] = np.count_nonzero(x)


def nonzero(x: np.ndarray, points: np.ndarray) -> int:
    found = np.flatnonzero(x)
    kept = found[: len(points)]
    for axis, positions in enumerate(np.unravel_index(kept, x.shape)):
        points[: len(kept), axis] = positions
    return len(found)


def masked_select(x: np.ndarray, mask: np.ndarray, y: np.ndarray) -> int:
    found = np.flatnonzero(mask != 0)  # NumPy searches bools far faster than bytes.
    np.take(x, found[: len(y)], out=y[: len(found)], mode="clip")
    return len(found)
