"""What a simulation reports about its time: the launches, the elapsed time and the per-operator table."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Self

from xpusim.analysis.events import EventLog
from xpusim.analysis.launches import LaunchLog, TimedLaunch
from xpusim.analysis.operators import OperatorTotals
from xpusim.analysis.render.formatting import WIDTH, byte_size, duration, percent, shortened, table, wrapped
from xpusim.analysis.report import Operator
from xpusim.analysis.trust import TrustTotals
from xpusim.schema.profile import Profile
from xpusim.schema.records import CostedRecord, EventRecord, Launch, Record
from xpusim.timing.cost import bandwidth_gbs
from xpusim.timing.estimator import Estimator
from xpusim.timing.graph import Node
from xpusim.timing.incremental import Timeline
from xpusim.timing.timeline import estimated

_NO_WORK = "No launches or copies in this process. To time others, record a trace and give `report` every file."
_TITLE = "Estimated time on {} (from a cost model, not measured)"
_HEADINGS = ("operator", "calls", "cycles", "time", "share", "bytes", "GB/s", "bound")


class TimedRun:
    """Takes a run's records as they come."""

    def __init__(
        self,
        profile: Profile,
        *,
        keeps_launches: bool = False,
        keeps_events: bool = False,
        totals: Sequence[OperatorTotals | TrustTotals] = (),
    ) -> None:
        self._estimator = Estimator(profile)
        self._log = LaunchLog() if keeps_launches else None
        self._totals = totals
        self._count = 0
        self._events = EventLog() if keeps_events else None
        logs = [log for log in (self._log, self._events) if log]
        self.timeline = Timeline(profile, partial(_tell, logs)) if logs else Timeline(profile)

    def extend(self, records: Iterable[Record]) -> Self:
        for index, record, estimate in estimated(enumerate(records, self._count), self._estimator):
            if estimate is not None and isinstance(record, CostedRecord):
                if self._log and type(record) is Launch:
                    self._log.add(index, record, estimate)
                for totals in self._totals:
                    totals.add(record, estimate)
            elif self._events and type(record) is EventRecord:
                self._events.add(index, record)
            self.timeline.add(index, record, estimate)
            self._count = index + 1
        return self

    def launches(self) -> list[TimedLaunch]:
        assert self._log is not None
        self.timeline.settle()
        return self._log.launches.snapshot()

    def event_us(self, event: int) -> float:
        assert self._events is not None
        self.timeline.settle()
        return self._events.end_us(event)


def _tell(logs: Iterable[LaunchLog | EventLog], node: Node) -> None:
    for log in logs:
        log.set_times(node)


def launches(records: Iterable[Record], profile: Profile) -> list[TimedLaunch]:
    """The kernel launches in program order. Copies are not among them."""
    return TimedRun(profile, keeps_launches=True).extend(records).launches()


def elapsed_us(records: Iterable[Record], profile: Profile) -> float:
    """The time until every host and every stream has finished."""
    return TimedRun(profile).extend(records).timeline.elapsed_us()


def summary(records: Iterable[Record], profile: Profile) -> str:
    """A plain-text table with a row for each operator, collective and kind of copy, longest first."""
    totals, trust = OperatorTotals(profile), TrustTotals(profile.checked)
    end_us = TimedRun(profile, totals=(totals, trust)).extend(records).timeline.elapsed_us()
    return "\n".join(
        [
            _TITLE.format(shortened(profile.name, WIDTH - len(_TITLE))),
            *(operator_table(operators) if (operators := totals.operators()) else [_NO_WORK]),
            f"Estimated elapsed time: {duration(end_us)}, with host overhead and any overlap between streams",
            *wrapped(trust.trust().text),
        ]
    )


def operator_table(operators: list[Operator]) -> list[str]:
    if not operators:
        return ["No launches or copies."]
    figures = [(row.calls, row.cycles, row.time_us, row.bytes) for row in operators]
    calls, cycles, total_us, size = map(sum, zip(*figures))
    body = [(row.name, *_cells(*own, total_us), row.bound) for row, own in zip(operators, figures)]
    footer = ("total", *_cells(calls, cycles, total_us, size, total_us), "")
    return table(_HEADINGS, body, footer, left=[_HEADINGS.index("bound")])


def _cells(calls: int, cycles: int, time_us: float, size: int, total_us: float) -> tuple[str, ...]:
    return (
        f"{calls:,}",
        f"{cycles:,}" if cycles < 10**12 else f"{cycles:.3e}",
        duration(time_us),
        percent(time_us, total_us),
        byte_size(size),
        f"{bandwidth_gbs(size, time_us):.1f}",
    )
