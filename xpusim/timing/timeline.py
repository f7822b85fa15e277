"""Replays records on a profile in simulated time.

The host is one SimPy process and each busy stream is another. Only unfinished work is held, and a full stream
stalls the host, so memory does not grow with the length of the run.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import simpy
from simpy.core import EmptySchedule

from xpusim.schema.profile import Profile
from xpusim.schema.records import Allocate, Copy, EventRecord, EventWait, Free, Launch, Record, SpanBegin, SpanEnd, Wait
from xpusim.timing.bandwidth import Flow
from xpusim.timing.cost import Estimate
from xpusim.timing.estimator import Estimator
from xpusim.timing.units import DeviceUnits

Estimates = Callable[[Launch | Copy], Estimate]
BOOKKEEPING = frozenset((Allocate, Free, SpanBegin, SpanEnd))
"""The kinds of record that take no time."""
_STREAM_RECORDS = (Launch, Copy, EventRecord, EventWait)
_Process = Generator[simpy.Event, Any, Any]
"""The value of each event that it waits for is the index of the record whose end triggered it."""


class Activity(msgspec.Struct, frozen=True, gc=False):
    """When one record happened. One that involves only the host is issued, ready and started when it is called."""

    index: int
    """The record's place in the trace, from 0."""
    record: Record
    called_us: float
    issued_us: float
    """When the host had put it in its stream."""
    ready_us: float
    """When all that was ahead of it in its stream had finished."""
    start_us: float
    """When it had the units that it needs."""
    end_us: float
    returned_us: float
    """When the host went on."""
    held_by: int | None = None
    """The last record that it had to wait for: ahead in its stream, holding its units, or awaited."""
    stalled_by: int | None = None
    """If its stream was full, the record whose end made room."""
    estimate: Estimate | None = None
    """For a launch or a copy, with the device to itself."""


def replay(records: Iterable[Record], profile: Profile, estimates: Estimates | None = None) -> Iterator[Activity]:
    """One activity for each record, in the order in which they end."""
    return _Replay(profile, estimates or Estimator(profile)).run(records)


def finish_us(activities: Iterable[Activity]) -> float:
    """The time at which the host and every stream have finished."""
    ends = (each.end_us if each.end_us > each.returned_us else each.returned_us for each in activities)
    return max(ends, default=0.0)


class _Command(msgspec.Struct):
    index: int
    record: Launch | Copy | EventRecord | EventWait
    called_us: float
    issued_us: float
    stalled_by: int | None
    event: simpy.Event | None
    """What an EventRecord triggers or an EventWait waits for."""


@dataclass(slots=True)
class _Stream:
    commands: deque[_Command]
    """The unfinished ones; the first is running."""
    drained: simpy.Process = field(init=False)
    has_room: simpy.Event | None = None


class _Replay:
    def __init__(self, profile: Profile, estimates: Estimates) -> None:
        self._profile = profile
        self._estimates = estimates
        self._env = simpy.Environment(0.0)
        self._busy_streams: dict[int, _Stream] = {}
        self._pending_events: dict[int, simpy.Event] = {}
        self._devices: dict[int, DeviceUnits] = {}
        self._finished: list[Activity] = []

    def run(self, records: Iterable[Record]) -> Iterator[Activity]:
        self._env.process(self._run_host(records))
        step, finished = self._env.step, self._finished
        while True:
            try:
                step()
            except EmptySchedule:
                return
            if finished:
                yield from finished
                finished.clear()

    def _run_host(self, records: Iterable[Record]) -> _Process:
        env, host = self._env, self._profile.host
        for index, record in enumerate(records):
            called_us = env.now
            awaited = None
            if type(record) in BOOKKEEPING:
                pass
            elif isinstance(record, _STREAM_RECORDS) and record.stream is not None:
                stream = self._busy_streams.get(record.stream)
                if stream is not None and len(stream.commands) >= host.queue_depth:
                    stream.has_room = env.event()
                    awaited = yield stream.has_room
                yield env.timeout(host.dispatch_us)
                self._enqueue(
                    record.stream, _Command(index, record, called_us, env.now, awaited, self._event_for(record))
                )
                if type(record) is Copy and record.blocking:
                    yield from self._wait_on_host(self._drained(record.stream))
                continue
            elif isinstance(record, Wait):
                awaited = yield from self._wait_on_host(self._drained(record.stream))
            elif isinstance(record, EventWait):
                awaited = yield from self._wait_on_host(self._event_for(record))
            now = env.now
            self._finished.append(
                Activity(index, record, called_us, called_us, called_us, called_us, now, now, awaited)
            )

    def _wait_on_host(self, pending: simpy.Event | None) -> _Process:
        awaited = None if pending is None else (yield pending)
        yield self._env.timeout(self._profile.host.wait_us)
        return awaited

    def _drained(self, stream_id: int) -> simpy.Event | None:
        stream = self._busy_streams.get(stream_id)
        return None if stream is None else stream.drained

    def _event_for(self, record: Record) -> simpy.Event | None:
        """Binds at the time of the call, so that recording the event again does not move an earlier wait."""
        if type(record) is EventRecord:
            self._pending_events[record.event] = self._env.event()
        elif type(record) is not EventWait:
            return None
        return self._pending_events.get(record.event)

    def _enqueue(self, stream_id: int, command: _Command) -> None:
        if stream_id in self._busy_streams:
            self._busy_streams[stream_id].commands.append(command)
        else:
            stream = self._busy_streams[stream_id] = _Stream(deque([command]))
            stream.drained = self._env.process(self._run_stream(stream_id, stream))

    def _run_stream(self, stream_id: int, stream: _Stream) -> _Process:
        env = self._env
        previous = None
        while stream.commands:
            command = stream.commands[0]
            index, record = command.index, command.record
            ready_us = start_us = env.now
            held_by, estimate = previous, None
            if isinstance(record, (Launch, Copy)):
                estimate, device = self._estimates(record), self._device(record.device)
                claims = device.claims(record, estimate)
                for pool, amount in claims:
                    if (granted := pool.take(amount)) is not None:
                        held_by = yield granted
                start_us = env.now
                flow = Flow(stream.drained, estimate, estimate.time_us, start_us)
                device.bandwidth.join(flow)
                while True:
                    try:
                        yield env.timeout(flow.left_us / flow.speed)
                        break
                    except simpy.Interrupt:
                        continue
                device.bandwidth.leave(flow)
                for pool, amount in claims:
                    pool.give_back(amount, index)
            elif isinstance(record, EventRecord):
                self._trigger(record.event, command)
            elif command.event is not None and not command.event.triggered:
                held_by = yield command.event
            self._finish(command, ready_us, start_us, held_by, estimate)
            previous = index
            stream.commands.popleft()
            if stream.has_room is not None:
                stream.has_room.succeed(index)
                stream.has_room = None
        del self._busy_streams[stream_id]
        return previous

    def _finish(
        self, command: _Command, ready_us: float, start_us: float, held_by: int | None, estimate: Estimate | None
    ) -> None:
        record, end_us = command.record, self._env.now
        blocks = type(record) is Copy and record.blocking
        returned_us = end_us + self._profile.host.wait_us if blocks else command.issued_us
        self._finished.append(
            Activity(
                command.index,
                record,
                command.called_us,
                command.issued_us,
                ready_us,
                start_us,
                end_us,
                returned_us,
                held_by,
                command.stalled_by,
                estimate,
            )
        )

    def _trigger(self, event_id: int, command: _Command) -> None:
        assert command.event is not None
        command.event.succeed(command.index)
        if self._pending_events.get(event_id) is command.event:
            del self._pending_events[event_id]

    def _device(self, device: int) -> DeviceUnits:
        if device not in self._devices:
            self._devices[device] = DeviceUnits(self._env, self._profile)
        return self._devices[device]
