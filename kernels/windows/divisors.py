"""What average pooling divides each window's sum by."""

import functools
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.vector import load, read, splat
from xpusim.kernels.windows.geometry import Axis, padded_taps, real_spans
from xpusim.kernels.windows.staging import lane_table


class Divisors(NamedTuple):
    """A window's divisor is the float32 product of its row's and its column's entry."""

    rows: np.ndarray
    columns: np.ndarray


@functools.lru_cache(maxsize=64)
def divisors_of(rows: Axis, columns: Axis, include_padding: bool) -> Divisors:
    counts = (padded_taps(axis) if include_padding else real_spans(axis).taps for axis in (rows, columns))
    return Divisors(*(lane_table(np.maximum(count, 1), np.float32) for count in counts))


@inline
def divide(values: Any, divisors: Divisors, row: int, column: int) -> Any:
    """Divide a vector of neighbouring windows' values."""
    return values / (splat(read(divisors.rows, row)) * load(divisors.columns, column))
