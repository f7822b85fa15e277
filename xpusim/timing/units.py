"""The parts of a device that streams compete for."""

from collections import deque

import simpy

from xpusim.schema.profile import Profile
from xpusim.schema.records import Copy, Launch
from xpusim.timing.bandwidth import SharedBandwidth
from xpusim.timing.cost import Estimate


class Pool:
    """Identical units, handed out first come, first served.

    Unlike `simpy.Container`, it schedules no event unless someone has to wait, which is rare.
    """

    def __init__(self, env: simpy.Environment, size: int) -> None:
        self._env = env
        self._free = size
        self._waiting: deque[tuple[int, simpy.Event]] = deque()

    def take(self, amount: int) -> simpy.Event | None:
        """None if the units are the caller's now, or else the event that grants them."""
        if amount <= self._free and not self._waiting:
            self._free -= amount
            return None
        granted = self._env.event()
        self._waiting.append((amount, granted))
        return granted

    def give_back(self, amount: int, holder: int) -> None:
        """`holder` becomes the value of the events that this grants."""
        self._free += amount
        while self._waiting and self._waiting[0][0] <= self._free:
            wanted, granted = self._waiting.popleft()
            self._free -= wanted
            granted.succeed(holder)


class DeviceUnits:
    def __init__(self, env: simpy.Environment, profile: Profile) -> None:
        self.bandwidth = SharedBandwidth(env, profile)
        self._matrix_units = Pool(env, profile.matrix.units)
        self._clusters = Pool(env, profile.clusters.count)
        self._dma_engines = Pool(env, profile.dma.engines)
        # One copy fills a link, so more engines add no bandwidth to it.
        self._links = {direction: Pool(env, 1) for direction in ("host_to_device", "device_to_host", "peer")}

    def claims(self, record: Launch | Copy, estimate: Estimate) -> list[tuple[Pool, int]]:
        """What `record` holds while it runs. The order is fixed, so taking them one by one cannot deadlock."""
        claims = []
        if estimate.matrix_units:
            claims.append((self._matrix_units, estimate.matrix_units))
        if estimate.clusters:
            claims.append((self._clusters, estimate.clusters))
        if type(record) is Copy:
            if record.direction in self._links:
                claims.append((self._links[record.direction], 1))
            claims.append((self._dma_engines, 1))
        return claims
