"""Temporary arrays. The host's allocator returns large ones to the system, and paging in anew can take a fifth of a
product's time, so a few are kept."""

import contextlib
import math
import weakref

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE_BYTES = 64
_SMALLEST_KEPT, _MOST_KEPT_BYTES = 1 << 20, 64 << 20

_spares: list[np.ndarray] = []
"""Newest last."""


def scratch(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An unwritten array that starts on a cache line. Its memory is reused once it and its views are dropped."""
    size = math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES
    if _SMALLEST_KEPT <= size <= _MOST_KEPT_BYTES:
        block = _take(size)
        memory = np.frombuffer(block.data, np.uint8)  # Views keep this alive, where they would skip a plain view.
        weakref.finalize(memory, _spares.append, block).atexit = False
    else:
        memory = np.empty(size, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE_BYTES)


def _take(size: int) -> np.ndarray:
    """The newest that fits, since it may still be in cache."""
    found, kept = None, []
    room = _MOST_KEPT_BYTES
    # Other threads and finalizers use the list too, and `pop` needs no lock.
    with contextlib.suppress(IndexError):
        while True:
            block = _spares.pop()
            if found is None and size <= block.size <= 4 * size:
                found = block
            elif block.size <= room:
                room -= block.size
                kept.append(block)
    _spares.extend(reversed(kept))
    return np.empty(size, np.uint8) if found is None else found
