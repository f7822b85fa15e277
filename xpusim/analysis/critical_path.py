"""The chain of calls, each held up by the one before, that decides when a run ends."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from xpusim.analysis.focus import Focus
from xpusim.analysis.operators import operator_name
from xpusim.analysis.report import PathPart
from xpusim.schema.profile import Host
from xpusim.schema.records import Advance, Copy, CostedRecord, EventWait, Record, Wait
from xpusim.timing.timeline import Activity, stream_of

DISPATCH = "host dispatch"
FRAMEWORK = "host in the framework"
_WAKING = "host returning from waits"
_SLEEPING = "host sleeping or reading clocks"
_MISSING = "waiting for a rank that cannot come"
_OUTSIDE = "work from outside the span"
_ROUNDING = 1e-12

_Step = tuple[str, float, int | None]
"""Its name, its time and, unless it is the host's, its index."""
_Place = tuple[int, bool]
"""A record, and whether it is where the call returns to the host, or else where its stream is done with it."""


def is_host_wait(record: Record) -> bool:
    return type(record) is Wait or (type(record) is EventWait and record.stream is None)


def critical_path(
    activities: Sequence[Activity | None], host: Host, focus: Focus | None
) -> tuple[list[PathPart], set[int]]:
    """Its parts, longest first, and the indexes of the launches, copies and collectives on it.

    `activities` go by index, and may be None for a record that takes no time.
    """
    times: defaultdict[tuple[str, bool], list[float]] = defaultdict(list)
    on_path = set()
    for name, time_us, index in _span_steps(activities, host, focus) if focus else _run_steps(activities, host):
        times[name, index is None].append(time_us)
        if index is not None:
            on_path.add(index)
    parts = [PathPart(name, on_host, len(steps), sum(steps)) for (name, on_host), steps in times.items()]
    return sorted(parts, key=lambda part: (-part.time_us, part.name)), on_path


def _run_steps(activities: Sequence[Activity | None], host: Host) -> Iterable[_Step]:
    if not (timed := [activity for activity in activities if activity is not None]):
        return ()
    last = max(timed, key=attrgetter("end_us"))
    last_return = max(reversed(timed), key=attrgetter("returned_us"))
    on_host = last_return.returned_us >= last.end_us
    return _steps(activities, host, last_return.index if on_host else last.index, on_host)


def _span_steps(activities: Sequence[Activity | None], host: Host, focus: Focus) -> Iterator[_Step]:
    """Each stretch of the span's time has a chain of its own, which is cut off where the stretch begins."""
    places: dict[float, _Place] = {}
    # Of several that end at one time, the span's own is taken.
    for activity in sorted(filter(None, activities), key=lambda activity: activity.index in focus.inside):
        places[activity.end_us] = activity.index, False
        places[activity.returned_us] = activity.index, True
    for start_us, end_us in focus.stretches:
        left_us = end_us - start_us
        for name, time_us, index in _steps(activities, host, *places[end_us]):
            yield name if index is None or index in focus.inside else _OUTSIDE, min(time_us, left_us), index
            if (left_us := left_us - time_us) <= _ROUNDING * end_us:
                break


def _steps(activities: Sequence[Activity | None], host: Host, index: int | None, on_host: bool) -> Iterator[_Step]:
    """From a `_Place` back to the start of the run."""
    while index is not None:
        activity = activities[index]
        assert activity is not None
        record, held_by = activity.record, None
        if on_host and type(record) is Copy and record.blocking:
            yield _WAKING, host.wait_us, None
            on_host = False
        if not on_host:
            if isinstance(record, CostedRecord):
                yield operator_name(record), activity.end_us - activity.start_us, index
            if activity.last_part is not None:
                # A collective was held up by whatever held up the rank that came last.
                activity = activities[activity.last_part]
                assert activity is not None
                if activity.start_us > activity.ready_us:
                    yield _MISSING, activity.start_us - activity.ready_us, activity.index
            held_by = activity.held_by
            if held_by is not None and activity.estimate is not None:
                index = held_by
                continue
        if held_by is None and stream_of(record) is not None:
            yield DISPATCH, host.dispatch_us, None
            if activity.dispatch_us > host.dispatch_us:
                yield FRAMEWORK, host.framework_us, None
            held_by = activity.stalled_by
        elif is_host_wait(record):
            yield _WAKING, host.wait_us, None
            held_by = activity.held_by
        elif type(record) is Advance and record.time_us:
            yield _SLEEPING, record.time_us, None
        on_host = held_by is None
        index = activity.follows if held_by is None else held_by
