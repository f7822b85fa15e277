"""Replays records on a profile in simulated time.

The host is one SimPy process and each busy stream is another. Only unfinished work is held, and a full stream
stalls the host, so memory does not grow with the length of the run.
"""

from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import simpy
from msgspec.structs import astuple
from simpy.core import EmptySchedule

from xpusim.schema.profile import Host, Profile
from xpusim.schema.records import Allocate, Copy, EventRecord, EventWait, Free, Launch, Record, SpanBegin, SpanEnd, Wait
from xpusim.timing.bandwidth import Flow
from xpusim.timing.cost import Estimate
from xpusim.timing.estimator import Estimator
from xpusim.timing.units import DeviceUnits

Step = tuple[int, Record, Estimate | None]
"""A record's place in the trace, the record and, for a launch or a copy, its estimate."""
BOOKKEEPING = frozenset((Allocate, Free, SpanBegin, SpanEnd))
"""The kinds of record that take no time."""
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


def replay(records: Iterable[Record], profile: Profile) -> Iterator[Activity]:
    """One activity for each record, in the order in which they end."""
    return replay_steps(estimated(enumerate(records), Estimator(profile)), profile)


def estimated(numbered: Iterable[tuple[int, Record]], estimator: Estimator) -> Iterator[Step]:
    for index, record in numbered:
        yield index, record, estimator.estimate(record) if type(record) is Launch or type(record) is Copy else None


def replay_steps(steps: Iterable[Step], profile: Profile) -> Iterator[Activity]:
    """`replay` for records whose estimates are known. Those that take no time may be left out."""
    return _Replay(profile).run(steps)


def finish_us(activities: Iterable[Activity]) -> float:
    """The time at which the host and every stream have finished."""
    ends = (each.end_us if each.end_us > each.returned_us else each.returned_us for each in activities)
    return max(ends, default=0.0)


def serial_finish_us(steps: Iterable[Step], host: Host) -> float:
    """`finish_us` for the launches, copies and waits of one stream. Nothing competes, so it needs no events."""
    host_us = stream_us = 0.0
    latest_ends: deque[float] = deque(maxlen=host.queue_depth)
    for _, record, estimate in steps:
        if estimate is not None:
            if len(latest_ends) == host.queue_depth and latest_ends[0] > host_us:
                host_us = latest_ends[0]
            host_us += host.dispatch_us
            stream_us = (host_us if host_us > stream_us else stream_us) + estimate.time_us
            latest_ends.append(stream_us)
        if type(record) is Wait or (type(record) is Copy and record.blocking):
            host_us = max(host_us, stream_us) + host.wait_us
    return max(host_us, stream_us)


def stream_of(record: Record) -> int | None:
    """The stream that runs it, or None if it involves only the host."""
    return record.stream if isinstance(record, (Launch, Copy, EventRecord, EventWait)) else None


class _Command(msgspec.Struct, gc=False):
    index: int
    record: Record
    estimate: Estimate | None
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
    def __init__(self, profile: Profile) -> None:
        self._host = profile.host
        self._env = env = simpy.Environment(0.0)
        self._busy_streams: dict[int, _Stream] = {}
        self._pending_events: dict[int, simpy.Event] = {}
        self._devices: defaultdict[int, DeviceUnits] = defaultdict(lambda: DeviceUnits(env, profile))
        self._finished: list[Activity] = []

    def run(self, steps: Iterable[Step]) -> Iterator[Activity]:
        self._env.process(self._run_host(steps))
        step, finished = self._env.step, self._finished
        while True:
            try:
                step()
            except EmptySchedule:
                return
            if finished:
                yield from finished
                finished.clear()

    def _run_host(self, steps: Iterable[Step]) -> _Process:
        env, host, busy_streams = self._env, self._host, self._busy_streams
        now = env.now
        for index, record, estimate in steps:
            called_us, awaited = now, None
            if type(record) in BOOKKEEPING:
                pass
            elif (stream_id := stream_of(record)) is not None:
                stream = busy_streams.get(stream_id)
                if stream is not None and len(stream.commands) >= host.queue_depth:
                    stream.has_room = env.event()
                    awaited = yield stream.has_room
                yield simpy.Timeout(env, host.dispatch_us)
                now, event = env.now, self._event_for(record) if estimate is None else None
                self._enqueue(stream_id, _Command(index, record, estimate, called_us, now, awaited, event))
                if type(record) is Copy and record.blocking:
                    yield from self._wait_on_host(self._drained(stream_id))
                    now = env.now
                continue
            else:
                pending = self._drained(record.stream) if type(record) is Wait else self._event_for(record)
                awaited = yield from self._wait_on_host(pending)
                now = env.now
            self._finished.append(
                Activity(index, record, called_us, called_us, called_us, called_us, now, now, awaited)
            )

    def _wait_on_host(self, pending: simpy.Event | None) -> _Process:
        awaited = None if pending is None else (yield pending)
        yield self._env.timeout(self._host.wait_us)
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
        env, commands = self._env, stream.commands
        previous, now = None, env.now
        while commands:
            index, record, estimate, called_us, issued_us, stalled_by, event = astuple(commands[0])
            ready_us = start_us = now
            held_by = previous
            if estimate is not None:
                assert type(record) is Launch or type(record) is Copy
                device = self._devices[record.device]
                claims = device.claims(record, estimate)
                for pool, amount in claims:
                    if (granted := pool.take(amount)) is not None:
                        held_by = yield granted
                        start_us = env.now
                flow = Flow(stream.drained, estimate, estimate.time_us, start_us)
                device.bandwidth.join(flow)
                while True:
                    try:
                        yield simpy.Timeout(env, flow.left_us / flow.speed)
                        break
                    except simpy.Interrupt:
                        continue
                device.bandwidth.leave(flow)
                for pool, amount in claims:
                    pool.give_back(amount, index)
            elif event is not None and type(record) is EventRecord:
                event.succeed(index)
                if self._pending_events.get(record.event) is event:
                    del self._pending_events[record.event]
            elif event is not None and not event.triggered:
                held_by = yield event
            now = env.now
            returned_us = now + self._host.wait_us if type(record) is Copy and record.blocking else issued_us
            self._finished.append(
                Activity(
                    index,
                    record,
                    called_us,
                    issued_us,
                    ready_us,
                    start_us,
                    now,
                    returned_us,
                    held_by,
                    stalled_by,
                    estimate,
                )
            )
            previous = index
            commands.popleft()
            if stream.has_room is not None:
                stream.has_room.succeed(index)
                stream.has_room = None
        del self._busy_streams[stream_id]
        return previous
