"""The allocations of a simulation, on all its devices."""

import itertools
from collections import OrderedDict

import numpy as np

from xpusim.device.memory.addresses import new_address, slot_of
from xpusim.device.memory.buffer import Buffer, describe_allocation
from xpusim.device.memory.derived import DerivedCache
from xpusim.device.memory.prepared import PreparedCommands
from xpusim.schema.allocator import PageAllocator
from xpusim.schema.profile import Profile
from xpusim.schema.records import Memory

REMEMBERED_FREES = 10_000
# A little freed host memory is kept for the next buffer of its size, since paging in new memory can outlast a kernel.
_SPARE_BYTES = 128 << 20
_SMALLEST_SPARE = 1 << 20


class DeviceMemory:
    def __init__(self, simulation: int, profile: Profile, device_count: int) -> None:
        self.live: dict[int, Buffer] = {}
        self.freed: OrderedDict[int, tuple[tuple[int, Memory, str, str], str, str]] = OrderedDict()
        """What each recently freed buffer was, and how and where it ended. Few are ever put into words."""
        self.prepared = PreparedCommands()
        self.derived = DerivedCache()
        self.allocators = {
            (device, memory): PageAllocator(pool.regions, pool.page_bytes)
            for device in range(device_count)
            for memory, pool in (("main", profile.memory), ("l3", profile.l3))
        }
        self._spares: list[np.ndarray] = []
        self._simulation = simulation
        self._is_changing = False
        self._ids = itertools.count(1)

    def buffer_at(self, address: int) -> Buffer | None:
        """The live buffer that `address` points into, or a little outside."""
        return self.live.get(slot_of(address))

    def allocate(
        self, size: int, device: int, memory: Memory, site: str, what: str, crosses_regions: bool = False
    ) -> Buffer | None:
        allocator = self.allocators[device, memory]
        self._is_changing = True
        place = allocator.allocate(size, crosses_regions)
        if place is None:
            self._is_changing = False
            return None
        address = new_address(size, self._simulation)
        reserved = allocator.pages(size) * allocator.page_bytes
        buffer = Buffer(next(self._ids), address, size, reserved, place, device, memory, site, what)
        if size >= _SMALLEST_SPARE:
            fitting = [index for index, spare in enumerate(self._spares) if len(spare) == size]
            buffer.backing = self._spares.pop(fitting[-1]) if fitting else None
        self.live[slot_of(address)] = buffer
        self._is_changing = False
        return buffer

    def release(self, buffer: Buffer, site: str, how: str) -> None:
        slot = slot_of(buffer.address)
        self._is_changing = True
        self.prepared.forget(buffer)
        self.derived.forget(buffer)
        del self.live[slot]
        if _SMALLEST_SPARE <= buffer.size <= _SPARE_BYTES and buffer.backing is not None:
            self._spares.append(buffer.backing)
            while sum(map(len, self._spares)) > _SPARE_BYTES:
                del self._spares[0]
        self.allocators[buffer.device, buffer.memory].release(buffer.place, buffer.size)
        self.freed[slot] = (buffer.size, buffer.memory, buffer.what, buffer.allocated_at), how, site
        if len(self.freed) > REMEMBERED_FREES:
            self.freed.popitem(last=False)
        self._is_changing = False

    def mend(self) -> None:
        """After an exception, such as Ctrl-C, that may have cut a change short. The live buffers are the truth."""
        self.prepared.clear()
        self.derived.clear()
        if self._is_changing:
            buffers = list(self.live.values())
            for pool, allocator in self.allocators.items():
                allocator.rebuild((each.place, each.size) for each in buffers if (each.device, each.memory) == pool)
            self._is_changing = False

    def clear(self) -> None:
        """Give the host's memory back, when the simulation ends."""
        self.live.clear()
        self._spares.clear()
        self.prepared.clear()
        self.derived.clear()

    def fate(self, address: int) -> tuple[str, ...]:
        """What is still known of the freed buffer at `address`."""
        if slot_of(address) not in self.freed:
            return (f"only the last {REMEMBERED_FREES} frees keep their call sites",)
        allocation, how, site = self.freed[slot_of(address)]
        return describe_allocation(*allocation), f"it was {how} at {site}"

    def explain_exhaustion(self, size: int, device: int, memory: Memory, crosses_regions: bool = False) -> str:
        allocator = self.allocators[device, memory]
        stats = allocator.stats()
        largest = allocator.largest_across_regions() if crosses_regions else stats.largest_free
        return (
            f"out of {'L3' if memory == 'l3' else 'main'} memory on device {device}: {size} bytes requested, "
            f"{stats.free} of {stats.capacity} free, and the largest free block is {largest}"
        )
