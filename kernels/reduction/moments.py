"""What the norms share: sums along a row in float64, and their optional operands.

Statistics take one pass over the distances from the first element, so a large mean costs no accuracy.
"""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.vector import read
from xpusim.kernels.reduction.folds import sum_lanes
from xpusim.kernels.reduction.packs import PACK, load_pack, pack_of

MaybeArray = np.ndarray | None


@inline
def _add_pack(totals: Any, x: np.ndarray, weights: MaybeArray, position: int, count: int, origins: Any) -> Any:
    distances = load_pack(x, position, count, origins) - origins
    factors = distances if weights is None else load_pack(weights, position, count, pack_of(0.0))
    return totals[0] + factors, totals[1] + factors * distances


@inline
def row_moments(x: np.ndarray, weights: MaybeArray, start: int, count: int, origin: Any) -> tuple[float, float]:
    """Two sums over a row, in float64: that of `weights`, and that of `weights * (x - origin)`.

    With no `weights`, `x - origin` takes their place, which gives its sum and the sum of its squares.
    """
    origins, totals = pack_of(origin), (pack_of(0.0), pack_of(0.0))
    whole = count // PACK * PACK
    for offset in range(0, whole, PACK):
        totals = _add_pack(totals, x, weights, start + offset, PACK, origins)
    totals = _add_pack(totals, x, weights, start + whole, count - whole, origins)
    return sum_lanes(totals[0]), sum_lanes(totals[1])


@inline
def row_statistics(x: np.ndarray, start: int, count: int, is_centred: bool) -> tuple[float, float]:
    """The mean and the variance or, unless `is_centred`, zero and the mean square."""
    origin = np.float64(read(x, start)) if is_centred else 0.0
    total, squares = row_moments(x, None, start, count, origin)
    offset = total / count if is_centred else 0.0
    return origin + offset, squares / count - offset * offset


def or_filled(values: MaybeArray, count: int, default: float) -> np.ndarray:
    """An optional input, or `count` copies of its default."""
    return np.full(count, default, np.float32) if values is None else values


def store_wanted(target: MaybeArray, values: np.ndarray) -> None:
    """Write an optional output."""
    if target is not None:
        target[:] = values


def inverse_deviation(variance: np.ndarray, eps: float) -> np.ndarray:
    return 1 / np.sqrt(variance.astype(np.float64) + eps)
