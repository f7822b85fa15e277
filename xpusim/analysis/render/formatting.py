"""Figures and tables as text, for terminals and spreadsheets."""

import textwrap
from collections.abc import Collection, Iterable, Sequence, Sized
from itertools import groupby

from rich.cells import cell_len, set_cell_size

from xpusim.schema.records import Memory
from xpusim.schema.text import printable

WIDTH = 100
MEMORY_NAMES: dict[Memory, str] = {"main": "main memory", "l3": "L3"}
_GAP = "  "
_NARROWEST_NAME = 8


def table(
    headings: Sequence[str],
    body: Sequence[Sequence[str]],
    footer: Sequence[str] | None = None,
    *,
    left: Collection[int] = (),
    whole_names: bool = False,
) -> list[str]:
    """The lines of a table. The first column holds names, made printable and cut short to fit beside the rest.

    The other columns are aligned to the right, unless their number is in `left`.
    """
    rows = [(printable(name), *cells) for name, *cells in (headings, *body, *([footer] if footer else []))]
    longest_name, *widths = (max(map(cell_len, column)) for column in zip(*rows))
    figures_width = sum(widths) + len(_GAP) * len(widths)
    name_width = longest_name if whole_names else min(longest_name, max(WIDTH - figures_width, _NARROWEST_NAME))
    lines = []
    for name, *cells in rows:
        aligned = (
            cell.ljust(width) if column in left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(cells, widths), start=1)
        )
        lines.append(_GAP.join((set_cell_size(shortened(name, name_width), name_width), *aligned)).rstrip())
    rule = "-" * (name_width + figures_width)
    if footer:
        lines.insert(-1, rule)
    lines.insert(1, rule)
    return lines


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def shortened(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def short_site(site: str, width: int = 40) -> str:
    """The printable end of a "file:line", since that is the part that tells sites apart."""
    site = printable(site)
    if cell_len(site) <= width:
        return site
    return "..." + set_cell_size(site[::-1], width - 3)[::-1]


def and_more(traces: Sized) -> str:
    """What follows the name of a run's first trace."""
    return f" with {len(traces) - 1:,} more" if len(traces) > 1 else ""


def left_out(count: int, what: str = "more", indent: str = "") -> list[str]:
    """The line that ends a list from which `count` items are missing, if any are."""
    return [f"{indent}... and {count:,} {what}, which --json lists"] if count > 0 else []


def number_ranges(numbers: Iterable[int]) -> str:
    """As in "0-2, 5"."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def duration(time_us: float) -> str:
    return ("-" if time_us < 0 else "") + scaled(abs(time_us), ("us", "ms", "s"))


def signed_duration(change_us: float) -> str:
    return "+" * (change_us > 0) + duration(change_us)


def byte_size(size: int) -> str:
    return scaled(size, ("B", "kB", "MB", "GB", "TB", "PB"))


def percent(part: float, whole: float = 1.0) -> str:
    return f"{part / whole if whole else 0:.1%}"


def relative_change(before: float, after: float) -> str:
    return f"{after / before - 1:+.1%}" if before else "new" if after else ""


def scaled(value: float, units: tuple[str, ...]) -> str:
    """`value` in the first of `units`, each a thousand of the one before, that brings it under 1000."""
    for unit in units:
        if value < 999.995 or unit == units[-1]:
            break
        value /= 1000
    if isinstance(value, int):
        return f"{value} {unit}"
    return f"{value:.2f} {unit}" if value < 1e6 else f"{value:.2e} {unit}"


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet shows, and does not evaluate."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
