"""Temporary arrays. The host's allocator returns large ones to the system, and paging in anew can take a fifth of a
product's time, so a few are kept."""

import contextlib
import ctypes
import math
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from xpusim.kernels.base.vector import CACHE_LINE_BYTES

_SMALLEST_KEPT, _MOST_KEPT_BYTES = 1 << 20, 64 << 20


class _Loan(NamedTuple):
    block: np.ndarray
    borrower: "weakref.ref[np.ndarray]"
    """It has no callback, since Python would swallow a Ctrl-C that struck there."""


_loans: list[_Loan] = []
"""Newest last."""


def scratch(shape: tuple[int, ...], dtype: DTypeLike, is_kept: bool = False) -> np.ndarray:
    """An unwritten array that starts on a cache line. Its memory is reused once it and its views are dropped.

    One that `is_kept` for long gets memory of its own, and no more than it needs.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE_BYTES
    if _SMALLEST_KEPT <= size <= _MOST_KEPT_BYTES and not is_kept:
        block = _take(size)
        memory = np.frombuffer(block.data, np.uint8)  # Views keep this alive, where they would skip a plain view.
        _loans.append(_Loan(block, weakref.ref(memory)))
    else:
        memory = np.empty(size, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # NumPy's own ways are slower.
    return np.ndarray(shape, dtype, memory, -address % CACHE_LINE_BYTES)


def _take(size: int) -> np.ndarray:
    """The newest that is free and fits, since it may still be in cache."""
    found, kept = None, []
    room = _MOST_KEPT_BYTES
    # Other threads use the list too, and `pop` needs no lock.
    with contextlib.suppress(IndexError):
        while True:
            block, borrower = loan = _loans.pop()
            if found is None and size <= block.size <= 4 * size and borrower() is None:
                found = block
            elif block.size <= room:
                room -= block.size
                kept.append(loan)
    _loans.extend(reversed(kept))
    return np.empty(size, np.uint8) if found is None else found
