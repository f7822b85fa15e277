"""Making values of a type: constants, sequences, conversions and sums, on 1-D arrays."""

from typing import Any

import numpy as np

from xpusim.kernels.elementwise.maps import POSITION, combine, unary

_TERMS_PER_PASS = 4


def constant(y: np.ndarray, value: Any) -> None:
    y.fill(value)


@np.errstate(all="ignore")
def sequence(y: np.ndarray, begin: Any, step: Any) -> None:
    """y[i] = begin + i * step, worked out in 64 bits."""
    y[:] = np.arange(y.size, dtype=np.int64) * step + begin


def linspace(y: np.ndarray, first: Any, last: Any) -> None:
    step = (float(last) - float(first)) / max(y.size - 1, 1)
    combine("linspace", y, POSITION, y.size, float(first), float(last), step)


def add_all(y: np.ndarray, *terms: np.ndarray) -> None:
    """From the left. `y` may be any of them."""
    is_needed_later = any(np.may_share_memory(y, term) for term in terms[_TERMS_PER_PASS:])
    subtotal = np.empty_like(y) if is_needed_later else y
    while len(terms) > _TERMS_PER_PASS:
        combine(f"sum{_TERMS_PER_PASS}", subtotal, *terms[:_TERMS_PER_PASS])
        terms = (subtotal, *terms[_TERMS_PER_PASS:])
    combine(f"sum{len(terms)}", y, *terms)


def lerp(x: np.ndarray, y: np.ndarray, weight: np.ndarray, z: np.ndarray) -> None:
    """The inputs have the rank of `z`, and broadcast to it."""
    inputs = []
    for each in (x, y, weight):
        whole = each if each.size in (1, z.size) else np.ascontiguousarray(np.broadcast_to(each, z.shape))
        inputs.append(whole.ravel() if whole.size == z.size else whole.flat[0])
    combine("lerp", z.ravel(), *inputs)


def cast(x: np.ndarray, y: np.ndarray) -> None:
    """As C converts, except that a float outside an integer type saturates, and NaN gives 0."""
    if y.dtype.kind == "b":
        unary("is_nonzero", x, y)
    elif x.dtype.kind == "f" and y.dtype.kind != "f":
        unary("saturate", x, y, *_limits(y.dtype))
    else:
        unary("identity", x, y)


def convert_half(half: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From float32 to the half type or back, as the item sizes say, on contiguous arrays of any rank."""
    if x.itemsize == y.itemsize:
        y[...] = x
    elif x.itemsize == 4:
        unary(f"to_{half}", x.reshape(-1), y.reshape(-1).view(np.uint16))
    else:
        unary(f"from_{half}", x.reshape(-1).view(np.uint16), y.reshape(-1))
    return y


def scale(x: np.ndarray, y: np.ndarray, factor: float, bias: float, bias_after: bool) -> None:
    # Adding -0.0 changes nothing, not even the sign of a zero.
    steps = (-0.0, factor, bias) if bias_after else (bias, factor, -0.0)
    if y.dtype.kind == "f":
        unary("scale", x, y, *map(np.float32, steps))
    else:
        unary("scale_integers", x, y, *steps, *_limits(y.dtype))


def _limits(dtype: np.dtype) -> tuple[Any, Any]:
    return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
