"""Between an operand as memory holds it and the array that its kernel takes."""

from typing import Any

import numpy as np

from xpusim.device_api.declare.maxima import Max, dequantise
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.dtypes import QUANTISED_LIMITS
from xpusim.kernels.matrix import quantise


def load(operand: Operand[Any], view: np.ndarray, scale: Max | None) -> np.ndarray:
    """A contiguous copy of the operand in its kernel's type. `scale` is the max that a quantised one stands under."""
    if operand.use == "write":
        return np.empty(view.shape, operand.kernel_dtype)
    if scale is not None:
        return dequantise(view, scale)
    return view.astype(operand.kernel_dtype, order="C")


def store(view: np.ndarray, values: np.ndarray, scale: Max | None) -> None:
    """Write a kernel's result back. It is rounded to nearest even, and an integer saturates."""
    if scale is not None:
        scale.quantised = quantise(values, QUANTISED_LIMITS[view.dtype.name], scale.value)
        values = scale.quantised.integers
    elif view.dtype.kind == "i" and values.dtype.kind == "f":
        values = np.clip(np.rint(values), np.iinfo(view.dtype).min, np.iinfo(view.dtype).max)
    with np.errstate(over="ignore", invalid="ignore"):
        view[...] = values
