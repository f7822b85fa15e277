"""What average pooling divides each window's sum by."""

import functools
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.vector import load, read, splat
from xpusim.kernels.windows.geometry import Axis, counted_taps
from xpusim.kernels.windows.staging import lane_table


class Divisors(NamedTuple):
    """A window's divisor is the float32 product of its row's and its column's entry."""

    rows: np.ndarray
    columns: np.ndarray


@functools.lru_cache(maxsize=64)
def divisors_of(rows: Axis, columns: Axis, include_padding: bool) -> Divisors:
    return Divisors(*(lane_table(counted_taps(axis, include_padding), np.float32) for axis in (rows, columns)))


@inline
def divide(values: Any, divisors: Divisors, row: int, column: int) -> Any:
    """Divide a vector of neighbouring windows' values."""
    return values / (splat(read(divisors.rows, row)) * load(divisors.columns, column))
