"""Shares a device's memory bandwidth among the launches and copies that run at the same time."""

import msgspec
import simpy

from xpusim.schema.profile import Profile
from xpusim.timing.cost import Estimate


class Flow(msgspec.Struct, eq=False):
    """A running launch or copy, whose traffic is spread evenly over its time."""

    process: simpy.Process
    estimate: Estimate
    left_us: float
    """What it still had to do at `since_us`, as time with the device to itself."""
    since_us: float
    speed: float = 1.0


class SharedBandwidth:
    """Interrupts a flow's process whenever its speed changes, so that it can work out its end anew."""

    def __init__(self, env: simpy.Environment, profile: Profile) -> None:
        self._env = env
        self._main_bytes_per_us = profile.memory.bandwidth_gbs * profile.memory.efficiency * 1e3
        self._l3_bytes_per_us = profile.l3.bandwidth_gbs * profile.l3.efficiency * 1e3
        self._flows: list[Flow] = []

    def join(self, flow: Flow) -> None:
        self._flows.append(flow)
        if len(self._flows) > 1:
            self._share()

    def leave(self, flow: Flow) -> None:
        self._flows.remove(flow)
        if self._flows:
            self._share()

    def _share(self) -> None:
        now = self._env.now
        flows = [flow for flow in self._flows if flow.estimate.time_us]
        estimates = [flow.estimate for flow in flows]
        in_main = _fair_speeds([each.main_traffic / each.time_us / self._main_bytes_per_us for each in estimates])
        in_l3 = _fair_speeds([each.l3_traffic / each.time_us / self._l3_bytes_per_us for each in estimates])
        for flow, speed in zip(flows, map(min, in_main, in_l3)):
            if speed != flow.speed:
                flow.left_us = max(flow.left_us - (now - flow.since_us) * flow.speed, 0.0)
                flow.since_us, flow.speed = now, speed
                if flow.process is not self._env.active_process:
                    flow.process.interrupt()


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
