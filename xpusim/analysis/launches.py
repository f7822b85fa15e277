"""The launches of a run, with their times."""

from bisect import bisect_left

import msgspec
from msgspec.structs import replace

from xpusim.analysis.snapshots import SnapshotList
from xpusim.schema.records import Launch
from xpusim.schema.work import Bound, Work
from xpusim.timing.cost import Estimate, Terms
from xpusim.timing.graph import Node


class TimedLaunch(msgspec.Struct, frozen=True, gc=False):
    """One kernel launch, with its estimated cost and its place on the timeline."""

    name: str
    cycles: int
    time_us: float
    """With the device to itself. It takes longer from start to end if it has to share memory bandwidth."""
    bytes: int
    bandwidth_gbs: float
    bound: Bound
    site: str
    stream: int
    device: int
    start_us: float
    end_us: float
    work: Work
    terms: Terms


class LaunchLog:
    """In program order. A later launch on another stream can still move those that it overlaps."""

    def __init__(self) -> None:
        self.launches: SnapshotList[TimedLaunch] = SnapshotList()
        self._indexes: list[int] = []

    def add(self, index: int, record: Launch, estimate: Estimate) -> None:
        self._indexes.append(index)
        self.launches.append(
            TimedLaunch(
                name=record.name,
                cycles=estimate.cycles,
                time_us=estimate.time_us,
                bytes=estimate.bytes,
                bandwidth_gbs=estimate.bandwidth_gbs,
                bound=estimate.bound,
                site=record.site,
                stream=record.stream,
                device=record.device,
                start_us=0.0,
                end_us=0.0,
                work=record.work,
                terms=estimate.terms,
            )
        )

    def set_times(self, node: Node) -> None:
        if node.kind is Launch:
            place = bisect_left(self._indexes, node.index)
            self.launches[place] = replace(self.launches[place], start_us=node.start_us, end_us=node.end_us)
