"""Filling and copying 1-D byte arrays. NumPy drops the GIL for both, so there is nothing to compile."""

import numpy as np

from xpusim.kernels.base.threads import run_parallel

# Bytes that move in the time of one of the thread pool's element operations.
_BYTES_PER_OPERATION = 8


def fill(destination: np.ndarray, value: int) -> None:
    """Set every byte to the low byte of `value`, as C's memset does."""
    run_parallel(_fill_part, destination.size // _BYTES_PER_OPERATION, destination, value & 0xFF)


def copy(source: np.ndarray, destination: np.ndarray) -> None:
    """Copy between arrays of one size, which may overlap."""
    work = 0 if np.may_share_memory(source, destination) else destination.size // _BYTES_PER_OPERATION
    run_parallel(_copy_part, work, source, destination)


def _share(part: int, parts: int, size: int) -> slice:
    return slice(size * part // parts, size * (part + 1) // parts)


def _fill_part(part: int, parts: int, destination: np.ndarray, value: int) -> None:
    destination[_share(part, parts, destination.size)] = value


def _copy_part(part: int, parts: int, source: np.ndarray, destination: np.ndarray) -> None:
    share = _share(part, parts, destination.size)
    destination[share] = source[share]
