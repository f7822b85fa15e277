"""Filling a 1-D byte array. NumPy drops the GIL for it, so there is nothing to compile."""

import numpy as np

from xpusim.kernels.base.threads import run_parallel

# Bytes that are set in the time of one of the thread pool's element operations.
_BYTES_PER_OPERATION = 8


def fill(destination: np.ndarray, value: int) -> None:
    """Set every byte to the low byte of `value`, as C's memset does."""
    run_parallel(_fill_part, destination.size // _BYTES_PER_OPERATION, destination, value & 0xFF)


def _fill_part(part: int, parts: int, destination: np.ndarray, value: int) -> None:
    destination[destination.size * part // parts : destination.size * (part + 1) // parts] = value
