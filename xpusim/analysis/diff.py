"""Compares two traces by operator."""

from typing import NamedTuple

from xpusim.analysis.render.formatting import duration, table
from xpusim.analysis.report import Report
from xpusim.schema.text import printable


class Change(NamedTuple):
    name: str
    calls_a: int
    calls_b: int
    time_a_us: float
    time_b_us: float

    @property
    def change_us(self) -> float:
        return self.time_b_us - self.time_a_us

    def as_dict(self) -> dict[str, object]:
        return self._asdict() | {"change_us": self.change_us}


def _changes(a: dict[str, tuple[int, float]], b: dict[str, tuple[int, float]]) -> list[Change]:
    """Largest change first."""
    sides = {name: (a.get(name, (0, 0.0)), b.get(name, (0, 0.0))) for name in a | b}
    changes = (Change(name, before[0], after[0], before[1], after[1]) for name, (before, after) in sides.items())
    return sorted(changes, key=lambda change: (-abs(change.change_us), -change.time_a_us))


def operator_changes(a: Report, b: Report) -> list[Change]:
    return _changes(*({row.name: (row.calls, row.time_us) for row in report.operators} for report in (a, b)))


def span_changes(a: Report, b: Report) -> list[Change]:
    return _changes(*({name: (s.count, s.elapsed_us) for name, s in report.spans.items()} for report in (a, b)))


def diff_data(a: Report, b: Report) -> dict[str, object]:
    return {
        **{
            side: {"trace": report.trace, "profile": report.profile.name, "elapsed_us": report.elapsed_us}
            for side, report in (("a", a), ("b", b))
        },
        "change_us": b.elapsed_us - a.elapsed_us,
        "operators": [change.as_dict() for change in operator_changes(a, b)],
        "spans": [change.as_dict() for change in span_changes(a, b)],
    }


def diff_text(a: Report, b: Report) -> str:
    lines = [printable(f"{side}: {report.trace} on {report.profile.name}") for side, report in (("A", a), ("B", b))]
    lines += dict.fromkeys((a.caveat, b.caveat))
    headings = ("calls A", "calls B", "time A", "time B", "change", "")
    elapsed = ("elapsed", "", "", *_times(a.elapsed_us, b.elapsed_us))
    lines += ["", *table(("operator", *headings), list(map(_row, operator_changes(a, b))), elapsed)]
    if spans := span_changes(a, b):
        lines += ["", *table(("span", *headings), list(map(_row, spans)))]
    return "\n".join(lines)


def _row(change: Change) -> tuple[str, ...]:
    return change.name, f"{change.calls_a:,}", f"{change.calls_b:,}", *_times(change.time_a_us, change.time_b_us)


def _times(before: float, after: float) -> tuple[str, ...]:
    relative = f"{after / before - 1:+.1%}" if before else "new" if after else ""
    return duration(before), duration(after), "+" * (after > before) + duration(after - before), relative
