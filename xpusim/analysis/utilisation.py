"""How busy each device was, and why it was not."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from xpusim.analysis.report import DeviceUse, HostWait, Idle
from xpusim.schema.profile import Profile
from xpusim.schema.records import Copy, EventWait, Launch
from xpusim.timing.timeline import Activity

_Interval = tuple[float, float]
# Sums of many intervals differ from the elapsed time by rounding.
_NEGLIGIBLE_SHARE = 1e-9


class _Union:
    """The time that at least one of some intervals covers. Each array has a start and an end in each row."""

    def __init__(self, *intervals: np.ndarray) -> None:
        bounds = np.vstack([(0.0, 0.0), *intervals])
        self._starts, ends = bounds[np.argsort(bounds[:, 0])].T
        self._reach = np.maximum.accumulate(ends)
        new_time = self._reach - np.maximum(self._starts, np.concatenate([[0.0], self._reach[:-1]]))
        self._covered_by_reach = np.cumsum(new_time)
        self.total_us = float(self._covered_by_reach[-1])

    def before(self, times_us: np.ndarray) -> np.ndarray:
        """How much of it lies before each time."""
        latest = np.searchsorted(self._starts, times_us, side="right") - 1
        return self._covered_by_reach[latest] - np.maximum(self._reach[latest] - times_us, 0.0)


def device_uses(
    activities: Sequence[Activity], waits: list[HostWait], profile: Profile, elapsed_us: float
) -> list[DeviceUse]:
    commands = defaultdict(list)
    device_of_stream = {}
    event_waits = []
    for activity in activities:
        record = activity.record
        if isinstance(record, (Launch, Copy)):
            commands[record.device].append(activity)
            device_of_stream[record.stream] = record.device
        elif isinstance(record, EventWait) and record.stream is not None:
            event_waits.append((record.stream, (activity.start_us, activity.end_us)))
    uses = []
    for device in sorted(commands):
        held = [interval for stream, interval in event_waits if device_of_stream.get(stream) == device]
        hosts = {command.record.host for command in commands[device]}
        own_waits = [wait for wait in waits if wait.host in hosts]
        uses.append(_device_use(device, commands[device], held, own_waits, profile, elapsed_us))
    return uses


def _device_use(
    device: int,
    commands: list[Activity],
    event_waits: list[_Interval],
    waits: list[HostWait],
    profile: Profile,
    elapsed_us: float,
) -> DeviceUse:
    kernel_bounds: list[float] = []
    copy_bounds: list[float] = []
    matrix_us = clusters_us = main_traffic = l3_traffic = 0.0
    for command in commands:
        estimate, time_us = command.estimate, command.end_us - command.start_us
        assert estimate is not None
        (kernel_bounds if type(command.record) is Launch else copy_bounds).extend((command.start_us, command.end_us))
        matrix_us += estimate.matrix_units * time_us
        clusters_us += estimate.clusters * time_us
        main_traffic += estimate.main_traffic
        l3_traffic += estimate.l3_traffic
    kernels, copies, held = (np.reshape(bounds, (-1, 2)) for bounds in (kernel_bounds, copy_bounds, event_waits))
    compute_us, copy_us, busy_us = _Union(kernels).total_us, _Union(copies).total_us, _Union(kernels, copies).total_us
    used_us = {
        "busy": busy_us,
        "matrix units": matrix_us / profile.matrix.units,
        "clusters": clusters_us / profile.clusters.count,
        "main bandwidth": main_traffic / (profile.memory.bandwidth_gbs * 1e3),
        "L3 bandwidth": l3_traffic / (profile.l3.bandwidth_gbs * 1e3),
    }

    # Each moment with no kernel goes to the first cause that holds: a copy, an event, a host wait, dispatch.
    explained = _Union(kernels, copies, held)
    idle = [Idle("copy", "", busy_us - compute_us), Idle("event", "", explained.total_us - busy_us)]
    idle += _idle_in_waits(waits, explained)
    idle.append(Idle("dispatch", "", elapsed_us - compute_us - sum(part.time_us for part in idle)))
    idle.sort(key=lambda part: -part.time_us)
    return DeviceUse(
        device=device,
        compute_us=compute_us,
        copy_us=copy_us,
        overlap_us=max(compute_us + copy_us - busy_us, 0.0),
        utilisation={name: min(time_us / elapsed_us, 1.0) if elapsed_us else 0.0 for name, time_us in used_us.items()},
        idle=[part for part in idle if part.time_us > _NEGLIGIBLE_SHARE * elapsed_us],
    )


def _idle_in_waits(waits: list[HostWait], explained: _Union) -> list[Idle]:
    """Where several hosts wait at once, the time goes to the wait that began first."""
    waits = sorted(waits, key=lambda wait: wait.start_us)
    ends = np.maximum.accumulate(np.array([wait.end_us for wait in waits]))
    starts = np.maximum([wait.start_us for wait in waits], np.concatenate([[0.0], ends])[:-1])
    by_site: defaultdict[str, float] = defaultdict(float)
    for wait, time_us in zip(waits, (ends - starts - explained.before(ends) + explained.before(starts)).tolist()):
        by_site[wait.site] += time_us
    return [Idle("host wait", site, time_us) for site, time_us in by_site.items()]
