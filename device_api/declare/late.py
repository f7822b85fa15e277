"""Scalar arguments that only the kernel needs, such as a learning rate.

A declaration gets a stand-in for each, and hands it to its recipe. Their values are then no part of a plan's key, so
a call whose value changes each time is as quick as one that repeats.
"""

import ctypes
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple

import numpy as np

from xpusim.device.calls import Refused
from xpusim.device_api.arguments import as_integer, as_scalar
from xpusim.device_api.dtypes import HALVES, T, storage_type
from xpusim.device_api.enums import Activation_t


class Late:
    """Among a recipe's arguments it stands for `convert(the call's argument of that name)`."""

    def __init__(self, name: str, convert: Callable[[Any], Any]) -> None:
        self.name = name
        self.convert = convert

    def then(self, function: Callable[[Any], Any]) -> "Late":
        return Late(self.name, lambda argument: function(self.convert(argument)))

    def located(self, positions: Mapping[str, int]) -> tuple[int, Callable[[Any], Any]]:
        """Its argument's position, and how to get its value from that. It may be an entry or a member: "a.b[1]"."""
        parameter, *path = re.findall(r"[^.\[\]]+", self.name)

        def from_whole(argument: Any) -> Any:
            for step in path:
                argument = argument[int(step)] if step.isdecimal() else getattr(argument, step)
            return self.convert(argument)

        return positions[parameter], from_whole if path else self.convert


class Real(Late):
    """A `float`. It is false if the argument is zero, which is all that a declaration may know of it."""

    def __init__(self, name: str, convert: Callable[[Any], float], argument: Any) -> None:
        super().__init__(name, convert)
        self._is_nonzero = convert(argument) != 0

    def __bool__(self) -> bool:
        return self._is_nonzero


class Value(Generic[T]):
    """A scalar of a template type or of a fixed one, such as a seed's, converted as C++ converts it."""

    def __init__(self, name: str, type_name: str) -> None:
        stored = Late(name, scalar_converter(name, type_name))
        self.number = stored.then(np.float32) if type_name in HALVES else stored
        """A NumPy scalar of the type that a kernel gets such data in."""
        unsigned = np.dtype(f"u{storage_type(type_name).itemsize}")
        self.bits = stored.then(lambda scalar: scalar.view(unsigned))


class Activation(NamedTuple):
    """An `Activation_t`."""

    type: int
    parameter: Real


def as_real(name: str, value: Any) -> float:
    """Rounded to float32."""
    try:
        return ctypes.c_float(value).value
    except TypeError:
        raise TypeError(f"{name} must be a number, not {value!r}") from None


def real(name: str, argument: Any) -> Real:
    return Real(name, functools.partial(as_real, name), argument)


def activation(name: str, argument: Any) -> Activation:
    def parameter(act: Any) -> float:
        return as_real(name, act.parameter) if isinstance(act, Activation_t) else 0.0

    return Activation(as_activation(argument).type, Real(name, parameter, argument))


def as_activation(argument: Any) -> Activation_t:
    return argument if isinstance(argument, Activation_t) else Activation_t(argument)


def scalar_converter(name: str, type_name: str) -> Callable[[Any], Any]:
    """From an argument to a NumPy scalar of that type."""
    dtype = storage_type(type_name)
    if dtype.kind in "iu":
        return functools.partial(_as_whole, name, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)
    if type_name == "float64":
        return functools.partial(_as_double, name)
    return functools.partial(_as_half if type_name in HALVES else _as_fraction, name, dtype)


def _as_whole(name: str, dtype: np.dtype, lowest: int, highest: int, value: Any) -> Any:
    """A float converts too, towards zero."""
    value = as_scalar(value)
    number = as_integer(name, int(value) if isinstance(value, float | np.floating) and np.isfinite(value) else value)
    if not lowest <= number <= highest:
        raise Refused(f"{name} is {number}, which is no {dtype}")
    return dtype.type(number)


def _as_fraction(name: str, dtype: np.dtype, value: Any) -> Any:
    return dtype.type(as_real(name, value))


def _as_double(name: str, value: Any) -> Any:
    as_real(name, value)  # Refuses what is no number.
    return np.float64(value)


def _as_half(name: str, dtype: np.dtype, value: Any) -> Any:
    with np.errstate(over="ignore"):
        return _as_fraction(name, dtype, value)
