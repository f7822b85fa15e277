"""What a simulation reports about its time: the launches, the elapsed time and the per-operator table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
from rich.cells import cell_len, set_cell_size

from xpusim.schema.profile import Profile
from xpusim.schema.records import Copy, Launch, Record
from xpusim.schema.text import printable
from xpusim.schema.work import Work
from xpusim.timing.cost import Bound, Estimate, Terms, bandwidth_gbs
from xpusim.timing.timeline import replay

_WIDTH = 100
_TITLE = "Estimated time on {} (from a cost model, not measured)"
_GAP = "  "
_HEADINGS = ("operator", "calls", "cycles", "time", "share", "bytes", "GB/s", "bound")
_DIRECTIONS = {"host_to_device": "to device", "device_to_host": "to host", "device_to_device": "on device"}


class TimedLaunch(msgspec.Struct, frozen=True, gc=False):
    """One kernel launch, with its estimated cost and its place on the timeline."""

    name: str
    cycles: int
    time_us: float
    bytes: int
    bandwidth_gbs: float
    bound: Bound
    site: str
    stream: int
    device: int
    start_us: float
    work: Work
    terms: Terms


def launches(records: Iterable[Record], profile: Profile) -> list[TimedLaunch]:
    """The kernel launches in program order. Copies are not among them."""
    by_index = {}
    for activity in replay(records, profile):
        record, estimate = activity.record, activity.estimate
        if isinstance(record, Launch) and estimate is not None:
            by_index[activity.index] = TimedLaunch(
                name=record.name,
                cycles=estimate.cycles,
                time_us=estimate.time_us,
                bytes=estimate.bytes,
                bandwidth_gbs=estimate.bandwidth_gbs,
                bound=estimate.bound,
                site=record.site,
                stream=record.stream,
                device=record.device,
                start_us=activity.start_us,
                work=record.work,
                terms=estimate.terms,
            )
    return [by_index[index] for index in sorted(by_index)]


def elapsed_us(records: Iterable[Record], profile: Profile) -> float:
    """The time until the host and every stream have finished."""
    return max((activity.end_us for activity in replay(records, profile)), default=0.0)


def summary(records: Iterable[Record], profile: Profile) -> str:
    """A plain-text table with a row for each operator and kind of copy, longest first."""
    rows: defaultdict[str, _Totals] = defaultdict(_Totals)
    total = _Totals()
    end_us = 0.0
    for activity in replay(records, profile):
        record, estimate = activity.record, activity.estimate
        end_us = activity.end_us
        if isinstance(record, Launch | Copy) and estimate is not None:
            rows[_row_name(record)].add(estimate)
            total.add(estimate)

    lines = [_TITLE.format(_shortened(profile.name, _WIDTH - len(_TITLE)))]
    if rows:
        ranked = sorted(rows.items(), key=lambda row: (-row[1].time_us, row[0]))
        body = [(printable(name), *row.cells(total.time_us), row.bound()) for name, row in ranked]
        lines += _table(body, ("total", *total.cells(total.time_us), ""))
    else:
        lines.append("No launches or copies.")
    lines.append(f"Estimated elapsed time: {_duration(end_us)}, with host overhead and any overlap between streams")
    return "\n".join(lines)


@dataclass(slots=True)
class _Totals:
    calls: int = 0
    cycles: int = 0
    time_us: float = 0.0
    bytes: int = 0
    time_by_bound: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, estimate: Estimate) -> None:
        self.calls += 1
        self.cycles += estimate.cycles
        self.time_us += estimate.time_us
        self.bytes += estimate.bytes
        self.time_by_bound[estimate.bound] += estimate.time_us

    def bound(self) -> str:
        """What bounds the calls that take most of the time."""
        return max(self.time_by_bound, key=self.time_by_bound.__getitem__)

    def cells(self, total_us: float) -> tuple[str, ...]:
        return (
            f"{self.calls:,}",
            f"{self.cycles:,}" if self.cycles < 10**12 else f"{self.cycles:.3e}",
            _duration(self.time_us),
            f"{self.time_us / total_us if total_us else 0:.1%}",
            _scaled(self.bytes, ("B", "kB", "MB", "GB", "TB", "PB")),
            f"{bandwidth_gbs(self.bytes, self.time_us):.1f}",
        )


def _row_name(record: Launch | Copy) -> str:
    if isinstance(record, Copy) and record.direction in _DIRECTIONS:
        return f"{record.name} ({_DIRECTIONS[record.direction]})"
    return record.name


def _table(body: list[tuple[str, ...]], footer: tuple[str, ...]) -> list[str]:
    """Figures keep their width; a name that does not fit beside them is cut short."""
    rows = [_HEADINGS, *body, footer]
    longest_name, *widths = (max(map(cell_len, column)) for column in zip(*rows))
    figures_width = sum(widths) + len(_GAP) * len(widths)
    name_width = min(longest_name, _WIDTH - figures_width)
    lines = []
    for name, *figures, bound in rows:
        cells = (set_cell_size(_shortened(name, name_width), name_width), *map(str.rjust, figures, widths), bound)
        lines.append(_GAP.join(cells).rstrip())
    rule = "-" * (name_width + figures_width)
    return [lines[0], rule, *lines[1:-1], rule, lines[-1]]


def _shortened(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def _duration(time_us: float) -> str:
    return _scaled(time_us, ("us", "ms", "s"))


def _scaled(value: float, units: tuple[str, ...]) -> str:
    """`value` in the first of `units`, each a thousand of the one before, that brings it under 1000."""
    for unit in units:
        if value < 999.995 or unit == units[-1]:
            break
        value /= 1000
    if isinstance(value, int):
        return f"{value} {unit}"
    return f"{value:.2f} {unit}" if value < 1e6 else f"{value:.2e} {unit}"
