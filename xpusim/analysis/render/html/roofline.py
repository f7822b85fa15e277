"""Where the roofline's roofs, points and ticks lie, in percent of the plot, so that it fits any width."""

from collections.abc import Iterable
from math import ceil, floor, log10
from typing import NamedTuple

from xpusim.analysis.render.html.templating import TABLE_ROWS
from xpusim.analysis.report import Operator, Report

_MARGIN_DECADES = 0.3
_MOST_TICKS = 6
_Point = tuple[float, float]


class _Axis:
    def __init__(self, values: Iterable[float]) -> None:
        powers = list(map(log10, values))
        self.low, self.high = min(powers) - _MARGIN_DECADES, max(powers) + _MARGIN_DECADES

    def place(self, value: float) -> float:
        return round(100 * (log10(value) - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[tuple[float, str]]:
        powers = range(ceil(self.low), floor(self.high) + 1, ceil((self.high - self.low) / _MOST_TICKS))
        return [(self.place(10.0**power), f"{10.0**power:,g}") for power in powers]


class RooflinePlot(NamedTuple):
    """Places are from the left and from the bottom."""

    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    roofs: dict[str, tuple[_Point, _Point]]
    """For each unit, where its roof enters the plot and where it turns flat."""
    points: list[tuple[int, Operator, _Point]]
    """With each operator's rank."""


def roofline_plot(report: Report) -> RooflinePlot | None:
    placed = [(rank, each, each.roofline) for rank, each in enumerate(report.operators[:TABLE_ROWS]) if each.roofline]
    if not placed:
        return None
    bandwidth = report.profile.memory.bandwidth_gbs
    peaks = dict(sorted((own.unit, own.peak_gops) for *_, own in placed))
    x = _Axis([*(own.ops_per_byte for *_, own in placed), *(peak / bandwidth for peak in peaks.values())])
    y = _Axis([*(own.achieved_gops for *_, own in placed), *peaks.values()])
    entry = 0.0, y.place(10**x.low * bandwidth)
    return RooflinePlot(
        x.ticks(),
        y.ticks(),
        {unit: (entry, (x.place(peak / bandwidth), y.place(peak))) for unit, peak in peaks.items()},
        [(rank, operator, (x.place(own.ops_per_byte), y.place(own.achieved_gops))) for rank, operator, own in placed],
    )
