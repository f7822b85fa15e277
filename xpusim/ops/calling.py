"""Calling the C-style API from code that raises."""

import operator
from typing import Any

from xpusim.device.calls import last_error
from xpusim.device_api.codes import Error_t, XPUError_t
from xpusim.device_api.context import default_context
from xpusim.device_api.declare import Operator
from xpusim.schema.errors import InvalidArgument, XpuError


def check(code: int) -> None:
    if code:
        is_invalid = code in (Error_t.INVALID_PARAM, -XPUError_t.XPUERR_INVALID_PARAM)
        raise (InvalidArgument if is_invalid else XpuError)(last_error(), code)


def launch(function: Operator, *arguments: Any) -> None:
    """Call an xdnn function on the current device's default stream."""
    check(function(default_context(), *arguments))


def expect(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidArgument(reason)


def whole_numbers(name: str, value: Any, least: int, repeat: int = 1) -> tuple[int, ...]:
    """A sequence of integers as a tuple, or a single one repeated."""
    try:
        numbers = tuple(map(operator.index, value)) if hasattr(value, "__len__") else (operator.index(value),) * repeat
        if not numbers or min(numbers) >= least:
            return numbers
    except TypeError:
        pass
    raise InvalidArgument(f"{name} is {value!r}; it takes whole numbers, {least} or more")
