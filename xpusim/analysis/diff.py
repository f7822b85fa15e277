"""Compares two traces by operator and by span."""

from math import isclose
from typing import NamedTuple

from xpusim.analysis.render.formatting import duration
from xpusim.analysis.report import Report


class Difference(NamedTuple):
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


def _changes(a: dict[str, tuple[int, float]], b: dict[str, tuple[int, float]]) -> list[Difference]:
    """Largest change first."""
    sides = {name: (a.get(name, (0, 0.0)), b.get(name, (0, 0.0))) for name in a | b}
    changes = (Difference(name, before[0], after[0], before[1], after[1]) for name, (before, after) in sides.items())
    return sorted(changes, key=lambda change: (-abs(change.change_us), -change.time_a_us))


def operator_changes(a: Report, b: Report) -> list[Difference]:
    return _changes(*({row.name: (row.calls, row.time_us) for row in report.operators} for report in (a, b)))


def span_changes(a: Report, b: Report) -> list[Difference]:
    return _changes(*({name: (s.count, s.elapsed_us) for name, s in report.spans.items()} for report in (a, b)))


def trust_by_side(a: Report, b: Report) -> dict[str, str]:
    return {"A and B": a.trust.text} if a.trust.text == b.trust.text else {"A": a.trust.text, "B": b.trust.text}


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
