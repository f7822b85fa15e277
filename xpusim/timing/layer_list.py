"""Reads layer lists and SCALE-Sim's topology files. docs/layer-lists.md describes both."""

import itertools
import reprlib
from collections.abc import Callable, Collection
from pathlib import Path

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.text import printable
from xpusim.timing import layers
from xpusim.timing.layers import ELEMENT_BYTES, Layer, Shape
from xpusim.timing.sheets import decimal_marks, read_sheet, readings, refusal

MAX_DIMENSION = 2**31 - 1

_TIME_RANGE_US = (1e-3, 1e12)
_OPERATORS: dict[str, tuple[Callable[..., Shape], dict[str, int | None]]] = {
    # Each dimension has its default, or None where it is required.
    "fc": (layers.fc_shape, dict.fromkeys("mnk")),
    "conv2d": (
        layers.conv2d_shape,
        dict.fromkeys(["c", "h", "w", "f", "kh", "kw"]) | dict(n=1, stride=1, pad=0, dilation=1, group=1),
    ),
}
_NUMERIC_COLUMNS = {"time_us", *(name for _, dimensions in _OPERATORS.values() for name in dimensions)}
_COLUMNS = {"op", "name", "dtype", "tgemm", *_NUMERIC_COLUMNS}
# Ignoring one of these as an extra column would silently give its dimension the default.
_COLUMN_ALIASES = {"strides": "stride", "padding": "pad", "dilations": "dilation", "groups": "group"}
_TYPE_ALIASES = {"float": "float32", "fp32": "float32", "half": "float16", "fp16": "float16", "bf16": "bfloat16"}
_TOPOLOGY_COLUMNS = {"fc": ["name", "m", "n", "k"], "conv2d": ["name", "h", "w", "kh", "kw", "c", "f", "stride"]}


def read_layers(
    path: Path, profile: Profile, *, dtype: str | None = None, max_pointers: bool = False, measured: bool = False
) -> list[Layer]:
    """`dtype` is for rows that name none. With `measured`, every row must have its `time_us`."""
    try:
        dtype = _choice("dtype", dtype or layers.default_dtype(profile), ELEMENT_BYTES)
    except ValueError as error:
        raise InvalidArgument(printable(str(error))) from None
    rows, separator = read_sheet(path, lambda names: "op" in names or _topology_operator(names) is not None)
    if not rows:
        raise refusal(
            path, 1, "not a layer list: no header with an op column, nor one with SCALE-Sim's columns in order"
        )
    (header_line, header), *rows = rows
    topology = None if "op" in header else _topology_operator(header)
    columns = _columns(header, topology)
    for name in _COLUMNS.intersection(columns):
        if columns.count(name) > 1:
            raise refusal(path, header_line, f"there are two columns named {name}")
    if not rows:
        raise refusal(path, header_line, "there are no layers below the header")
    numbers = (cell for _, cells in rows for name, cell in zip(columns, cells) if name in _NUMERIC_COLUMNS)
    marks = decimal_marks(numbers, separator)

    found = []
    for line, cells in rows:
        row = _Row({name: cell for name, cell in zip(columns, cells) if cell}, marks)
        try:
            if not topology and any(cells[len(columns) :]):
                raise ValueError(f"{len(cells)} cells under a header of {len(columns)}; quote any with a separator")
            op, shape = row.shape(topology)
            row_dtype = _choice("dtype", row.cells.get("dtype", dtype), ELEMENT_BYTES)
            tgemm = row.cells.get("tgemm") or layers.default_tgemm(profile, row_dtype)
            tgemm = _choice(f"the TGEMM on {profile.name}", tgemm, profile.matrix.rates)
            time_us = row.time_us() if measured or "time_us" in row.cells else None
        except ValueError as error:
            raise refusal(path, line, str(error)) from None
        work, operands = layers.describe_launch(shape, row_dtype, tgemm, max_pointers)
        found.append(Layer(row.cells.get("name", f"line {line}"), op, work, operands, time_us))
    return found


class _Row:
    """One layer's cells, by column. A bad one raises ValueError."""

    def __init__(self, cells: dict[str, str], marks: str) -> None:
        self.cells = cells
        self._marks = marks

    def shape(self, topology: str | None) -> tuple[str, Shape]:
        op = topology or _choice("op", self.cells.get("op", ""), _OPERATORS)
        make_shape, defaults = _OPERATORS[op]
        sizes = {name: self._dimension(name, default) for name, default in defaults.items()}
        if topology == "conv2d" and "DP" in self.cells.get("name", ""):
            # SCALE-Sim gives each channel of a depthwise layer that many filters of its own.
            sizes |= {"group": sizes["c"], "f": sizes["c"] * sizes["f"]}
        return op, make_shape(**sizes)

    def time_us(self) -> float:
        least, most = _TIME_RANGE_US
        return self._number("time_us", lambda time: least <= time <= most, f"a number from {least:g} to {most:g}")

    def _dimension(self, name: str, default: int | None) -> int:
        if default is not None and name not in self.cells:
            for column in self.cells.keys() - _COLUMNS:
                if column.startswith("batch" if name == "n" else name):
                    raise ValueError(f"{name} is missing, and the column {reprlib.repr(column)} does not set it")
            return default
        least = 0 if name == "pad" else 1
        expected = f"a whole number from {least} to {MAX_DIMENSION}"
        return int(self._number(name, lambda size: size.is_integer() and least <= size <= MAX_DIMENSION, expected))

    def _number(self, name: str, is_valid: Callable[[float], bool], expected: str) -> float:
        if name not in self.cells:
            raise ValueError(f"{name} is missing")
        cell = self.cells[name]
        values = sorted(filter(is_valid, readings(cell, self._marks)))
        if not values:
            raise ValueError(f"{name} is {reprlib.repr(cell)}, which is not {expected}")
        if len(values) > 1:
            raise ValueError(
                f"{name} is {cell!r}, which may mean {values[0]:g} or {values[1]:g}; "
                "drop the thousands separator or write one more decimal"
            )
        return values[0]


def _topology_operator(header: list[str]) -> str | None:
    if header[1:4] == ["m", "n", "k"]:
        return "fc"
    headings = list(itertools.takewhile(bool, header[1:]))
    return "conv2d" if len(headings) >= len(_TOPOLOGY_COLUMNS["conv2d"][1:]) and "ifmap" in headings[0] else None


def _columns(header: list[str], topology: str | None) -> list[str]:
    """SCALE-Sim goes by position, and its files spell their headings in many ways."""
    positional = _TOPOLOGY_COLUMNS[topology] if topology else []
    return positional + [_COLUMN_ALIASES.get(name, name) for name in header[len(positional) :]]


def _choice(what: str, cell: str, choices: Collection[str]) -> str:
    if not cell:
        raise ValueError(f"{what} is missing")
    choice = _TYPE_ALIASES.get(cell.lower(), cell.lower())
    if choice not in choices:
        raise ValueError(f"{what} is {reprlib.repr(cell)}, which is not one of {', '.join(choices)}")
    return choice
