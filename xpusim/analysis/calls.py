"""A report's rows for single calls: its commands, and the waits of its hosts."""

from collections.abc import Iterable, Iterator
from sys import intern

from msgspec.structs import replace

from xpusim.analysis.critical_path import is_host_wait
from xpusim.analysis.operators import multiply_adds, operator_name
from xpusim.analysis.report import HostWait, Part, TimedCommand
from xpusim.schema.profile import Host
from xpusim.schema.records import Collective, Copy, CostedRecord, EventRecord, EventWait, Launch, Wait
from xpusim.timing.graph import is_in_step
from xpusim.timing.timeline import Activity

_MOST_REMEMBERED = 65536
_EVENT_CALLS = {EventRecord: "xpu_event_record", EventWait: "xpu_stream_wait_event"}


def timed_commands(activities: Iterable[Activity], on_path: set[int]) -> Iterator[TimedCommand]:
    """Commands of one form differ only in their times, so each is a copy of the first, which is quick and small."""
    by_form: dict[int, TimedCommand] = {}
    for activity in activities:
        if activity.estimate is None:
            continue
        if type(activity.record) is Collective:  # Its `Part` holds a time too.
            yield _command(activity, activity.index in on_path)
        elif (like := by_form.get(id(activity.record))) is None:
            if len(by_form) >= _MOST_REMEMBERED:
                by_form.clear()
            yield by_form.setdefault(id(activity.record), _command(activity, activity.index in on_path))
        else:
            yield replace(
                like,
                index=activity.index,
                issued_us=activity.issued_us,
                start_us=activity.start_us,
                end_us=activity.end_us,
                critical=activity.index in on_path,
                dispatch_us=activity.dispatch_us,
            )


def _command(activity: Activity, is_critical: bool) -> TimedCommand:
    record, estimate = activity.record, activity.estimate
    assert estimate is not None and isinstance(record, CostedRecord)
    work, part = record.work if isinstance(record, Launch) else None, None
    if isinstance(record, Collective):
        place = record.communicator, record.rank, record.ranks, record.sequence, record.peer
        part = Part(record.kind, *place, estimate.algorithm, activity.ready_us)
    return TimedCommand(
        index=activity.index,
        name=record.name,
        operator=intern(operator_name(record)),
        device=record.device,
        stream=record.stream,
        site=record.site,
        issued_us=activity.issued_us,
        start_us=activity.start_us,
        end_us=activity.end_us,
        time_us=estimate.time_us,
        cycles=estimate.cycles,
        bytes=estimate.bytes,
        bound=estimate.bound,
        terms=estimate.terms,
        macs=multiply_adds(work) if work else 0,
        vector_ops=work.vector_ops if work else 0,
        work=work,
        direction=record.direction if isinstance(record, Copy) else None,
        critical=is_critical,
        host=record.host,
        collective=part,
        dispatch_us=activity.dispatch_us,
    )


def host_waits(activities: Iterable[Activity], costs: Host) -> Iterator[HostWait]:
    for activity in activities:
        index, record = activity.index, activity.record
        if type(record) is Launch and activity.stalled_by is None:
            continue
        if not isinstance(record, (Launch, Copy, Collective, Wait, EventRecord, EventWait)):
            continue
        site, stream, host = record.site, record.stream, record.host
        if is_host_wait(record):
            name = record.name if isinstance(record, Wait) else "xpu_event_wait"
            yield HostWait(index, name, site, stream, activity.called_us, activity.end_us, host)
        elif activity.stalled_by is not None:
            name = _EVENT_CALLS[type(record)] if isinstance(record, (EventRecord, EventWait)) else record.name
            room_us = activity.issued_us - activity.dispatch_us
            reason = "the runtime waits for the launch before" if is_in_step(costs, record) else "stream full"
            yield HostWait(index, f"{name} ({reason})", site, stream, activity.called_us, room_us, host)
        if type(record) is Copy and record.blocking:
            yield HostWait(index, record.name, site, stream, activity.issued_us, activity.returned_us, host)
