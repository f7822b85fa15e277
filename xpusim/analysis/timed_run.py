"""Times a run's records as they come, without keeping them."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Self

from xpusim.analysis.launches import LaunchLog, TimedLaunch
from xpusim.analysis.operators import OperatorTotals
from xpusim.analysis.trust import TrustTotals
from xpusim.schema.profile import Profile
from xpusim.schema.records import CostedRecord, EventRecord, Launch, Record
from xpusim.timing.estimator import Estimator
from xpusim.timing.graph import Node
from xpusim.timing.incremental import Timeline
from xpusim.timing.timeline import estimated


class EventLog:
    """The simulated time of each event's latest record."""

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}
        self._end_us: dict[int, float] = {}
        """By the record's index."""

    def add(self, index: int, record: EventRecord) -> None:
        self._end_us.pop(self._latest.get(record.event, -1), None)
        self._latest[record.event], self._end_us[index] = index, 0.0

    def set_times(self, node: Node) -> None:
        if node.index in self._end_us:
            self._end_us[node.index] = node.end_us

    def end_us(self, event: int) -> float:
        return self._end_us[self._latest[event]]


class TimedRun:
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


def elapsed_us(records: Iterable[Record], profile: Profile) -> float:
    """The time until every host and every stream has finished."""
    return TimedRun(profile).extend(records).timeline.elapsed_us()
