"""Scalar functions of more than two arrays, with several results, or of an element's position, by name."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.elementwise.transcendental import cos, wide_log

_ZERO: Any = np.float32(0)
_ONE: Any = np.float32(1)
# Those of the SplitMix64 generator.
_STRIDE, _FIRST_MIXER, _SECOND_MIXER = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@inline
def _mixed(state: np.uint64) -> np.uint64:
    state = (state ^ state >> np.uint64(30)) * _FIRST_MIXER
    state = (state ^ state >> np.uint64(27)) * _SECOND_MIXER
    return state ^ state >> np.uint64(31)


@inline
def _random_bits(position: int, seed: int) -> np.uint64:
    """They follow from these two alone, so any thread can draw any element."""
    return _mixed(_mixed(np.uint64(seed)) + np.uint64(position + 1) * _STRIDE)


@inline
def _fraction(bits: np.uint64) -> Any:
    """In [0, 1), from the top 24 bits."""
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)


def _uniform(position: int, seed: int, low: float, width: float, top: float) -> float:
    value = low + width * _fraction(_random_bits(position, seed))
    return top if value > top else value


def _normal(position: int, seed: int, mean: float, deviation: float) -> float:
    """By the Box-Muller transform."""
    bits = _random_bits(position, seed)
    radius = np.sqrt(-2 * wide_log((np.int32(bits & np.uint64(0x7FFFFFFF)) + 0.5) * 2.0**-31))
    return mean + deviation * radius * cos(_fraction(bits) * np.float32(2 * math.pi))


def _dropout(position: int, seed: int, x: float, chance: float, factor: float) -> tuple[float, bool]:
    is_kept = _fraction(_random_bits(position, seed)) >= chance
    return x * factor if is_kept else _ZERO, is_kept


def _linspace(position: int, count: int, first: float, last: float, step: float) -> float:
    """Each half counts from its own end, so both ends are exact."""
    return first + step * position if 2 * position < count else last - step * (count - 1 - position)


def _lerp(x: float, y: float, weight: float) -> float:
    """From the nearer end, so both ends are exact."""
    return x + weight * (y - x) if abs(weight) < 0.5 else y - (_ONE - weight) * (y - x)


def _momentum(param: float, velocity: float, grad: float, rate: float, mu: float, decay: float, nesterov: bool) -> Any:
    grad = grad + decay * param if decay != 0 else grad
    velocity = mu * velocity + grad
    return param - rate * (grad + mu * velocity if nesterov else velocity), velocity


# fmt: off
def _adam(
    param: float, first: float, second: float, grad: float, beta1: float, beta2: float, rate: float, eps: float,
    kept: float,
) -> Any:
    """`rate` and `eps` carry the bias corrections, and `kept` is the share that weight decay leaves."""
    first = beta1 * first + (_ONE - beta1) * grad
    second = beta2 * second + (_ONE - beta2) * grad * grad
    return param * kept - rate * (first / (np.sqrt(second) + eps)), first, second
# fmt: on


FORMULAS: dict[str, Callable[..., Any]] = {
    "sum1": lambda a: a,
    "sum2": lambda a, b: a + b,
    "sum3": lambda a, b, c: a + b + c,
    "sum4": lambda a, b, c, d: a + b + c + d,
    "addcmul": lambda base, x, y, factor: base + factor * x * y,
    "addcdiv": lambda base, x, y, factor: base + factor * x / y,
    "lerp": _lerp,
    "linspace": _linspace,
    "uniform": _uniform,
    "normal": _normal,
    "dropout": _dropout,
    "dropout_grad": lambda mask, dy, factor: dy * mask * factor,
    "sgd": lambda param, grad, rate: param - rate * grad,
    "momentum": _momentum,
    "adam": _adam,
}
