"""Indices that each replace one coordinate of their own place."""

import math
from collections.abc import Sequence

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write


def element_numbers(index: np.ndarray, shape: Sequence[int], axis: int) -> np.ndarray:
    """The flat position in `shape` that each index names along `axis`, or -1 for one that is outside."""
    numbers = np.empty(index.size, np.int32 if math.prod(shape) < 1 << 31 else np.int64)
    run_parallel(_follow, index.size, index.reshape(-1), *_geometry(index, shape, axis), None, numbers)
    return numbers


def take_elements(x: np.ndarray, index: np.ndarray, y: np.ndarray, shape: Sequence[int], axis: int) -> None:
    """What the flat `x` holds at those positions, or 0 for one that is outside."""
    run_parallel(_follow, index.size, index.reshape(-1), *_geometry(index, shape, axis), x, y.reshape(-1))


def _geometry(index: np.ndarray, shape: Sequence[int], axis: int) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The offsets that the axes before `axis` give, those of the axes after it, and its own length and pitch."""
    pitches = [math.prod(shape[each + 1 :]) for each in range(len(shape))]
    outer, inner = _offsets(index.shape[:axis], pitches), _offsets(index.shape[axis + 1 :], pitches[axis + 1 :])
    return outer, inner, shape[axis], pitches[axis]


def _offsets(sizes: Sequence[int], pitches: Sequence[int]) -> np.ndarray:
    offsets = np.zeros(1, np.int64)
    for size, pitch in zip(sizes, pitches):
        offsets = np.add.outer(offsets, np.arange(size) * pitch).reshape(-1)
    return offsets


@kernel
def _follow(
    part: int,
    parts: int,
    index: np.ndarray,
    outer: np.ndarray,
    inner: np.ndarray,
    length: int,
    pitch: int,
    x: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """`out` gets the elements of `x` that are named or, with no `x`, their positions."""
    slab = index.size // outer.size
    begin, end = index.size * part // parts, index.size * (part + 1) // parts
    column = begin % inner.size
    for block in range(begin // slab, (end + slab - 1) // slab):
        for position in range(max(begin, block * slab), min(end, (block + 1) * slab)):
            along = read(index, position)
            number = read(outer, block) + along * pitch + read(inner, column)
            if x is None:
                write(out, position, number if 0 <= along < length else -1)
            elif 0 <= along < length:
                write(out, position, read(x, number))
            else:
                write(out, position, 0)
            column = column + 1 if column + 1 < inner.size else 0
