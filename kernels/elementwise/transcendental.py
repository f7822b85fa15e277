"""Transcendental functions of float32 data, free of library calls so that loops over them vectorise.

Most work in float64 and are good to about eight digits, so a formula made of several still rounds to within 4 ulp.
`exp`, `log`, `sigmoid`, `swish` and `gelu` work in float32, which is twice as fast but leaves no digits to spare.
"""

import math
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.elementwise.scalars import fma, polynomial, reinterpret

_LN2 = math.log(2)
_LN2_HIGH = float(np.float32(_LN2))
_LN2_SHORT = round(_LN2 * 2**15) / 2**15  # Its product with an exponent is exact in float32.
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SQRT_HALF_BITS_32 = int(np.float32(math.sqrt(0.5)).view(np.int32))
# Adding one of these rounds to an integer, which is left in the low bits of the sum.
_ROUNDER, _ROUNDER_32 = 1.5 * 2**52, np.float32(1.5 * 2**23)

# Taylor series.
_EXP = tuple(1 / math.factorial(power) for power in range(8))
_EXPM1_OVER_X = tuple(1 / math.factorial(power + 1) for power in range(8))
_TWICE_ATANH_OVER_X = tuple(2 / power for power in range(1, 14, 2))
_ATAN_OVER_X = tuple((-1) ** (power // 2) / power for power in range(1, 20, 2))
_SIN_PI_OVER_X = tuple((-1) ** (power // 2) * math.pi**power / math.factorial(power) for power in range(1, 16, 2))

# fmt: off
# Chebyshev interpolant of erf(x) / x in x², for x up to 4.
_ERF_OVER_X = (
    1.1283791660116247, -0.3761263450602978, 0.1128376183144138, -0.026865362575721807,
    0.005222814850384821, -0.0008538059117707049, 0.00011994699845315119, -1.4672344561354217e-05,
    1.568341907131802e-06, -1.4552772644404018e-07, 1.1537478626395977e-08, -7.636661527540864e-10,
    4.1008053337247297e-11, -1.7253462109289978e-12, 5.4356114580041245e-14, -1.199308265569007e-15,
    1.6461896637029003e-17, -1.0548464992056326e-19,
)
# The minimax ratio for P(X > x) exp(x² / 2), for a standard normal X and x up to 15. It is good to 7e-9.
_TAIL_NUMERATOR = (0.5, 0.4385730081710292, 0.18341470932633638, 0.040686038787962606, 0.004121827967061481)
_TAIL_DENOMINATOR = (
    1.0, 1.6750308787889059, 1.2033065525554274, 0.4699376798984664, 0.10199101997245333, 0.010331776192251577,
)
# For q = x / (x + 2) and x up to 14.5, x P(X > x) = q exp(q (correction(q) - slope) - x² / 2). Minimax, to 2e-8.
_GELU_SLOPE = 0.875
_GELU_CORRECTION = (
    0.27923355, -0.36911836, -0.09811965, 0.030266417, 0.094665706,
    0.073538415, -0.1902189, 0.48090953, -0.52911097, 0.18406583,
)
# Minimax for (exp(x) - 1 - x) / x² from -0.375 to 0.415, and for (log(1 + x) - x) / x² from -0.293 to 0.415.
_EXP_CURVE = (0.5, 0.16666417, 0.041665062, 0.008379417, 0.0014066418)
_LOG_CURVE = (
    -0.49999988, 0.33333325, -0.250016, 0.20002, -0.16608763, 0.14181219, -0.1324469, 0.12908502, -0.076228596,
)
# 1 / pi modulo 2, 2^-26, 2^-52 and 2^-78, each as a sum of two floats.
_INVERSE_PI = (
    (0.3183098861837907, -1.9678676675182486e-17),
    (1.284127663345183e-08, -2.7170920538718753e-25),
    (1.46854777018591e-16, 5.090832193749855e-33),
    (3.037013244824923e-24, 1.5718273777458022e-40),
)
# fmt: on


@inline
def clamp(x: float, low: float, high: float) -> float:
    """NaN passes through."""
    raised = low if x < low else x
    return high if raised > high else raised


@inline
def _times_exp(factor: float, x: float) -> float:
    """The product rounds well where exp(x) is subnormal."""
    x = clamp(np.float32(x), np.float32(-110), np.float32(89))
    rounded = fma(x, 1 / _LN2, _ROUNDER_32)
    doublings = rounded - _ROUNDER_32
    rest = fma(doublings, _LN2_HIGH - _LN2, fma(doublings, -_LN2_HIGH, x))
    # Two factors, since one could not reach the subnormal results or the largest.
    exponent = np.int32(reinterpret(rounded) - reinterpret(_ROUNDER_32))
    half = exponent >> 1
    first, second = reinterpret(np.int32((half + 127) << 23)), reinterpret(np.int32((exponent - half + 127) << 23))
    return polynomial(rest, _EXP) * factor * first * second


@inline
def exp(x: float) -> float:
    return _times_exp(np.float32(1), x)


@inline
def sigmoid(x: float) -> float:
    decay = exp(-abs(x))
    return (decay if x < 0 else np.float32(1)) / (np.float32(1) + decay)


@inline
def swish(x: float) -> float:
    negative = _times_exp(max(x, np.float32(-110)), -abs(x))
    return (negative if x < 0 else x) / (np.float32(1) + exp(-abs(x)))


@inline
def _exp_parts(x: float) -> tuple[float, float]:
    """A power of two and a small excess, such that exp(x) = power * (1 + excess). It levels off far outside float32."""
    x = clamp(np.float64(x), -300.0, 300.0)
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    rest = fma(rounded - _ROUNDER, -_LN2, x)
    return reinterpret((reinterpret(rounded) + 1023) << 52), rest * polynomial(rest, _EXPM1_OVER_X)


@inline
def wide_exp(x: float) -> float:
    power, excess = _exp_parts(x)
    return fma(power, excess, power)


@inline
def expm1(x: float) -> float:
    power, excess = _exp_parts(x)
    return fma(power, excess, power - 1)


@inline
def _with_log_limits(x: float, usual: float) -> Any:
    special = np.float32(-np.inf) if x == 0 else np.float32(np.nan) if x < 0 else x
    return usual if (x > 0) & (x < np.float32(np.inf)) else special


@inline
def log(x: float) -> float:
    is_subnormal = x < np.float32(2.0**-126)
    bits = reinterpret(x * np.float32(2**23) if is_subnormal else x)
    exponent = np.int32(bits - _SQRT_HALF_BITS_32) >> 23
    excess = reinterpret(np.int32(bits - (exponent << 23))) - np.float32(1)
    doublings = np.float32(np.int32(exponent)) - (np.float32(23) if is_subnormal else np.float32(0))
    return _with_log_limits(x, fma(doublings, _LN2, fma(excess * excess, polynomial(excess, _LOG_CURVE), excess)))


@inline
def wide_log(x: float) -> float:
    wide = np.float64(x)
    exponent = (reinterpret(wide) - _SQRT_HALF_BITS) >> 52
    mantissa = reinterpret(reinterpret(wide) - (exponent << 52))
    ratio = (mantissa - 1) / (mantissa + 1)
    usual = fma(np.float64(np.int32(exponent)), _LN2, ratio * polynomial(ratio * ratio, _TWICE_ATANH_OVER_X))
    return _with_log_limits(x, usual)


@inline
def log1p(x: float) -> float:
    return np.float64(x) if abs(x) < 1e-8 else wide_log(1.0 + x)


@inline
def softplus(x: float) -> float:
    return (x if x > 0 else 0.0) + log1p(wide_exp(-abs(x)))


@inline
def mish_excess(x: float, threshold: float) -> float:
    """exp(2 softplus(x)) - 1, where softplus is x beyond `threshold`. Its tanh is excess / (excess + 2)."""
    grown = expm1(x) if x > threshold else wide_exp(x)
    return grown * (grown + 2)


@inline
def power(x: float, y: float) -> float:
    """With C's special cases."""
    magnitude = wide_exp(y * wide_log(abs(x)))
    magnitude = 1.0 if (y == 0) | (abs(x) == 1) & ((x > 0) | (y == y)) else magnitude
    half = y * np.float32(0.5)
    is_whole = np.floor(y) == y
    signed = math.copysign(magnitude, np.float64(x)) if is_whole & (np.floor(half) != half) else magnitude
    return np.nan if (x < 0) & (x > -np.inf) & (not is_whole) else signed


@inline
def wide_sigmoid(x: float) -> float:
    return 1 / (1 + wide_exp(-x))


@inline
def tanh(x: float) -> float:
    grown = expm1(2.0 * x)
    return math.copysign(grown / (grown + 2), np.float64(x))


@inline
def erf(x: float) -> float:
    wide = clamp(np.float64(x), -4.0, 4.0)
    return math.copysign(1.0, wide) if abs(wide) == 4 else wide * polynomial(wide * wide, _ERF_OVER_X)


@inline
def normal_cdf(x: float) -> float:
    distance = clamp(abs(np.float64(x)), 0.0, 30.0)
    ratio = polynomial(distance, _TAIL_NUMERATOR) / polynomial(distance, _TAIL_DENOMINATOR)
    tail = wide_exp(-0.5 * distance * distance) * ratio
    return 1 - tail if x > 0 else tail


@inline
def gelu(x: float) -> float:
    """max(x, 0) less the tail, |x| P(X > |x|). The order of the steps keeps every rounding small or damped."""
    distance = np.float32(14.5) if abs(x) > np.float32(14.5) else abs(x)
    ratio, minus_half = distance / (distance + np.float32(2)), np.float32(-0.5) * distance
    # The power of two is built 2^64 too large, so that it is normal even where the tail is not.
    rounder = _ROUNDER_32 + np.float32(127 + 64)
    rounded = fma(fma(ratio, -_GELU_SLOPE, minus_half * distance), 1 / _LN2, rounder)
    doublings = rounded - rounder
    # The square enters an fma whole, since what rounding took from it would grow into many ulp.
    coarse = fma(ratio, -_GELU_SLOPE, fma(minus_half, distance, doublings * np.float32(-_LN2_SHORT)))
    rest = coarse + fma(ratio, polynomial(ratio, _GELU_CORRECTION), doublings * np.float32(_LN2_SHORT - _LN2))
    scaled = ratio * reinterpret(np.int32(reinterpret(rounded) << 23))
    tail = fma(scaled, fma(rest * rest, polynomial(rest, _EXP_CURVE), rest), scaled)
    return fma(tail, -(2.0**-64), x if x > 0 else np.float32(0))


@inline
def _shifted_sine(x: float, half_turns: float) -> float:
    """sin(|x| - half_turns * pi), for a float32 of any size."""
    angle = abs(np.float64(x))
    # A large float32 is a multiple of a large power of two, so the leading bits of 1 / pi only add whole turns.
    high, low = _INVERSE_PI[0]
    high, low = _INVERSE_PI[1] if angle >= 2.0**50 else (high, low)
    high, low = _INVERSE_PI[2] if angle >= 2.0**76 else (high, low)
    high, low = _INVERSE_PI[3] if angle >= 2.0**102 else (high, low)
    rounded = fma(angle, high, -half_turns) + _ROUNDER
    rest = fma(angle, low, fma(angle, high, _ROUNDER - rounded - half_turns))
    sine = rest * polynomial(rest * rest, _SIN_PI_OVER_X)
    return reinterpret(reinterpret(sine) ^ (reinterpret(rounded) << 63))


@inline
def sin(x: float) -> float:
    return _shifted_sine(x, 0.0) * math.copysign(1.0, np.float64(x))


@inline
def cos(x: float) -> float:
    return _shifted_sine(x, -0.5)


@inline
def arctan2(y: float, x: float) -> float:
    """With C's special cases."""
    rise, run = abs(np.float64(y)), abs(np.float64(x))
    small, large = (run, rise) if rise > run else (rise, run)
    small, large = (np.float64(large != 0), np.float64(1)) if small == large else (small, large)
    # The series is short only near 0, so a ratio near 1 is turned back by an eighth.
    is_turned = small > (math.sqrt(2) - 1) * large
    ratio = (small - large if is_turned else small) / (small + large if is_turned else large)
    angle = ratio * polynomial(ratio * ratio, _ATAN_OVER_X) + (math.pi / 4 if is_turned else 0.0)
    angle = math.pi / 2 - angle if rise > run else angle
    return math.copysign(math.pi - angle if reinterpret(x) < 0 else angle, np.float64(y))
