"""Where the rows of sequences lie, and masks of their lengths."""

from collections.abc import Sequence

import numpy as np


def rows_of_runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """That many consecutive numbers from each start."""
    ends = np.cumsum(lengths)
    return np.arange(ends[-1]) + np.repeat(starts - (ends - lengths), lengths)


def reversed_rows(offsets: np.ndarray) -> np.ndarray:
    """The rows between each two offsets, last first."""
    starts, stops = offsets[:-1].astype(np.int64), offsets[1:]
    return np.repeat(starts + stops - 1, stops - starts) - np.arange(offsets[-1])


def interleave(y: np.ndarray, lengths: Sequence[Sequence[int]], *xs: np.ndarray | None) -> None:
    """Take the first run of rows from each of `xs`, then the second from each, and so on. None has no rows."""
    taken, filled = [0] * len(xs), 0
    for turn in zip(*lengths):
        for index, (x, length) in enumerate(zip(xs, turn)):
            if x is not None:
                y[filled : filled + length] = x[taken[index] : taken[index] + length]
                taken[index] += length
                filled += length


def mask_lengths(lengths: np.ndarray, y: np.ndarray) -> None:
    np.less(np.arange(y.shape[1]), lengths[:, None], out=y, casting="unsafe")


def mask_padding(x: np.ndarray, lengths: np.ndarray, y: np.ndarray, bits: np.unsignedinteger) -> None:
    """In [batch, rows, columns], the columns from each length on become `bits`. The lengths repeat along the batch."""
    y[...] = np.where(np.arange(x.shape[2]) < np.resize(lengths, len(x))[:, None, None], x, bits)
