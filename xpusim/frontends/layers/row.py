"""The cells of one row, read as numbers, shapes, flags and choices. A bad cell raises ValueError."""

import re
import reprlib
from collections.abc import Callable, Collection

from xpusim.frontends.layers.sheets import readings

MAX_DIMENSION = 2**31 - 1
MAX_LENGTH = 2**50
"""The largest length of a whole tensor or copy."""

COLUMN_ALIASES = {"strides": "stride", "padding": "pad", "dilations": "dilation", "groups": "group"}
_ALIASES = {
    "float": "float32",
    "fp32": "float32",
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "h2d": "host_to_device",
    "d2h": "device_to_host",
    "d2d": "device_to_device",
}
_FLAGS = dict.fromkeys(("yes", "true", "1"), True) | dict.fromkeys(("no", "false", "0"), False)
_BRACKETED = re.compile(r"[\[({](.*)[\])}]")
_TIMES = re.compile(r"\s*[xX*\u00d7]\s*")
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


class Row:
    """A row's cells by column. It notes which are read, so that the others can be warned of."""

    def __init__(self, cells: dict[str, str], marks: str) -> None:
        self.cells = cells
        self.used: set[str] = set()
        self._marks = marks

    def __contains__(self, name: str) -> bool:
        return COLUMN_ALIASES.get(name, name) in self.cells

    def fresh(self) -> "Row":
        return Row(self.cells, self._marks)

    def text(self, name: str) -> str:
        if name not in self:
            raise MissingCell(f"{name} is missing")
        self.used.add(column := COLUMN_ALIASES.get(name, name))
        return self.cells[column]

    def choice(self, name: str, choices: Collection[str]) -> str:
        return choose(name, self.text(name), choices)

    def flag(self, name: str, default: bool = False) -> bool:
        return _FLAGS[self.choice(name, _FLAGS)] if name in self else default

    def whole(self, name: str, least: int = 1, most: int = MAX_DIMENSION) -> int:
        expected = f"a whole number from {least} to {most}"
        return int(self.number(name, lambda size: size.is_integer() and least <= size <= most, expected))

    def number(self, name: str, is_valid: Callable[[float], bool], expected: str) -> float:
        cell = self.text(name)
        values = sorted(filter(is_valid, readings(cell, self._marks)))
        if not values:
            raise _not_a(name, cell, expected)
        if len(values) > 1:
            raise ValueError(
                f"{name} is {cell!r}, which may mean {values[0]:g} or {values[1]:g}; "
                "drop the thousands separator or write one more decimal"
            )
        return values[0]

    def integers(self, name: str) -> list[int]:
        """8x128x768, [8, 128, 768], or one number. A bare 8,128 could be either, unless it is a window's."""
        cell = self.text(name)
        if readings(cell, self._marks) and ("," not in cell or name in COLUMN_ALIASES.values()):
            return [self.whole(name, -MAX_DIMENSION)]
        return _integers(name, cell, cell)

    def shapes(self, name: str) -> list[list[int]]:
        cell = self.text(name)
        return [_integers(name, cell, shape.strip()) for shape in cell.split("+")]

    def reals(self, name: str) -> list[float]:
        cell = self.text(name)
        try:
            return [float(entry) for entry in _entries(cell)]
        except ValueError:
            raise _not_a(name, cell, "a list such as 0.5x1x2") from None


class MissingCell(ValueError):
    pass


def choose(what: str, cell: str, choices: Collection[str]) -> str:
    spelling = re.sub(r"[\s-]+", "_", cell.lower())
    for choice in (spelling, _ALIASES.get(spelling, spelling)):
        if choice in choices:
            return choice
    raise _not_a(what, cell, f"one of {', '.join(choices)}")


def _entries(text: str) -> list[str]:
    inside = _BRACKETED.fullmatch(text)
    return inside[1].replace(",", " ").split() if inside else _TIMES.split(text)


def _integers(name: str, cell: str, text: str) -> list[int]:
    entries = _entries(text)
    if not all(map(_INTEGER.fullmatch, entries)):
        raise _not_a(name, cell, "a list of whole numbers such as 8x128x768 or [8, 128, 768]")
    return [int(entry) for entry in entries]


def _not_a(name: str, cell: str, expected: str) -> ValueError:
    return ValueError(f"{name} is {reprlib.repr(cell)}, which is not {expected}")
