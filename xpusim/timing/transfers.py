"""The engine's part for work that spans devices: collectives, and copies between peers.

A transfer has a leg on each of its devices. A leg shares that device's links and memory with whatever else runs there,
and the transfer ends with its slowest leg. So no event touches more than one device, however many ranks there are.
"""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace
from simpy.events import URGENT

from xpusim.schema.records import Meeting
from xpusim.timing.agenda import Agenda
from xpusim.timing.collectives import fixed_and_moving_us
from xpusim.timing.cost import Estimate
from xpusim.timing.graph import Node
from xpusim.timing.units import DeviceUnits


class _Leg(NamedTuple):
    parts: tuple[Node, ...]
    """All that end with its transfer."""
    device: int
    lane: int
    """Its key among the device's flows, negative so that it is no stream's. A lane's legs go one after another."""
    estimate: Estimate


class TransferState(msgspec.Struct):
    gathering: dict[Meeting, list[Node]] = {}
    """The parts that wait for others, in the order in which they came."""
    legs_left: dict[Node, int] = {}
    """By a transfer's first part."""
    lanes: dict[int, deque[_Leg]] = {}
    timers: dict[int, int] = {}
    """For each lane, as a stream has one."""
    finished: set[Node] = set()
    """Parts that are over, but are still in their stream behind one that is not."""
    has_given_up: bool = False

    def copy(self) -> Self:
        gathering = {meeting: [*parts] for meeting, parts in self.gathering.items()}
        lanes = {lane: legs.copy() for lane, legs in self.lanes.items()}
        return type(self)(gathering, {**self.legs_left}, lanes, {**self.timers}, {*self.finished}, self.has_given_up)


class Transfers:
    def __init__(
        self,
        agenda: Agenda,
        devices: Mapping[int, DeviceUnits],
        set_timer: Callable[[int], object],
        on_end: Callable[[Node], object],
    ) -> None:
        """`set_timer` hears of each stream or lane whose speed changes, and `on_end` of each part that ends."""
        self.agenda = agenda
        self.state = TransferState()
        self._devices = devices
        self._set_any_timer = set_timer
        self._on_end = on_end
        self._timers = 0

    def arrive(self, part: Node) -> None:
        """Its stream has reached a part of a collective."""
        assert part.meeting is not None
        part.ready_us = self.agenda.now
        arrived = self.state.gathering.setdefault(part.meeting, [])
        arrived.append(part)
        if len(arrived) >= part.parts:
            self._start(part.meeting)

    def give_up(self) -> bool:
        """Nothing else can happen, so the collective that has waited longest starts without its missing ranks."""
        if not self.state.gathering:
            return False
        self.state.has_given_up = True
        self._start(next(iter(self.state.gathering)))
        return True

    def copy_from_peer(self, copy: Node) -> None:
        estimate, parts = copy.estimate, (copy,)
        assert estimate is not None and estimate.at_source is not None and copy.source_device is not None
        self.state.legs_left[copy] = 2
        self._queue(_Leg(parts, copy.device, _lane(copy, receives=True), estimate))
        self._queue(_Leg(parts, copy.source_device, _lane(copy, receives=False), estimate.at_source))

    def set_timer(self, lane: int) -> None:
        flow = self._devices[self.state.lanes[lane][0].device].bandwidth.flows[lane]
        self.state.timers[lane] = self._timers = self._timers + 1
        self.agenda.add(flow.left_us / flow.speed, self._finish, (lane, self._timers))

    def _start(self, meeting: Meeting) -> None:
        parts = tuple(self.state.gathering.pop(meeting))
        self.state.legs_left[parts[0]] = len(parts)
        for part in parts:
            assert part.estimate is not None
            part.start_us, part.last_part = self.agenda.now, parts[-1].index
            fixed_us, moving_us = fixed_and_moving_us(part.estimate)
            lane = _lane(part, part.receives)
            self.agenda.add(
                fixed_us, self._queue, _Leg(parts, part.device, lane, replace(part.estimate, time_us=moving_us))
            )

    def _queue(self, leg: _Leg) -> None:
        legs = self.state.lanes.setdefault(leg.lane, deque())
        legs.append(leg)
        if len(legs) == 1:
            self._move(leg)

    def _move(self, leg: _Leg) -> None:
        for other in self._devices[leg.device].bandwidth.join(leg.lane, leg.estimate, self.agenda.now):
            if other != leg.lane:
                self.agenda.add(0.0, self._set_any_timer, other, URGENT)
        self.set_timer(leg.lane)

    def _finish(self, due: tuple[int, int]) -> None:
        lane, timer = due
        state = self.state
        if state.timers.get(lane) != timer:
            return
        leg = state.lanes[lane].popleft()
        for other in self._devices[leg.device].bandwidth.leave(lane, self.agenda.now):
            self.agenda.add(0.0, self._set_any_timer, other, URGENT)
        if state.lanes[lane]:
            self._move(state.lanes[lane][0])
        else:
            del state.lanes[lane], state.timers[lane]
        state.legs_left[leg.parts[0]] -= 1
        if not state.legs_left[leg.parts[0]]:
            del state.legs_left[leg.parts[0]]
            for part in leg.parts:
                self._on_end(part)


def _lane(node: Node, receives: bool) -> int:
    """A link carries both ways at once, so a stream has a lane for each."""
    assert node.stream is not None
    return -1 - 2 * node.stream - receives
