"""Shares a device's memory bandwidth, and its links to its peers, among all that runs at the same time."""

from typing import Self

import msgspec

from xpusim.schema.profile import Profile
from xpusim.timing.cost import Estimate


class Flow(msgspec.Struct, frozen=True, gc=False):
    """A running launch, copy or leg of a transfer, whose traffic is spread evenly over its time."""

    estimate: Estimate
    left_us: float
    """What it still had to do at `since_us`, as time with the device to itself."""
    since_us: float
    speed: float = 1.0


class SharedBandwidth(msgspec.Struct):
    main_bytes_per_us: float
    l3_bytes_per_us: float
    flows: dict[int, Flow]
    """By stream, or by lane for a leg."""

    @classmethod
    def idle(cls, profile: Profile) -> Self:
        main, l3 = profile.memory, profile.l3
        return cls(main.bandwidth_gbs * main.efficiency * 1e3, l3.bandwidth_gbs * l3.efficiency * 1e3, {})

    def copy(self) -> Self:
        return type(self)(self.main_bytes_per_us, self.l3_bytes_per_us, self.flows.copy())

    def join(self, stream: int, estimate: Estimate, now: float) -> list[int]:
        """The streams whose speed this changes, as for `leave`."""
        self.flows[stream] = Flow(estimate, estimate.time_us, now)
        return self._share(now) if len(self.flows) > 1 else []

    def leave(self, stream: int, now: float) -> list[int]:
        del self.flows[stream]
        return self._share(now) if self.flows else []

    def _share(self, now: float) -> list[int]:
        flows = {stream: flow for stream, flow in self.flows.items() if flow.estimate.time_us}
        estimates = [flow.estimate for flow in flows.values()]
        in_main = _fair_speeds([each.main_traffic / each.time_us / self.main_bytes_per_us for each in estimates])
        in_l3 = _fair_speeds([each.l3_traffic / each.time_us / self.l3_bytes_per_us for each in estimates])
        limits = [in_main, in_l3]
        if any(each.sending_us or each.receiving_us for each in estimates):
            limits.append(_fair_speeds([each.sending_us / each.time_us for each in estimates]))
            limits.append(_fair_speeds([each.receiving_us / each.time_us for each in estimates]))
        changed = []
        for (stream, flow), speed in zip(flows.items(), map(min, zip(*limits))):
            if speed != flow.speed:
                left_us = max(flow.left_us - (now - flow.since_us) * flow.speed, 0.0)
                self.flows[stream] = Flow(flow.estimate, left_us, now, speed)
                changed.append(stream)
        return changed


def _fair_speeds(demands: list[float]) -> list[float]:
    """Max-min fairness: a demand under an equal share is met, and the others split the rest. Demands are of 1."""
    speeds = [1.0] * len(demands)
    if sum(demands) > 1:
        spare = 1.0
        for served, index in enumerate(sorted(range(len(demands)), key=demands.__getitem__)):
            # The estimate has the last word on work that runs alone, even if a profile lets DMA outrun the memory.
            if demand := min(demands[index], 1.0):
                granted = min(demand, spare / (len(demands) - served))
                speeds[index] = granted / demand
                spare -= granted
    return speeds
