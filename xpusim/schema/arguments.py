"""Checks on the arguments of Python functions that raise."""

import operator
from typing import Any

from xpusim.schema.errors import InvalidArgument


def expect(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidArgument(reason)


def whole_numbers(name: str, value: Any, least: int, repeat: int = 1) -> tuple[int, ...]:
    """A sequence of integers as a tuple, or a single one repeated."""
    try:
        is_sequence = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
        numbers = tuple(map(operator.index, value)) if is_sequence else (operator.index(value),) * repeat
        if not numbers or min(numbers) >= least:
            return numbers
    except TypeError:
        pass
    raise InvalidArgument(f"{name} is {value!r}; it takes whole numbers, {least} or more")
