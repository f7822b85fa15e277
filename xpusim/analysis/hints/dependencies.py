"""Decides from the records alone whether a program stays correct without some of its waits.

Where the records do not say enough, the answer is no.
"""

import bisect
from collections import defaultdict
from collections.abc import Container, Sequence

import msgspec

from xpusim.analysis.table import RecordTable
from xpusim.schema.order import Clock, Lane, Track, mark_waited
from xpusim.schema.records import Copy, CostedRecord, EventRecord, EventWait, Free, Record, Wait

_MOST_STREAMS = 256


class _Use(msgspec.Struct, gc=False):
    """One range around all of a lane's unfinished reads, or writes, of a buffer."""

    start: int
    stop: int
    tick: int
    stream: int


def droppable_waits(records: RecordTable, waits: Container[int], device_count: int) -> tuple[set[int], set[int]]:
    """Of the indexes of some `waits`, those that can go and those that stay. Both are empty if unsafe.

    A stream's last one stays if no later wait covers that stream's work.
    """
    order = _Order(device_count)
    dropped = set()
    last_dropped: dict[int, tuple[int, Lane, int]] = {}
    for index, record in enumerate(records.forms):
        if type(record) is Wait and index in waits:
            if order.guards_host_memory(record.stream):
                return set(), set()
            dropped.add(index)
            track = order.streams[record.stream]
            last_dropped[record.stream] = index, track.lane, track.tick
        elif not order.admit(record, records.buffers_of(index)) or len(order.streams) > _MOST_STREAMS:
            return set(), set()
    kept = {index for index, lane, tick in last_dropped.values() if lane.waited < tick}
    return dropped - kept, kept


class _Order:
    """The order that the records give, and the uses of memory that the host has not waited for."""

    def __init__(self, device_count: int) -> None:
        self.streams: defaultdict[int, Track] = defaultdict(Track)
        self._device_count = device_count
        self._events: dict[int, Clock] = {}
        self._uses: defaultdict[int, dict[tuple[Lane, bool], _Use]] = defaultdict(dict)
        self._host_copies: defaultdict[Lane, list[int]] = defaultdict(list)
        """The ticks of each lane's asynchronous copies to or from the host."""

    def guards_host_memory(self, stream: int) -> bool:
        """Whether a wait would end such a copy. The host may then read or reuse its side, which no record shows."""
        for lane, tick in self.streams[stream].clock().items():
            copies = self._host_copies[lane]
            if bisect.bisect(copies, tick) > bisect.bisect(copies, lane.waited):
                return True
        return False

    def admit(self, record: Record, buffers: Sequence[int]) -> bool:
        """Takes the next record. False if it may race with an earlier one."""
        if isinstance(record, CostedRecord):
            return self._issue(record, buffers)
        if type(record) is Free:
            # A free waits for the default stream or follows it, and for no other.
            for (lane, _), use in self._uses.pop(buffers[0], {}).items():
                if use.stream >= self._device_count and use.tick > lane.waited:
                    return False
        elif type(record) is Wait:
            mark_waited(self.streams[record.stream].clock())
        elif type(record) is EventRecord:
            self._events[record.event] = self.streams[record.stream].clock()
        elif type(record) is EventWait:
            wait = mark_waited if record.stream is None else self.streams[record.stream].follow
            wait(self._events.get(record.event, {}))
        return True

    def _issue(self, command: CostedRecord, buffers: Sequence[int]) -> bool:
        track = self.streams[command.stream]
        own = track.step()
        for operand, buffer in zip(command.operands, buffers):
            writes, uses = operand.mode != "read", self._uses[buffer]
            start, stop = operand.offset, operand.stop
            for (lane, wrote), use in uses.items():
                conflicts = (writes or wrote) and start < use.stop and use.start < stop
                if conflicts and use.tick > track.ordered_through(lane):
                    return False
            earlier = uses.get((own, writes))
            if earlier is not None and earlier.tick > own.waited:
                start, stop = min(start, earlier.start), max(stop, earlier.stop)
            uses[own, writes] = _Use(start, stop, track.tick, command.stream)
        if type(command) is Copy:
            if command.blocking:
                mark_waited(track.clock())
            elif command.direction in ("host_to_device", "device_to_host"):
                self._host_copies[own].append(track.tick)
        return True
