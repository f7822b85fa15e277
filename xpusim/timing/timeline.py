"""Replays records on a profile in simulated time.

The host is one SimPy process and each busy stream is another. Only unfinished work is held, and a full stream
stalls the host, so memory does not grow with the length of the run.
"""

import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field

import msgspec
import simpy
from simpy.core import EmptySchedule

from xpusim.schema.profile import Profile
from xpusim.schema.records import Copy, EventRecord, EventWait, Launch, Record, Wait
from xpusim.schema.text import printable
from xpusim.timing.cost import Estimate, estimate_copy, estimate_launch
from xpusim.timing.units import DeviceUnits

_Process = Generator[simpy.Event, object, None]


class Activity(msgspec.Struct, frozen=True, gc=False):
    """When one record happened. For one that involves only the host, all but `end_us` are the time of the call."""

    index: int
    """The record's place in the trace, from 0."""
    record: Record
    issued_us: float
    """When the host had put it in its stream."""
    ready_us: float
    """When all that was ahead of it in its stream had finished."""
    start_us: float
    """When it had the units that it needs."""
    end_us: float
    estimate: Estimate | None = None
    """For a launch or a copy."""


def replay(records: Iterable[Record], profile: Profile) -> Iterator[Activity]:
    """One activity for each record, in the order in which they end."""
    return _Replay(profile).run(records)


class _Command(msgspec.Struct):
    index: int
    record: Launch | Copy | EventRecord | EventWait
    issued_us: float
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
        self._profile = profile
        self._env = simpy.Environment(0.0)
        self._busy_streams: dict[int, _Stream] = {}
        self._pending_events: dict[int, simpy.Event] = {}
        self._devices: dict[int, DeviceUnits] = {}
        self._finished: list[Activity] = []
        self._known_tgemms: set[str | None] = {None, *profile.matrix.rates}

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
            if isinstance(record, Launch | Copy | EventRecord | EventWait) and record.stream is not None:
                stream = self._busy_streams.get(record.stream)
                if stream is not None and len(stream.commands) >= host.queue_depth:
                    stream.has_room = env.event()
                    yield stream.has_room
                yield env.timeout(host.dispatch_us)
                self._enqueue(record.stream, _Command(index, record, env.now, self._event_for(record)))
                if isinstance(record, Copy) and record.blocking:
                    yield from self._wait_on_host(self._drained(record.stream))
                continue
            called_us = env.now
            if isinstance(record, Wait):
                yield from self._wait_on_host(self._drained(record.stream))
            elif isinstance(record, EventWait):
                yield from self._wait_on_host(self._event_for(record))
            self._finished.append(Activity(index, record, called_us, called_us, called_us, env.now))

    def _wait_on_host(self, pending: simpy.Event | None) -> _Process:
        if pending is not None:
            yield pending
        yield self._env.timeout(self._profile.host.wait_us)

    def _drained(self, stream_id: int) -> simpy.Event | None:
        stream = self._busy_streams.get(stream_id)
        return None if stream is None else stream.drained

    def _event_for(self, record: Record) -> simpy.Event | None:
        """Binds at the time of the call, so that recording the event again does not move an earlier wait."""
        if isinstance(record, EventRecord):
            self._pending_events[record.event] = self._env.event()
        elif not isinstance(record, EventWait):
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
        while stream.commands:
            command = stream.commands[0]
            record = command.record
            ready_us = start_us = env.now
            estimate = None
            if isinstance(record, Launch | Copy):
                estimate = self._estimate(record)
                claims = self._device(record.device).claims(record, estimate)
                for pool, amount in claims:
                    if (granted := pool.take(amount)) is not None:
                        yield granted
                start_us = env.now
                yield env.timeout(estimate.time_us)
                for pool, amount in claims:
                    pool.give_back(amount)
            elif command.event is not None:
                if isinstance(record, EventWait):
                    yield command.event
                else:
                    self._trigger(record.event, command.event)
            self._finished.append(
                Activity(command.index, record, command.issued_us, ready_us, start_us, env.now, estimate)
            )
            stream.commands.popleft()
            if stream.has_room is not None:
                stream.has_room.succeed()
                stream.has_room = None
        del self._busy_streams[stream_id]

    def _trigger(self, event_id: int, event: simpy.Event) -> None:
        event.succeed()
        if self._pending_events.get(event_id) is event:
            del self._pending_events[event_id]

    def _device(self, device: int) -> DeviceUnits:
        if device not in self._devices:
            self._devices[device] = DeviceUnits(self._env, self._profile)
        return self._devices[device]

    def _estimate(self, record: Launch | Copy) -> Estimate:
        if isinstance(record, Copy):
            return estimate_copy(self._profile, record)
        tgemm = record.work.tgemm
        if tgemm not in self._known_tgemms:
            self._known_tgemms.add(tgemm)
            message = f"{self._profile.name} cannot run {record.name} with TGEMM {tgemm}; assuming its slowest rate"
            warnings.warn(printable(message), stacklevel=1)
        return estimate_launch(self._profile, record.work, record.operands, record.matrix_units, record.clusters)
