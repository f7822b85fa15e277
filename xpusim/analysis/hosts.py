"""Where each host thread's time goes."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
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
    return HostUse(
        host=host,
        commands=len([call for call in calls if call.estimate is not None]),
        start_us=calls[0].called_us,
        end_us=calls[-1].returned_us,
        dispatch_us=fsum([call.dispatch_us for call in calls]),
        waiting_us=waiting_us,
        sleeping_us=sum([call.record.time_us for call in calls if type(call.record) is Advance], 0.0),
        following_us=sum([call.called_us - before.returned_us for before, call in pairwise(calls)], 0.0),
    )
