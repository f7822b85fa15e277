"""Reads layer lists and SCALE-Sim's topology files."""

import itertools
import reprlib
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from xpusim.frontends.layers import topologies
from xpusim.frontends.layers.layer import Layer, RowTiming
from xpusim.frontends.layers.operators import DTYPES, Defaults, find_operator, launches_of
from xpusim.frontends.layers.row import COLUMN_ALIASES, Row, choose
from xpusim.frontends.layers.sheets import column_name, decimal_marks, read_sheet, refusal
from xpusim.frontends.layers.transfers import transfer_of
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.records import CostedRecord
from xpusim.schema.text import printable

_TIME_RANGE_US = (1e-3, 1e12)
_NUMERIC_COLUMNS = {"time_us", "repeats", "len", "bytes", "batch", "kh", "kw", *"mnkchwf", *COLUMN_ALIASES.values()}
"""Those that show which decimal mark a file uses."""
_REMARKS = {"note", "notes", "comment", "comments", "description", "source"}
_SETTINGS = {"op", "name", "dtype", "tgemm", "timing", "max_pointers"}
"""A list may fill these in every row, even where they make no difference."""
_MOST_WARNINGS = 20


def read_layers(
    path: Path,
    profile: Profile,
    *,
    dtype: str | None = None,
    max_pointers: bool = False,
    measured: bool = False,
    warn: Callable[[str], object] = warnings.warn,
) -> list[Layer]:
    """`dtype` and `max_pointers` are for rows that do not say. With `measured`, every row must have its `time_us`."""
    try:
        defaults = Defaults(choose("dtype", dtype, DTYPES) if dtype else None, max_pointers)
    except ValueError as error:
        raise InvalidArgument(printable(str(error))) from None
    rows, separator = read_sheet(path, lambda names: "op" in names or topologies.topology_operator(names) is not None)
    if not rows:
        raise refusal(
            path, 1, "not a layer list: no header with an op column, nor one with SCALE-Sim's columns in order"
        )
    (header_line, header), *rows = rows
    columns, topology = _columns(path, header_line, header)
    repeated = {name for name, count in Counter(columns).items() if count > 1}

    def refuse_repeated(names: set[str]) -> None:
        for name in sorted(repeated & names):
            raise refusal(path, header_line, f"there are two columns named {name}")

    refuse_repeated(_SETTINGS | _NUMERIC_COLUMNS)
    numbers = (cell for _, cells in rows for name, cell in zip(columns, cells) if name in _NUMERIC_COLUMNS)
    marks = decimal_marks(numbers, separator)

    found = []
    first_lines: dict[str, int] = {}
    for line, cells in rows:
        row = Row({name: cell for name, cell in zip(columns, cells) if name and cell}, marks)
        doubts = [
            f"column {number} is ignored, as it has no heading"
            for number, (name, cell) in enumerate(itertools.zip_longest(columns, cells), start=1)
            if cell and not name
        ]
        try:
            if not topology and any(cells[len(columns) :]):
                raise ValueError(f"{len(cells)} cells under a header of {len(columns)}; quote any with a separator")
            if row.cells.keys() <= {"name"}:  # It heads a group of layers.
                continue
            if topology:
                topologies.complete_topology_row(row, topology)
            found.append(layer := _layer(row, f"line {line}", profile, defaults, measured, doubts.append))
        except ValueError as error:
            raise refusal(path, line, str(error)) from None
        refuse_repeated(row.used)
        for name in sorted(row.cells.keys() - row.used - _SETTINGS - _REMARKS):
            doubts.append(f"the column {reprlib.repr(name)} is ignored, as {layer.op} has no such parameter")
        for doubt in doubts:
            first_lines.setdefault(doubt, line)
    if not found:
        raise refusal(path, header_line, "there are no layers below the header")
    for doubt, line in list(first_lines.items())[:_MOST_WARNINGS]:
        warn(str(refusal(path, line, doubt)))
    if len(first_lines) > _MOST_WARNINGS:
        warn(str(refusal(path, None, f"there are {len(first_lines) - _MOST_WARNINGS} more warnings")))
    return found


def _columns(path: Path, header_line: int, header: list[str]) -> tuple[list[str], str | None]:
    """The name of each column and, for a SCALE-Sim topology, the operator of all its rows."""
    topology = None if "op" in header else topologies.topology_operator(header)
    if topology and topologies.is_layout(header):
        raise refusal(path, header_line, "this is one of SCALE-Sim's layout files; give the topology that goes with it")
    if topology and (misplaced := topologies.misplaced_heading(header, topology)):
        cause = f"the column {reprlib.repr(misplaced)} is out of place; SCALE-Sim's order is {topologies.ORDER}"
        raise refusal(path, header_line, cause)
    headings = topologies.topology_columns(header, topology) if topology else header
    return [COLUMN_ALIASES.get(name, name) for name in headings], topology


def _layer(
    row: Row, place: str, profile: Profile, defaults: Defaults, measured: bool, warn: Callable[[str], object]
) -> Layer:
    records: tuple[CostedRecord, ...]
    if "op" not in row:
        raise ValueError("op is missing; if this is a row of totals or units, delete it")
    if transfer := transfer_of(column_name(row.text("op")), row):
        op, records = transfer.name, (transfer,)
    else:
        function = find_operator(row.text("op"))
        op, records = function.name, launches_of(function, row, profile, defaults, warn)
    least, most = _TIME_RANGE_US
    time_us = None
    if measured or "time_us" in row:
        time_us = row.number("time_us", lambda time: least <= time <= most, f"a number from {least:g} to {most:g}")
    timing: Any = row.choice("timing", get_args(RowTiming)) if "timing" in row else None
    repeats = row.whole("repeats") if "repeats" in row else 1
    layer = Layer(row.cells.get("name", place), op, records, time_us, timing, repeats)
    if timing == "dispatch" and layer.blocks:
        raise ValueError(f"{op} waits for the device, so its timing cannot be dispatch")
    if timing == "dispatch" and repeats * len(records) > profile.host.queue_depth:
        raise ValueError(f"{repeats} repeats would fill a queue of {profile.host.queue_depth}, and time the device too")
    return layer
