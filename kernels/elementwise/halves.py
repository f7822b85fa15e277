"""float16 and bfloat16, which Numba has no types for, as their bits. NumPy's own conversions do not vectorise."""

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.elementwise.scalars import reinterpret

_INFINITY, _QUIET = 0x7F800000, 0x400000
_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL_HALF, _BEYOND_HALF = 0x38800000, 0x47800000
_ONE_HALF = 0x3F000000


@inline
def _rounded_off(bits: int, count: int) -> np.int32:
    """Without the low bits, to nearest even."""
    return np.int32(bits + (1 << count - 1) - 1 + (bits >> count & 1)) >> count


@inline
def to_float16(x: float) -> int:
    magnitude = np.int32(reinterpret(x) & 0x7FFFFFFF)
    # Adding a half leaves a small value counted in units of 2^-24, which is what a subnormal holds.
    subnormal = np.int32(reinterpret(reinterpret(magnitude) + np.float32(0.5)) - _ONE_HALF)
    normal = np.int32(_rounded_off(np.int32(min(magnitude, np.int32(_BEYOND_HALF)) - _REBIAS), 13))
    half = subnormal if magnitude < _SMALLEST_NORMAL_HALF else normal
    return np.int32(np.int32(0x7E00) if magnitude > _INFINITY else half) | reinterpret(x) >> 16 & 0x8000


@inline
def from_float16(bits: int) -> float:
    shifted = np.int32((np.int32(bits) & 0x7FFF) << 13)
    subnormal = reinterpret(np.float32(np.int32(bits & 0x3FF)) * np.float32(2.0**-24))
    normal = np.int32(shifted + (2 * _REBIAS if shifted >= 0x7C00 << 13 else _REBIAS))
    return reinterpret(np.int32((subnormal if shifted < 1 << 23 else normal) | (np.int32(bits) & 0x8000) << 16))


@inline
def to_bfloat16(x: float) -> int:
    return _rounded_off(reinterpret(x), 16) if x == x else reinterpret(x) >> 16 | 0x40


@inline
def from_bfloat16(bits: int) -> float:
    return reinterpret(np.int32(np.int32(bits) << 16))


@inline
def round_to_tfloat32(x: float) -> float:
    """It has the mantissa of a float16, and stays a float32."""
    bits = reinterpret(x)
    return reinterpret(np.int32(_rounded_off(bits, 13) << 13 if x == x else (bits | _QUIET) & ~0x1FFF))
