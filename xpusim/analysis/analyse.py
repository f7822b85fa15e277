"""Replays a trace and works out where its time goes. docs/trace-analysis.md defines each figure."""

from collections.abc import Sequence

from xpusim.analysis.calls import host_waits, timed_commands
from xpusim.analysis.cluster_kernels import cluster_kernels
from xpusim.analysis.communication import delays, missing_ranks, parts_of, troubles
from xpusim.analysis.critical_path import FRAMEWORK, critical_path
from xpusim.analysis.focus import Focus
from xpusim.analysis.hints.changes import Run
from xpusim.analysis.hints.search import find_hints
from xpusim.analysis.hosts import host_uses
from xpusim.analysis.layers import LayerMap, layer_tree
from xpusim.analysis.memory import memory_uses
from xpusim.analysis.memory_groups import with_peak_groups
from xpusim.analysis.merging import merge, recorded_profile
from xpusim.analysis.operators import OperatorTotals
from xpusim.analysis.outcome import outcome_of, outcome_warnings
from xpusim.analysis.portability import obstacles
from xpusim.analysis.replaying import replay_table, without_bookkeeping
from xpusim.analysis.report import Report
from xpusim.analysis.spans import span_passes, span_totals
from xpusim.analysis.trust import TrustTotals
from xpusim.analysis.utilisation import device_uses
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.records import Collective, CostedRecord
from xpusim.schema.text import encodable, printable
from xpusim.timing.timeline import Activity, finish_us
from xpusim.trace.file import Trace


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
    activities = replay_table(records, profile, warnings.append)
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
        timed = list(without_bookkeeping(activities))
    else:
        replayed = timed = list(without_bookkeeping(activities))
        spans = [each.span for each in passes]
    totals, trust = OperatorTotals(profile), TrustTotals(profile.checked)
    for activity in timed:
        if activity.estimate is not None and isinstance(activity.record, CostedRecord):
            totals.add(activity.record, activity.estimate)
            trust.add(activity.record, activity.estimate)
    path, on_path = critical_path(by_index, profile.host, focus)
    waits = list(host_waits(timed, profile.host))
    layers = LayerMap([each.span for each in passes])
    memory = with_peak_groups(memory, records, layers)
    framework_us = sum(part.time_us for part in path if part.on_host and part.name == FRAMEWORK)
    run = Run(profile, device_count, records, timed, replayed, focus, on_path, elapsed_us, framework_us)
    # These two need much room for a while, so they come before the commands take theirs.
    devices = device_uses(timed, waits, profile, covered_us, paths)
    found_hints = find_hints(run) if hints else []
    commands = list(timed_commands(timed, on_path))
    return Report(
        trace=encodable(str(traces[0].path)),
        traces=[encodable(str(each.path)) for each in traces],
        profile=profile,
        recorded_on=recorded.name,
        caveat=f"All times are estimates from the profile {profile.name}, not measurements.",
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
