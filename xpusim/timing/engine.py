"""Times the nodes of a graph event by event, with streams competing for units and bandwidth.

A record can arrive after the engine has passed its time, so the engine saves its state now and then and goes back.
That state is small: what is queued lives in the graph.
"""

import copy
from collections import defaultdict
from typing import NamedTuple

import msgspec
from simpy.events import NORMAL, URGENT, EventPriority

from xpusim.schema.profile import Profile
from xpusim.schema.records import EventRecord, Wait
from xpusim.timing.agenda import Agenda, SavedAgenda
from xpusim.timing.cost import before_polling, next_tick_us
from xpusim.timing.graph import Graph, Node
from xpusim.timing.transfers import Transfers, TransferState
from xpusim.timing.units import DeviceUnits, claims

_TURNS_BETWEEN_SAVES = 128


class _Stream(msgspec.Struct):
    """A stream with unfinished commands."""

    id: int
    head: Node
    """The first of them, which is running or waiting."""
    length: int = 1
    claims: list[tuple[str, int]] = []
    taken: int = 0
    """How many of the head's claims it holds, or is in line for."""
    timer: int = 0
    """Tells the head's real end from those that a change of speed has outdated."""
    stalled: Node | None = None
    """The call that waits for room in it."""
    draining: Node | None = None
    """The call that waits for all of it."""
    begun: Node | None = None
    """If the head is a collective, the last of its group that has begun."""


class _Saved(NamedTuple):
    turn: int
    agenda: SavedAgenda
    returned: list[Node]
    streams: dict[int, _Stream]
    devices: dict[int, DeviceUnits]
    waiters: dict[Node, tuple[Node, ...]]
    finish_us: float
    transfers: TransferState


class Engine:
    def __init__(self, graph: Graph, profile: Profile) -> None:
        """The graph must still be empty."""
        self.finish_us = 0.0
        """The latest end or return so far."""
        self._graph = graph
        self._host = profile.host
        self._agenda = Agenda()
        self._returned = [graph.latest[0]]
        """Calls that have returned, and whose followers have yet to be made."""
        self._streams: dict[int, _Stream] = {}
        self._devices: defaultdict[int, DeviceUnits] = defaultdict(lambda: DeviceUnits.idle(profile))
        self._waiters: dict[Node, tuple[Node, ...]] = {}
        """For each event record that has not happened."""
        self._transfers = Transfers(self._agenda, self._devices, self._set_timer, self._end_transfer)
        self._timers = 0
        self._ended: list[Node] = []
        self.turn = 0
        """How many calls have returned."""
        self._turns: list[Node] = []
        """Those calls, back to the first saved state."""
        self._saves: list[_Saved] = []

    @property
    def has_given_up(self) -> bool:
        """Whether a collective has started without a rank. When it did depends on the work of every device."""
        return self._transfers.state.has_given_up

    def admit(self, node: Node) -> None:
        """Takes the graph's newest node, and goes back if its call should have been made already."""
        turn = 0
        for earlier in node.after:
            if earlier.turn is None:
                return
            turn = max(turn, earlier.turn)
        while self._saves[-1].turn > turn:
            self._saves.pop()
        self._restore(self._saves.pop())

    def run(self, until: Node | None = None, *, is_final: bool = False) -> list[Node]:
        """Goes on until that call has returned, or else to the end. Gives the nodes that ended on the way.

        A final run saves no state, so no node may be admitted after it.
        """
        if until is not None and until.turn is not None:
            return []
        returned, step, latest, saves = self._returned, self._agenda.step, self._graph.latest, self._saves
        # With one host, no new record can come before `until`.
        may_go_back = not is_final and (until is None or len(latest) > 1)
        while True:
            if not returned:
                if not step() and not self._transfers.give_up():
                    break
                continue
            node = returned[-1]
            if node is until:
                break
            # A host's next record will most likely bring the engine back to its last one.
            if may_go_back and (
                not saves or self.turn - saves[-1].turn >= _TURNS_BETWEEN_SAVES or latest[node.host] is node
            ):
                saves.append(self._saved())
            returned.pop()
            node.turn = self.turn
            self.turn += 1
            self._turns.append(node)
            for follower in node.followers:
                if len(follower.after) == 1 or all(earlier.turn is not None for earlier in follower.after):
                    self._call(follower)
        ended, self._ended = self._ended, []
        return ended

    def commit(self) -> list[Node]:
        """`run` up to the last call of the only host. No later record can change the nodes that this gives."""
        ended = self.run(self._graph.latest[0])
        if self._graph.latest[0].turn is None:
            self._turns.clear()
            self._saves.clear()
        return ended

    def _saved(self) -> _Saved:
        streams = {number: copy.copy(stream) for number, stream in self._streams.items()}
        devices = {number: device.copy() for number, device in self._devices.items()}
        agenda, waiters, transfers = self._agenda.saved(), {**self._waiters}, self._transfers.state.copy()
        return _Saved(self.turn, agenda, [*self._returned], streams, devices, waiters, self.finish_us, transfers)

    def _restore(self, saved: _Saved) -> None:
        for _ in range(self.turn - saved.turn):
            self._turns.pop().turn = None
        self.turn, agenda, self._returned, self._streams, devices, self._waiters, self.finish_us, transfers = saved
        self._agenda = Agenda(agenda)
        self._transfers.agenda, self._transfers.state = self._agenda, transfers
        self._devices.clear()
        self._devices.update(devices)

    # The host's side of a call.

    def _call(self, node: Node) -> None:
        node.called_us = self._agenda.now
        node.held_by = node.stalled_by = None
        if node.stream is not None:
            stream = self._streams.get(node.stream)
            if stream is not None and stream.length >= node.queue_depth:
                stream.stalled = node
            else:
                self._dispatch(node)
        elif node.blocks:
            awaited = node.awaited
            if awaited is None or (stream := self._stream_holding(awaited)) is None:
                self._wake(node)
            elif node.kind is Wait:
                stream.draining = node
            else:
                self._await_event(node, awaited)
        elif node.advance_us:
            self._agenda.add(node.advance_us, self._return, node)
        else:
            self._return(node)

    def _dispatch(self, node: Node) -> None:
        self._agenda.add(node.dispatch_us, self._issue, node, _rank(node) if node.among_hosts else NORMAL)

    def _issue(self, node: Node) -> None:
        assert node.stream is not None
        node.issued_us = self._agenda.now
        if (stream := self._streams.get(node.stream)) is not None:
            stream.length += 1
            if stream.begun is not None and stream.begun.behind is node and _is_grouped(stream.begun, node):
                stream.begun = node
                self._transfers.arrive(node)
        else:
            stream = self._streams[node.stream] = _Stream(node.stream, node)
            self._agenda.add(0.0, self._start_stream, node.stream, URGENT)
        if node.blocks:
            stream.draining = node
        else:
            node.returned_us = node.issued_us
            self._returned.append(node)

    def _wake(self, node: Node) -> None:
        self._agenda.add(self._host.wait_us, self._return, node)

    def _return(self, node: Node) -> None:
        self.finish_us = node.returned_us = self._agenda.now
        self._returned.append(node)
        if node.stream is None:
            node.issued_us = node.ready_us = node.start_us = node.called_us
            node.end_us = node.returned_us
            self._ended.append(node)

    # Events.

    def _stream_holding(self, issued: Node) -> _Stream | None:
        """None once the command has ended."""
        assert issued.stream is not None
        stream = self._streams.get(issued.stream)
        return stream if stream is not None and stream.head.index <= issued.index else None

    def _await_event(self, node: Node, recorded: Node) -> None:
        node.held_by = recorded.index
        self._waiters[recorded] = (*self._waiters.get(recorded, ()), node)

    def _signal(self, waiters: tuple[Node, ...]) -> None:
        for node in waiters:
            if node.stream is None:
                self._wake(node)
            elif self._end_head(stream := self._streams[node.stream]):
                self._proceed(stream)

    # A stream's side.

    def _start_stream(self, number: int) -> None:
        stream = self._streams[number]
        stream.head.held_by = None
        self._proceed(stream)

    def _proceed(self, stream: _Stream) -> None:
        """Begins the head, and each next command for as long as they end at once."""
        while True:
            node = stream.head
            node.ready_us = node.start_us = self._agenda.now
            if node.meeting is not None:
                self._begin_group(stream)
                return
            if node.estimate is not None:
                stream.claims, stream.taken = claims(node.estimate, node.direction), 0
                self._claim(stream)
                return
            if node.kind is EventRecord:
                if waiters := self._waiters.pop(node, None):
                    self._agenda.add(0.0, self._signal, waiters)
            elif node.awaited is not None and self._stream_holding(node.awaited):
                self._await_event(node, node.awaited)
                return
            if not self._end_head(stream):
                return

    def _claim(self, stream: _Stream) -> None:
        """Takes the units that the head still needs and, once it has them all, runs it."""
        node = stream.head
        assert node.estimate is not None
        device = self._devices[node.device]
        for pool, amount in stream.claims[stream.taken :]:
            stream.taken += 1
            if not device.pools[pool].take(amount, stream.id):
                return
        if node.source_device is not None:
            self._transfers.copy_from_peer(node)
            return
        for other in device.bandwidth.join(stream.id, before_polling(node.estimate), self._agenda.now):
            if other != stream.id:
                self._agenda.add(0.0, self._set_timer, other, URGENT)
        self._set_timer(stream.id)

    def _grant(self, grant: tuple[int, int]) -> None:
        number, holder = grant
        stream = self._streams[number]
        stream.head.start_us, stream.head.held_by = self._agenda.now, holder
        self._claim(stream)

    def _set_timer(self, number: int) -> None:
        if number < 0:
            self._transfers.set_timer(number)
            return
        stream = self._streams[number]
        flow = self._devices[stream.head.device].bandwidth.flows[number]
        stream.timer = self._timers = self._timers + 1
        self._agenda.add(flow.left_us / flow.speed, self._finish, (number, stream.timer))

    def _finish(self, due: tuple[int, int]) -> None:
        number, timer = due
        stream = self._streams.get(number)
        if stream is None or stream.timer != timer:
            return
        for other in self._devices[stream.head.device].bandwidth.leave(number, self._agenda.now):
            self._agenda.add(0.0, self._set_timer, other, URGENT)
        now, estimate = self._agenda.now, stream.head.estimate
        if estimate is not None and estimate.tick_us:
            self._agenda.add(next_tick_us(now, estimate.tick_us) - now, self._poll, number)
        else:
            self._release(stream)

    def _poll(self, number: int) -> None:
        self._release(self._streams[number])

    def _release(self, stream: _Stream) -> None:
        """Ends the head, and gives back its units."""
        node = stream.head
        pools = self._devices[node.device].pools
        for pool, amount in stream.claims:
            for served in pools[pool].give_back(amount):
                self._agenda.add(0.0, self._grant, (served, node.index))
        if self._end_head(stream):
            self._proceed(stream)

    def _begin_group(self, stream: _Stream) -> None:
        """The head is a collective. All of its group that the host has issued begin with it."""
        node = stream.head
        self._transfers.arrive(node)
        for _ in range(stream.length - 1):
            assert node.behind is not None
            if not _is_grouped(node, node.behind):
                break
            node = node.behind
            node.held_by = stream.head.held_by
            self._transfers.arrive(node)
        stream.begun = node

    def _end_transfer(self, node: Node) -> None:
        assert node.stream is not None
        stream = self._streams[node.stream]
        if node.meeting is None:
            self._release(stream)
            return
        node.finished_us = self._agenda.now
        finished = self._transfers.state.finished
        finished.add(node)
        while (head := stream.head) in finished:
            finished.remove(head)
            if head is not stream.begun:
                self._leave(stream, node)
                continue
            stream.begun = None
            if self._end_head(stream, node):
                self._proceed(stream)
            return

    def _end_head(self, stream: _Stream, cause: Node | None = None) -> bool:
        """Whether the stream has another command. In a group, the end of an earlier one may be the `cause`."""
        cause = cause or stream.head
        self._leave(stream, cause)
        if stream.length:
            stream.head.held_by = cause.index
            return True
        del self._streams[stream.id]
        if (draining := stream.draining) is not None:
            if draining.kind is Wait:
                draining.held_by = cause.index
            self._agenda.add(0.0, self._wake, draining)
        return False

    def _leave(self, stream: _Stream, cause: Node) -> None:
        node = stream.head
        self.finish_us = node.end_us = self._agenda.now
        self._ended.append(node)
        if (stalled := stream.stalled) is not None and stream.length <= stalled.queue_depth:
            stalled.stalled_by, stream.stalled = cause.index, None
            self._agenda.add(0.0, self._dispatch, stalled)
        stream.length -= 1
        if stream.length:
            assert node.behind is not None
            stream.head = node.behind


def _is_grouped(ahead: Node, node: Node) -> bool:
    return node.group is not None and node.group == ahead.group


def _rank(node: Node) -> EventPriority:
    """Orders the commands that hosts issue at one moment, by nothing that depends on which thread really ran first."""
    assert node.stream is not None
    cycles = node.estimate.cycles if node.estimate else 0
    return EventPriority(NORMAL + 1 + (cycles << 64) + node.stream)
