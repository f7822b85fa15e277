"""How busy each device was, and why it was not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from xpusim.analysis.communication import world_ranks
from xpusim.analysis.report import Communication, DeviceUse, HostWait, Idle, IdleCause
from xpusim.schema.profile import Profile
from xpusim.schema.records import Collective, Copy, CostedRecord, EventWait, Launch
from xpusim.schema.text import encodable
from xpusim.timing.cost import Estimate
from xpusim.timing.timeline import Activity

_Interval = tuple[float, float]
# Sums of many intervals differ from the elapsed time by rounding.
_NEGLIGIBLE_SHARE = 1e-9


class _Union:
    """The time that at least one of some intervals covers. Each array has a start and an end in each row."""

    def __init__(self, *intervals: np.ndarray) -> None:
        bounds = np.vstack([(0.0, 0.0), *intervals])
        self._starts, ends = bounds.take(np.argsort(bounds[:, 0], kind="stable"), axis=0).T
        self._reach = np.maximum.accumulate(ends)
        new_time = self._reach - np.maximum(self._starts, np.concatenate([[0.0], self._reach[:-1]]))
        self._covered_by_reach = np.cumsum(new_time)
        self.total_us = float(self._covered_by_reach[-1])

    def before(self, times_us: np.ndarray) -> np.ndarray:
        """How much of it lies before each time."""
        latest = np.searchsorted(self._starts, times_us, side="right") - 1
        return self._covered_by_reach[latest] - np.maximum(self._reach[latest] - times_us, 0.0)


def device_uses(
    activities: Sequence[Activity],
    waits: list[HostWait],
    profile: Profile,
    elapsed_us: float,
    paths: Mapping[int, Path],
) -> list[DeviceUse]:
    commands = defaultdict(list)
    device_of_stream = {}
    event_waits = defaultdict(list)
    read_by_peers: defaultdict[int | None, list[Estimate]] = defaultdict(list)
    for activity in activities:
        record = activity.record
        if isinstance(record, CostedRecord):
            commands[record.device].append(activity)
            device_of_stream[record.stream] = record.device
            if type(record) is Copy and activity.estimate and activity.estimate.at_source:
                read_by_peers[record.source_device].append(activity.estimate.at_source)
        elif isinstance(record, EventWait) and record.stream is not None:
            event_waits[record.stream].append((activity.start_us, activity.end_us))
    held: defaultdict[int | None, list[_Interval]] = defaultdict(list)
    for stream, intervals in event_waits.items():
        held[device_of_stream.get(stream)] += intervals
    waits_of_host = defaultdict(list)
    for wait in waits:
        waits_of_host[wait.host].append(wait)
    uses = []
    for device in sorted(commands):
        hosts = {command.record.host for command in commands[device]}
        own_waits = sorted((wait for host in hosts for wait in waits_of_host[host]), key=lambda wait: wait.index)
        own = commands[device], read_by_peers[device], held[device], own_waits
        uses.append(_device_use(device, paths[device], *own, profile, elapsed_us))
    return uses


def _device_use(
    device: int,
    path: Path,
    commands: list[Activity],
    read_by_peers: list[Estimate],
    event_waits: list[_Interval],
    waits: list[HostWait],
    profile: Profile,
    elapsed_us: float,
) -> DeviceUse:
    bounds: dict[type, list[float]] = {Launch: [], Copy: [], Collective: []}
    gathering_bounds: list[float] = []
    main_traffic = sum(each.main_traffic for each in read_by_peers)
    l3_traffic = sum(each.l3_traffic for each in read_by_peers)
    matrix_us = clusters_us = 0.0
    for command in commands:
        estimate, time_us = command.estimate, command.end_us - command.start_us
        assert estimate is not None
        main_traffic += estimate.main_traffic
        l3_traffic += estimate.l3_traffic
        bounds[type(command.record)] += command.start_us, command.end_us
        if command.last_part is not None:
            gathering_bounds += command.ready_us, command.start_us
        matrix_us += estimate.matrix_units * time_us
        clusters_us += estimate.clusters * time_us
    kernels, copies, transfers = (np.reshape(each, (-1, 2)) for each in bounds.values())
    gatherings, held = np.reshape(gathering_bounds, (-1, 2)), np.reshape(event_waits, (-1, 2))
    explained = _Union(kernels)
    compute_us, copy_us, either_us = explained.total_us, _Union(copies).total_us, _Union(kernels, copies).total_us
    used_us = {
        "busy": _Union(kernels, copies, transfers).total_us if len(transfers) else either_us,
        "matrix units": matrix_us / profile.matrix.units,
        "clusters": clusters_us / profile.clusters.count,
        "main bandwidth": main_traffic / (profile.memory.bandwidth_gbs * 1e3),
        "L3 bandwidth": l3_traffic / (profile.l3.bandwidth_gbs * 1e3),
    }

    # Each moment with no kernel goes to the first cause that holds: one of these, a host wait, dispatch.
    causes: dict[IdleCause, np.ndarray] = {
        "collective": transfers,
        "late rank": gatherings,
        "copy": copies,
        "event": held,
    }
    idle, so_far = [], [kernels]
    for cause, intervals in causes.items():
        if len(intervals):
            so_far.append(intervals)
            before, explained = explained, _Union(*so_far)
            idle.append(Idle(cause, "", explained.total_us - before.total_us))
    idle += _idle_in_waits(waits, explained)
    idle.append(Idle("dispatch", "", elapsed_us - compute_us - sum(part.time_us for part in idle)))
    idle.sort(key=lambda part: -part.time_us)
    return DeviceUse(
        device=device,
        compute_us=compute_us,
        copy_us=copy_us,
        overlap_us=max(compute_us + copy_us - either_us, 0.0),
        utilisation={name: min(time_us / elapsed_us, 1.0) if elapsed_us else 0.0 for name, time_us in used_us.items()},
        idle=[part for part in idle if part.time_us > _NEGLIGIBLE_SHARE * elapsed_us],
        communication=_communication(commands, kernels, transfers, gatherings),
        trace=encodable(str(path)),
    )


def _communication(
    commands: list[Activity], kernels: np.ndarray, transfers: np.ndarray, gatherings: np.ndarray
) -> Communication | None:
    if not len(transfers):
        return None
    (rank,) = world_ranks(each.record for each in commands if type(each.record) is Collective).values()
    transfer_us = _Union(transfers).total_us
    waiting_us = _Union(transfers, gatherings).total_us - transfer_us
    exposed_us = _Union(kernels, transfers, gatherings).total_us - _Union(kernels).total_us
    return Communication(rank, len(transfers), transfer_us, max(waiting_us, 0.0), max(exposed_us, 0.0))


def _idle_in_waits(waits: list[HostWait], explained: _Union) -> list[Idle]:
    """Where several hosts wait at once, the time goes to the wait that began first."""
    waits = sorted(waits, key=lambda wait: wait.start_us)
    ends = np.maximum.accumulate(np.array([wait.end_us for wait in waits]))
    starts = np.maximum([wait.start_us for wait in waits], np.concatenate([[0.0], ends])[:-1])
    by_site: defaultdict[str, float] = defaultdict(float)
    for wait, time_us in zip(waits, (ends - starts - explained.before(ends) + explained.before(starts)).tolist()):
        by_site[wait.site] += time_us
    return [Idle("host wait", site, time_us) for site, time_us in by_site.items()]
