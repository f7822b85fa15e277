"""Where each host thread's time goes."""

from collections import defaultdict
from collections.abc import Iterable
from math import fsum

from xpusim.analysis.report import HostUse, HostWait
from xpusim.schema.records import Advance
from xpusim.timing.timeline import Activity


def host_uses(activities: Iterable[Activity], waits: Iterable[HostWait]) -> list[HostUse]:
    """`activities` are in program order."""
    calls = defaultdict(list)
    for activity in activities:
        calls[activity.record.host].append(activity)
    waiting_us: defaultdict[int, float] = defaultdict(float)
    for wait in waits:
        waiting_us[wait.host] += wait.end_us - wait.start_us
    return [_host_use(host, calls[host], waiting_us[host]) for host in sorted(calls)]


def _host_use(host: int, calls: list[Activity], waiting_us: float) -> HostUse:
    dispatches_us = []
    commands, sleeping_us, following_us = 0, 0.0, 0.0
    start_us = end_us = calls[0].called_us
    for call in calls:
        dispatches_us.append(call.dispatch_us)
        following_us += call.called_us - end_us
        end_us = call.returned_us
        if call.estimate is not None:
            commands += 1
        elif type(call.record) is Advance:
            sleeping_us += call.record.time_us
    return HostUse(
        host=host,
        commands=commands,
        start_us=start_us,
        end_us=end_us,
        dispatch_us=fsum(dispatches_us),
        waiting_us=waiting_us,
        sleeping_us=sleeping_us,
        following_us=following_us,
    )
