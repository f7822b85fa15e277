"""The simulated times of a run's events."""

from xpusim.schema.records import EventRecord
from xpusim.timing.graph import Node


class EventLog:
    """It keeps only each event's latest record."""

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
