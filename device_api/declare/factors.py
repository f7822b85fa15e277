"""The factors of a product, converted as the matrix units convert them. Converted weights are kept."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from xpusim.device.memory.claim import Claim
from xpusim.device.memory.derived import DerivedCache
from xpusim.device_api.declare.maxima import dequantise
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.declare.staging import load
from xpusim.device_api.dtypes import HALVES, TGEMM_LIMITS
from xpusim.kernels import elementwise, matrix


def as_tgemm(values: np.ndarray, tgemm: str, maximum: float | None, is_kept: bool = False) -> matrix.Multiplicand:
    """`maximum` is the value behind the factor's max pointer, if it has one."""
    if values.dtype.kind == "i" and values.dtype.name != tgemm:
        assert maximum is not None
        values = dequantise(values, maximum)
    if tgemm in TGEMM_LIMITS:
        return matrix.quantise(values, TGEMM_LIMITS[tgemm], maximum, is_kept)
    if tgemm == "tfloat32":
        rounded = np.empty(values.shape, np.float32)
        elementwise.unary("round_to_tfloat32", values.reshape(-1), rounded.reshape(-1))
        return rounded
    if tgemm in HALVES:
        rounded = elementwise.convert_half(tgemm, values, np.empty(values.shape, np.uint16))
        return elementwise.convert_half(tgemm, rounded, np.empty_like(values))
    return values


def recall_weights(
    cache: DerivedCache, operand: Operand[Any], claim: Claim, view: np.ndarray, tgemm: str, maximum: float | None
) -> matrix.Multiplicand:
    """`as_tgemm`, reusing what an earlier call made of the same bytes."""
    if tgemm == operand.type == "float32" and not operand.is_staged:
        return view
    # A max of -0.0 equals 0.0 but gives other results, and NaN does not equal itself.
    key = claim.offset, view.shape, view.strides, operand.type, tgemm, repr(maximum)

    def convert(is_kept: bool) -> matrix.Multiplicand:
        converted = as_tgemm(load(operand, view) if operand.is_staged else view, tgemm, maximum, is_kept)
        if is_kept and isinstance(converted, matrix.Quantised):
            return converted._replace(recall=functools.partial(_recall_layout, cache, claim, key))
        return converted

    return cache.recall(claim.buffer, key, view.size * (2 if tgemm in ("int8", "int16") else 4), convert)


def _recall_layout(
    cache: DerivedCache, claim: Claim, weights: Hashable, layout: Hashable, size: int, make: Callable[[bool], Any]
) -> Any:
    return cache.recall(claim.buffer, (weights, layout), size, make)
