"""Reads a CSV file as people and spreadsheets save one: any separator, title rows, and either decimal mark."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

MAX_SHEET_BYTES = 4 * 2**20

NumberedLine = tuple[int, list[str]]
"""A line number and its cells."""

_MAX_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{grouping}\s'\u2019]\d{{3}})+)([{mark}]\d*)?(?<=\d)([eE][+-]?\d+)?")
    for mark, grouping in (".,", ",.")
}


def refusal(path: Path, line: int | None, cause: str) -> InvalidArgument:
    return InvalidArgument(printable(f"{path}, line {line}: {cause}" if line else f"{path}: {cause}"))


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def read_sheet(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[list[NumberedLine], str]:
    """The header and the rows below it that are not blank, and their separator. No rows means no header."""
    text = _read_text(path)
    for separator in _SEPARATORS:
        rows = _rows(path, text, separator)
        for line, cells in itertools.islice(rows, _MAX_TITLE_ROWS):
            if is_header(names := [column_name(cell) for cell in cells]):
                return [(line, names), *rows], separator
    return [], ""


def decimal_marks(cells: Iterable[str], separator: str) -> str:
    """The marks that a file with these numbers may be using: one if any of them settles it."""
    evident = set()
    for cell in set(cells):
        fitting = [mark for mark, number in _NUMBER_BY_DECIMAL_MARK.items() if number.fullmatch(cell)]
        if len(fitting) == 1:
            evident.update(fitting)
        elif fitting and separator == "," and "." in cell:
            evident.add(".")
    return evident.pop() if len(evident) == 1 else ".,"


def readings(cell: str, marks: str) -> set[float]:
    """Each number that `cell` can mean: 1,234 has two unless the decimal mark is known."""
    return {
        float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(mark, "."))
        for mark in marks
        if _NUMBER_BY_DECIMAL_MARK[mark].fullmatch(cell)
    }


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SHEET_BYTES + 1)
    except OSError as error:
        raise refusal(path, None, str(error.strerror)) from None
    if len(content) > MAX_SHEET_BYTES:
        raise refusal(path, None, f"larger than the limit of {MAX_SHEET_BYTES // 2**20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise refusal(path, line, "not UTF-8 text; save it as CSV UTF-8") from None


def _rows(path: Path, text: str, separator: str) -> Iterator[NumberedLine]:
    lines = [*io.StringIO(text, newline=""), "\n"]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            # Only an open quote can swallow the blank last line, and it takes all the rows between with it.
            if row and reader.line_num == len(lines):
                raise csv.Error("a quote is never closed")
            if row and any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise refusal(path, line, f"not valid CSV: {error}") from None
