"""Decides from the records alone whether a program stays correct without some of its waits.

Where the records do not say enough, the answer is no.
"""

import bisect
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from xpusim.schema.records import Copy, EventRecord, EventWait, Free, Launch, Record, Wait

_Clock = dict[int, int]
"""For each stream, how many of its commands are known to have ended."""
_MOST_STREAMS = 256


class _Use(msgspec.Struct, gc=False):
    """One range around all of a stream's unfinished reads, or writes, of a buffer."""

    start: int
    stop: int
    tick: int


def droppable_waits(records: Sequence[Record], site: str, device_count: int) -> tuple[set[int], set[int]]:
    """The indexes of the `xpu_wait` calls at `site` that can go, and of those that stay. Both are empty if unsafe.

    A stream's last one stays if no later wait covers that stream's work.
    """
    order = _Order(device_count)
    dropped = set()
    last_dropped: dict[int, tuple[int, int]] = {}
    for index, record in enumerate(records):
        if type(record) is Wait and record.site == site and record.name == "xpu_wait":
            if order.guards_host_memory(record.stream):
                return set(), set()
            dropped.add(index)
            last_dropped[record.stream] = index, order.streams[record.stream].get(record.stream, 0)
        elif not order.admit(record) or len(order.streams) > _MOST_STREAMS:
            return set(), set()
    kept = {index for stream, (index, tick) in last_dropped.items() if order.host.get(stream, 0) < tick}
    return dropped - kept, kept


class _Order:
    """Vector clocks for the host, the streams and the events."""

    def __init__(self, device_count: int) -> None:
        self.host: _Clock = {}
        self.streams: defaultdict[int, _Clock] = defaultdict(dict)
        self._device_count = device_count
        self._events: dict[int, _Clock] = {}
        self._uses: defaultdict[int, dict[tuple[int, bool], _Use]] = defaultdict(dict)
        self._host_copies: defaultdict[int, list[int]] = defaultdict(list)
        """The ticks of each stream's asynchronous copies to or from the host."""

    def guards_host_memory(self, stream: int) -> bool:
        """Whether a wait would end such a copy. The host may then read or reuse its side, which no record shows."""
        for other, tick in self.streams[stream].items():
            copies = self._host_copies[other]
            if bisect.bisect(copies, tick) > bisect.bisect(copies, self.host.get(other, 0)):
                return True
        return False

    def admit(self, record: Record) -> bool:
        """Takes the next record. False if it may race with an earlier one."""
        if type(record) is Launch or type(record) is Copy:
            return self._issue(record)
        if type(record) is Free:
            # A free waits for the default stream or follows it, and for no other.
            for (stream, _), use in self._uses.pop(record.buffer, {}).items():
                if stream >= self._device_count and use.tick > self.host.get(stream, 0):
                    return False
        elif type(record) is Wait:
            _join(self.host, self.streams[record.stream])
        elif type(record) is EventRecord:
            self._events[record.event] = self.streams[record.stream].copy()
        elif type(record) is EventWait:
            waiting = self.host if record.stream is None else self.streams[record.stream]
            _join(waiting, self._events.get(record.event, {}))
        return True

    def _issue(self, command: Launch | Copy) -> bool:
        own, clock, host = command.stream, self.streams[command.stream], self.host
        tick = clock[own] = clock.get(own, 0) + 1
        for operand in command.operands:
            writes, uses = operand.mode != "read", self._uses[operand.buffer]
            start, stop = operand.offset, operand.offset + (operand.span or operand.bytes)
            for (stream, wrote), use in uses.items():
                conflicts = stream != own and (writes or wrote) and start < use.stop and use.start < stop
                if conflicts and use.tick > max(clock.get(stream, 0), host.get(stream, 0)):
                    return False
            earlier = uses.get((own, writes))
            if earlier is not None and earlier.tick > host.get(own, 0):
                start, stop = min(start, earlier.start), max(stop, earlier.stop)
            uses[own, writes] = _Use(start, stop, tick)
        if type(command) is Copy:
            if command.blocking:
                _join(host, clock)
            elif command.direction in ("host_to_device", "device_to_host"):
                self._host_copies[own].append(tick)
        return True


def _join(clock: _Clock, other: _Clock) -> None:
    for stream, tick in other.items():
        if tick > clock.get(stream, 0):
            clock[stream] = tick
