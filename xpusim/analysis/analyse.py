"""Replays a trace and works out where its time goes. docs/trace-analysis.md defines each figure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, count
from operator import attrgetter
from sys import intern

from msgspec.structs import replace

from xpusim.analysis.cluster_kernels import cluster_kernels
from xpusim.analysis.communication import delays, missing_ranks, parts_of, troubles
from xpusim.analysis.critical_path import FRAMEWORK, critical_path, is_host_wait
from xpusim.analysis.focus import Focus
from xpusim.analysis.hints.changes import Run
from xpusim.analysis.hints.search import find_hints
from xpusim.analysis.hosts import host_uses
from xpusim.analysis.layers import LayerMap, layer_tree
from xpusim.analysis.memory import memory_uses
from xpusim.analysis.memory_groups import with_peak_groups
from xpusim.analysis.merging import merge, recorded_profile
from xpusim.analysis.operators import OperatorTotals, multiply_adds, operator_name
from xpusim.analysis.outcome import outcome_of, outcome_warnings
from xpusim.analysis.portability import obstacles
from xpusim.analysis.report import HostWait, Part, Report, TimedCommand
from xpusim.analysis.spans import span_passes, span_totals
from xpusim.analysis.table import RecordTable
from xpusim.analysis.trust import TrustTotals
from xpusim.analysis.utilisation import device_uses
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Host, Profile
from xpusim.schema.records import (
    Allocate,
    Collective,
    Copy,
    CostedRecord,
    EventRecord,
    EventWait,
    Free,
    Launch,
    Wait,
)
from xpusim.schema.text import encodable, printable
from xpusim.timing.estimator import Estimator
from xpusim.timing.graph import BOOKKEEPING, is_in_step
from xpusim.timing.serial import is_serial, serial_replay
from xpusim.timing.timeline import Activity, Step, finish_us, replay_steps
from xpusim.trace.file import Trace

_MOST_REMEMBERED = 65536
_EVENT_CALLS = {EventRecord: "xpu_event_record", EventWait: "xpu_stream_wait_event"}


def analyse(
    trace: Trace | Sequence[Trace], profile: Profile | None = None, *, hints: bool = True, span: str | None = None
) -> Report:
    """On `profile`, or else the recorded one. Several traces are taken as one run. Each hint costs one more replay.

    With `span`, it is of the work issued inside the passes of that span alone.
    """
    traces = [trace] if isinstance(trace, Trace) else trace
    profile = profile or recorded_profile(traces)
    recorded = next((each.header.profile for each in traces if each.header.profile != profile), profile)
    warnings: list[str] = []
    records, device_count, paths, first_hosts, notes = merge(traces, warnings.append)
    activities = _replayed(records, profile, warnings.append)
    by_index: list[Activity | None] = [None] * len(records.forms)
    for activity in activities:
        by_index[activity.index] = activity
    elapsed_us = covered_us = finish_us(activities)
    try:
        passes = span_passes(activities, elapsed_us, first_hosts)
    except ValueError as error:
        raise InvalidArgument(printable(f"cannot analyse {traces[0].path}: {error}")) from None
    focus = None if span is None else Focus(span, passes, activities, first_hosts)
    parts = parts_of(activities) if records.has(Collective) else {}
    warnings += map(printable, troubles(parts))
    memory = memory_uses(records, by_index, profile)
    if profile != recorded:
        warnings += map(printable, obstacles(records, memory, recorded, profile))
    if focus:
        warnings += focus.warnings()
        replayed, activities = activities, focus.activities(activities)
        elapsed_us, covered_us, spans = focus.elapsed_us, focus.covered_us, focus.spans
        memory = memory_uses(records, by_index, profile, focus)
        timed = list(_timed(activities))
    else:
        replayed = timed = list(_timed(activities))
        spans = [each.span for each in passes]
    totals, trust = OperatorTotals(profile), TrustTotals(profile.checked)
    for activity in timed:
        if activity.estimate is not None and isinstance(activity.record, CostedRecord):
            totals.add(activity.record, activity.estimate)
            trust.add(activity.record, activity.estimate)
    path, on_path = critical_path(by_index, profile.host, focus)
    waits = list(_host_waits(timed, profile.host))
    layers = LayerMap([each.span for each in passes])
    memory = with_peak_groups(memory, records, layers)
    framework_us = sum(part.time_us for part in path if part.on_host and part.name == FRAMEWORK)
    run = Run(profile, device_count, records, timed, replayed, focus, on_path, elapsed_us, framework_us)
    # These two need much room for a while, so they come before the commands take theirs.
    devices = device_uses(timed, waits, profile, covered_us, paths)
    found_hints = find_hints(run) if hints else []
    commands = list(_commands(timed, on_path))
    return Report(
        trace=encodable(str(traces[0].path)),
        traces=[encodable(str(each.path)) for each in traces],
        profile=profile,
        recorded_on=recorded.name,
        caveat=caveat(profile),
        trust=trust.trust(),
        device_count=device_count,
        elapsed_us=elapsed_us,
        commands=commands,
        host_waits=waits,
        span_instances=focus.span_instances() if focus else spans,
        operators=totals.operators(),
        cluster_kernels=cluster_kernels(commands, profile),
        spans=span_totals(spans),
        devices=devices,
        delays=delays(parts, focus.inside if focus else parts),
        hosts=host_uses(activities, waits),
        critical_path=path,
        memory=memory,
        hints=found_hints,
        warnings=warnings,
        layers=layer_tree(LayerMap(spans) if focus else layers, commands),
        outcome=outcome_of(traces, notes),
        outcome_warnings=list(outcome_warnings(traces, notes)),
        only_span=span,
        missing_ranks=missing_ranks(parts),
    )


def caveat(profile: Profile) -> str:
    return f"All times are estimates from the profile {profile.name}, not measurements."


def _replayed(records: RecordTable, profile: Profile, warn: Callable[[str], object]) -> list[Activity]:
    """In program order."""
    estimator = Estimator(profile, warn)
    estimates = records.each(lambda form: estimator.estimate(form) if isinstance(form, CostedRecord) else None)
    needed = _needed_in_a_replay(records)

    def steps() -> Iterator[Step]:
        return compress(zip(count(), records.forms, estimates), needed)

    serial = serial_replay(steps(), profile.host) if is_serial(records.distinct) else None
    return serial or sorted(replay_steps(steps(), profile, records.buffers_of), key=attrgetter("index"))


def _needed_in_a_replay(records: RecordTable) -> bytearray:
    """Allocations and frees take no time and are most of a long trace. One stays only if it starts a host."""
    needed = bytearray(records.column(lambda form: type(form) is not Allocate and type(form) is not Free, bool).data)
    unstarted = {form.host for form in records.distinct} - {0}
    for index, form in enumerate(records.forms if unstarted else ()):
        if form.host in unstarted:
            unstarted.remove(form.host)
            needed[index] = True
    return needed


def _timed(activities: list[Activity]) -> Iterator[Activity]:
    """Those that a replay needs to give the same times."""
    started = {0}
    for activity in activities:
        if type(activity.record) not in BOOKKEEPING or activity.record.host not in started:
            started.add(activity.record.host)
            yield activity


def _commands(activities: Iterable[Activity], on_path: set[int]) -> Iterator[TimedCommand]:
    by_form: dict[int, TimedCommand] = {}
    for activity in activities:
        if activity.estimate is None:
            continue
        if type(activity.record) is Collective:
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


def _host_waits(activities: Iterable[Activity], costs: Host) -> Iterator[HostWait]:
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
