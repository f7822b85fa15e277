"""Compares two traces by operator."""

from math import isclose
from typing import NamedTuple

from xpusim.analysis.render.formatting import duration, table, wrapped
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
    for side, report in [("A and B", a)] if a.trust.text == b.trust.text else [("A", a), ("B", b)]:
        lines += wrapped(f"{side}: {report.trust.text}")
    headings = ("calls A", "calls B", "time A", "time B", "change", "")
    elapsed = ("elapsed", "", "", *_times(a.elapsed_us, b.elapsed_us))
    lines += ["", *table(("operator", *headings), list(map(_row, operator_changes(a, b))), elapsed)]
    if spans := span_changes(a, b):
        lines += ["", *table(("span", *headings), list(map(_row, spans)))]
    return "\n".join(lines)


def _row(change: Change) -> tuple[str, ...]:
    return change.name, f"{change.calls_a:,}", f"{change.calls_b:,}", *_times(change.time_a_us, change.time_b_us)


def _times(before: float, after: float) -> tuple[str, ...]:
    return duration(before), duration(after), signed_duration(after - before), relative_change(before, after)


def signed_duration(change_us: float) -> str:
    return "+" * (change_us > 0) + duration(change_us)


def relative_change(before: float, after: float) -> str:
    return f"{after / before - 1:+.1%}" if before else "new" if after else ""


def slowdown_above(a: Report, b: Report, limit_percent: float) -> str | None:
    """One line that says so, if `b` takes longer than `a` by more than the limit, or may have done had it finished."""
    if b.outcome.failures:
        return f"the second run did not finish properly, so it cannot be held to the limit of {limit_percent:g}%"
    allowed_us = a.elapsed_us * (1 + limit_percent / 100)
    if b.elapsed_us <= allowed_us or isclose(b.elapsed_us, allowed_us):
        return None
    growth = f" by {(b.elapsed_us / a.elapsed_us - 1) * 100:.4g}%" if a.elapsed_us else ""
    times = f"from {duration(a.elapsed_us)} to {duration(b.elapsed_us)}"
    return f"the estimated elapsed time rose{growth}, {times}, which is above the limit of {limit_percent:g}%"
