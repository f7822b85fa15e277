"""Links each record to the earlier ones that it must follow. The links come from the records alone, not from times."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import msgspec

from xpusim.schema.profile import Host
from xpusim.schema.records import (
    Advance,
    Allocate,
    Collective,
    Copy,
    CostedRecord,
    Direction,
    EventRecord,
    EventWait,
    Free,
    Join,
    Launch,
    Meeting,
    Record,
    SpanBegin,
    SpanEnd,
    Wait,
)
from xpusim.timing.cost import Estimate
from xpusim.timing.writers import Writers

BOOKKEEPING = frozenset((Allocate, Free, SpanBegin, SpanEnd))
"""The kinds of record that take no time and order nothing, unless one is the first of its host."""
BuffersOf = Callable[[int], Sequence[int]]
"""From a command's index to its operands' buffers, for records in which those numbers are blank."""


class Node(msgspec.Struct, eq=False):
    """What the timeline needs of one record, and its times so far as they are known. `Activity` describes those."""

    index: int
    kind: type[Record]
    host: int
    after: "tuple[Node, ...]"
    """The calls that return before this one is made. The first is the one that the host's clock comes from."""
    followers: "list[Node]"
    """The nodes that have this one in `after`."""
    estimate: Estimate | None = None
    stream: int | None = None
    """The stream that runs it, or None if it involves only the host."""
    dispatch_us: float = 0.0
    """The host's time to put it in that stream."""
    queue_depth: int = 0
    """The host waits until the stream holds fewer commands than this."""
    device: int = 0
    direction: Direction | None = None
    source_device: int | None = None
    meeting: Meeting | None = None
    receives: bool = False
    parts: int = 1
    """How many parts its collective waits for."""
    group: tuple[int, int] | None = None
    """Its host and its group there. Neighbours in a stream that have the same run together."""
    blocks: bool = False
    """Whether the host waits in it."""
    advance_us: float = 0.0
    among_hosts: bool = False
    """Whether the run had several hosts by then."""
    ahead: "Node | None" = None
    """With `behind`, its neighbours in its stream."""
    behind: "Node | None" = None
    makes_room: "Node | None" = None
    """The command that has to end before its stream can take it."""
    awaited: "Node | None" = None
    """The event record, or a stream's last command, that it waits for."""
    turn: int | None = None
    """How many calls the engine had let return before this one, or None if it has not got that far."""

    called_us: float = 0.0
    issued_us: float = 0.0
    ready_us: float = 0.0
    start_us: float = 0.0
    end_us: float = 0.0
    returned_us: float = 0.0
    held_by: int | None = None
    stalled_by: int | None = None
    last_part: int | None = None
    finished_us: float = 0.0
    """When its collective ended. It leaves its stream at `end_us`, once those ahead in its group have ended too."""


def dispatch_times_us(host: Host) -> tuple[float, float]:
    """The host's time to put one command in a stream: a program's own, and a front end's."""
    return host.dispatch_us, host.dispatch_us + host.framework_us


def is_in_step(host: Host, record: Record) -> bool:
    """Whether the host waits for an empty stream before it begins on this call."""
    return host.onnx_in_step and type(record) is Launch and record.frontend == "onnx"


class Graph:
    def __init__(self, host: Host, buffers_of: BuffersOf | None = None) -> None:
        self.latest = {0: Node(-1, Join, 0, (), [])}
        """Each host's last call. Host 0 begins with a stand-in that returns at time 0."""
        self._host = host
        self._buffers_of = buffers_of
        self._lean_us, self._framework_us = dispatch_times_us(host)
        self._queues: defaultdict[int, deque[Node]] = defaultdict(lambda: deque(maxlen=host.queue_depth))
        self._recorded: dict[int, Node] = {}
        self._event_of: dict[Node, int] = {}
        # A second host starts after all the calls so far, so these three stay empty until there is one.
        self._last_on_stream: dict[int, Node] = {}
        self._last_on_event: dict[int, Node] = {}
        self._writers: defaultdict[int, Writers[Node]] = defaultdict(Writers)

    @property
    def has_one_host(self) -> bool:
        return len(self.latest) == 1

    def clock_of(self, host: int) -> Node:
        """The call at whose return the host's clock stands. A host that has made none is at host 0's time."""
        return self.latest.get(host) or self.latest[0]

    def add(self, index: int, record: Record, estimate: Estimate | None) -> Node:
        latest, host = self.latest, record.host
        node = Node(index, type(record), host, (latest.get(host) or latest[0],), [], estimate)
        latest[host] = node
        if type(record) is Launch:
            node.device = record.device
            self._enqueue(node, record.stream, record.frontend, is_in_step(self._host, record))
        elif type(record) not in BOOKKEEPING:
            self._describe(node, record)
        if len(latest) > 1:
            self._follow_other_hosts(node, record)
        for earlier in node.after:
            earlier.followers.append(node)
        return node

    def forget(self, node: Node) -> None:
        """Lets go of a node that has ended before any call still to come, so that memory stays flat."""
        node.after = ()
        node.ahead = node.makes_room = node.awaited = None
        if node.stream is not None and node.behind is None:
            del self._queues[node.stream]
        if node.kind is EventRecord and self._recorded.get(event := self._event_of.pop(node)) is node:
            del self._recorded[event]

    def _describe(self, node: Node, record: Record) -> None:
        if type(record) is Copy:
            node.device, node.direction, node.blocks = record.device, record.direction, record.blocking
            node.source_device = record.source_device if record.direction == "peer" else None
            self._enqueue(node, record.stream, record.frontend)
        elif type(record) is Collective:
            node.device, node.meeting, node.parts = record.device, record.meeting, record.parts_here
            node.receives = record.kind == "recv"
            node.group = (record.host, record.group) if record.group else None
            self._enqueue(node, record.stream, record.frontend)
        elif type(record) is Wait:
            queue = self._queues.get(record.stream)
            node.blocks, node.awaited = True, queue[-1] if queue else None
        elif type(record) is EventRecord:
            self._recorded[record.event], self._event_of[node] = node, record.event
            self._enqueue(node, record.stream)
        elif type(record) is EventWait:
            node.awaited = self._recorded.get(record.event)
            if record.stream is None:
                node.blocks = True
            else:
                self._enqueue(node, record.stream)
        elif type(record) is Advance:
            node.advance_us = record.time_us

    def _enqueue(self, node: Node, stream: int, frontend: str = "", in_step: bool = False) -> None:
        node.stream = stream
        node.dispatch_us = self._framework_us if frontend else self._lean_us
        node.queue_depth = depth = 1 if in_step else self._host.queue_depth
        if queue := self._queues[stream]:
            node.ahead = ahead = queue[-1]
            ahead.behind = node
            if len(queue) >= depth:
                node.makes_room = queue[-depth]
        queue.append(node)

    def _follow_other_hosts(self, node: Node, record: Record) -> None:
        node.among_hosts = True
        earlier: list[Node | None] = []
        if type(record) is Join:
            earlier.append(self.latest.get(record.other))
        if (stream := getattr(record, "stream", None)) is not None:
            earlier.append(self._last_on_stream.get(stream))
            self._last_on_stream[stream] = node
        if type(record) is EventRecord or type(record) is EventWait:
            earlier.append(self._last_on_event.get(record.event))
            self._last_on_event[record.event] = node
        elif isinstance(record, CostedRecord):
            buffers = self._buffers_of(node.index) if self._buffers_of else [each.buffer for each in record.operands]
            for operand, buffer in zip(record.operands, buffers):
                if operand.bytes:
                    writers, stop = self._writers[buffer], operand.stop
                    earlier += writers.of(operand.offset, stop)
                    if operand.mode != "read":
                        writers.put(operand.offset, stop, node)
        if others := [each for each in earlier if each is not None and each.host != node.host]:
            node.after = tuple(dict.fromkeys([*node.after, *others]))
