"""The parts of a device that streams compete for."""

import copy
from typing import Self

import msgspec

from xpusim.schema.profile import Profile
from xpusim.schema.records import Direction
from xpusim.timing.bandwidth import SharedBandwidth
from xpusim.timing.cost import Estimate


class Pool(msgspec.Struct, gc=False):
    """Identical units, handed out first come, first served."""

    free: int
    waiting: tuple[tuple[int, int], ...] = ()
    """Each stream, with the amount that it wants."""

    def take(self, amount: int, stream: int) -> bool:
        """Whether the units are the stream's now. If not, it is in line for them."""
        if amount <= self.free and not self.waiting:
            self.free -= amount
            return True
        self.waiting += ((stream, amount),)
        return False

    def give_back(self, amount: int) -> list[int]:
        """The streams that now have what they waited for."""
        self.free += amount
        served = []
        for stream, wanted in self.waiting:
            if wanted > self.free:
                break
            self.free -= wanted
            served.append(stream)
        if served:
            self.waiting = self.waiting[len(served) :]
        return served


class DeviceUnits(msgspec.Struct):
    bandwidth: SharedBandwidth
    pools: dict[str, Pool]

    @classmethod
    def idle(cls, profile: Profile) -> Self:
        sizes = {"matrix": profile.matrix.units, "clusters": profile.clusters.count, "dma": profile.dma.engines}
        # One copy fills a link, so more engines add no bandwidth to it.
        sizes |= dict.fromkeys(("host_to_device", "device_to_host", "peer"), 1)
        return cls(SharedBandwidth.idle(profile), {name: Pool(size) for name, size in sizes.items()})

    def copy(self) -> Self:
        return type(self)(self.bandwidth.copy(), {name: copy.copy(pool) for name, pool in self.pools.items()})


def claims(estimate: Estimate, direction: Direction | None) -> list[tuple[str, int]]:
    """What a launch, or a copy in `direction`, holds of each pool. The order is fixed, so it cannot deadlock."""
    held = []
    if estimate.matrix_units:
        held.append(("matrix", estimate.matrix_units))
    if estimate.clusters:
        held.append(("clusters", estimate.clusters))
    if direction is not None:
        if direction != "device_to_device":
            held.append((direction, 1))
        held.append(("dma", 1))
    return held
