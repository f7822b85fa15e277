"""Replays records on a profile in simulated time.

With one host only unfinished work is held, and a full stream stalls the host, so memory does not grow with the length
of the run. Several hosts' records come in no order of time, so they are all read first.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from xpusim.schema.profile import Profile
from xpusim.schema.records import CostedRecord, EventRecord, EventWait, Record
from xpusim.timing.cost import Estimate
from xpusim.timing.engine import Engine
from xpusim.timing.estimator import Estimator
from xpusim.timing.graph import BuffersOf, Graph, Node

Step = tuple[int, Record, Estimate | None]
"""A record's place in the trace, the record and, for a launch, a copy or a collective, its estimate."""
_STEPS_IN_A_BATCH = 128
_IN_A_STREAM = CostedRecord | EventRecord | EventWait


class Activity(msgspec.Struct, frozen=True, gc=False):
    """When one record happened. One that involves only the host is issued, ready and started when it is called."""

    index: int
    """The record's place in the trace, from 0."""
    record: Record
    """In a report's replay its buffer numbers may be blank. The `RecordTable` has them."""
    called_us: float
    issued_us: float
    """When the host had put it in its stream."""
    ready_us: float
    """When all that was ahead of it in its stream had finished."""
    start_us: float
    """When it had the units that it needs, or when the last rank had reached its collective."""
    end_us: float
    returned_us: float
    """When the host went on."""
    held_by: int | None = None
    """The last record that it had to wait for: ahead in its stream, holding its units, or awaited."""
    stalled_by: int | None = None
    """If its stream was full, the record whose end made room."""
    estimate: Estimate | None = None
    """For a launch, a copy or a collective, with the device to itself."""
    follows: int | None = None
    """The record at whose return it was called: the host's own last one, or another host's that came later."""
    last_part: int | None = None
    """For a collective, the part that was ready last, which may be this one."""
    dispatch_us: float = 0.0
    """The host's time to put it in its stream, a framework's included."""


def replay(records: Iterable[Record], profile: Profile) -> Iterator[Activity]:
    """One activity for each record, in the order in which they end."""
    return replay_steps(estimated(enumerate(records), Estimator(profile)), profile)


def estimated(numbered: Iterable[tuple[int, Record]], estimator: Estimator) -> Iterator[Step]:
    for index, record in numbered:
        yield index, record, estimator.estimate(record) if isinstance(record, CostedRecord) else None


def replay_steps(steps: Iterable[Step], profile: Profile, buffers_of: BuffersOf | None = None) -> Iterator[Activity]:
    """`replay` for records whose estimates are known. Bookkeeping may be left out, but for a host's first record."""
    graph = Graph(profile.host, buffers_of)
    engine = Engine(graph, profile)
    unfinished: dict[Node, Record] = {}
    rest = iter(steps)
    while batch := list(islice(rest, _STEPS_IN_A_BATCH)):
        for index, record, estimate in batch:
            unfinished[graph.add(index, record, estimate)] = record
        if graph.has_one_host:
            for node in engine.commit():
                yield _activity(node, unfinished.pop(node))
                graph.forget(node)
    for node in engine.run(is_final=True):
        yield _activity(node, unfinished.pop(node))


def _activity(node: Node, record: Record) -> Activity:
    follows = node.after[0] if len(node.after) == 1 else max(node.after, key=lambda earlier: earlier.returned_us)
    return Activity(
        node.index,
        record,
        node.called_us,
        node.issued_us,
        node.ready_us,
        node.start_us,
        node.end_us if node.meeting is None else node.finished_us,
        node.returned_us,
        node.held_by,
        node.stalled_by,
        node.estimate,
        follows.index if follows.index >= 0 else None,
        node.last_part,
        node.dispatch_us,
    )


def finish_us(activities: Iterable[Activity]) -> float:
    """The time at which every host and every stream has finished."""
    ends = (each.end_us if each.end_us > each.returned_us else each.returned_us for each in activities)
    return max(ends, default=0.0)


def stream_of(record: Record) -> int | None:
    """The stream that runs it, or None if it involves only the host."""
    return record.stream if isinstance(record, _IN_A_STREAM) else None
