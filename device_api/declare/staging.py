"""Between an operand as memory holds it and the array that its kernel takes."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpusim.device.memory.extent import Extent
from xpusim.device_api.declare.maxima import dequantise
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.dtypes import HALVES, QUANTISED_LIMITS
from xpusim.kernels.elementwise import convert_half
from xpusim.kernels.matrix import quantise
from xpusim.kernels.movement import strided_copy


def load(operand: Operand[Any], view: np.ndarray, scale: float | None = None) -> np.ndarray:
    """A contiguous copy of the operand in its kernel's type. `scale` is the max that a quantised one stands under."""
    if operand.use == "write" and not operand.is_partial:
        return np.empty(view.shape, operand.kernel_dtype)
    if scale is not None:
        return dequantise(view, scale)
    if operand.type in HALVES and view.dtype != operand.kernel_dtype:
        halves = view if view.flags.c_contiguous and view.flags.aligned else _contiguous(view)
        return convert_half(operand.type, halves, np.empty(view.shape, np.float32))
    return _contiguous(view).astype(operand.kernel_dtype, copy=False)


def store(view: np.ndarray, values: np.ndarray, scale: float | None) -> float | None:
    """Write a kernel's result back. It is rounded to nearest even, and an integer saturates.

    If it is quantised under `scale`, this returns its largest magnitude.
    """
    data_max = None
    if scale is not None:
        quantised = quantise(values, QUANTISED_LIMITS[view.dtype.name], scale)
        values, data_max = quantised.integers, quantised.data_max
    elif view.dtype.kind == "i" and values.dtype.kind == "f":
        values = np.clip(np.rint(values), np.iinfo(view.dtype).min, np.iinfo(view.dtype).max)
    elif view.dtype != values.dtype:
        values = convert_half(view.dtype.name, values, np.empty(view.shape, view.dtype))
    with np.errstate(invalid="ignore"):
        _copy(values.astype(view.dtype, copy=False), view)
    return data_max


def store_part(view: np.ndarray, values: np.ndarray, scale: float | None, part: Extent) -> float | None:
    """`store`, leaving the bytes outside `part` as they are."""
    whole = np.empty(view.shape, view.dtype)
    data_max, starts = store(whole, values, scale), part.run_starts(0)
    source, target = (
        sliding_window_view(each.reshape(-1).view(np.uint8), part.run_bytes or part.span, writeable=True)
        for each in (whole, view)
    )
    target[starts] = source[starts]
    return data_max


def _contiguous(view: np.ndarray) -> np.ndarray:
    array = np.empty(view.shape, view.dtype)
    _copy(view, array)
    return array


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    if source.flags.aligned and target.flags.aligned:
        strided_copy(source, target)
    else:
        target[...] = source
