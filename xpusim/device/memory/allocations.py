"""The allocations of a simulation, on all its devices."""

import itertools
from collections import OrderedDict

import numpy as np

from xpusim.device.bindings import BindingCache
from xpusim.device.memory.addresses import new_address, slot_of
from xpusim.device.memory.buffer import Buffer
from xpusim.schema.allocator import PageAllocator
from xpusim.schema.profile import Profile
from xpusim.schema.records import Allocate, Free, Memory
from xpusim.trace.writer import TraceWriter

REMEMBERED_FREES = 10_000
# A little freed host memory is kept for the next buffer of its size, since paging in new memory can outlast a kernel.
_SPARE_BYTES = 128 << 20
_SMALLEST_SPARE = 1 << 20


class DeviceMemory:
    def __init__(self, simulation: int, profile: Profile, device_count: int, trace: TraceWriter) -> None:
        self.live: dict[int, Buffer] = {}
        self.freed: OrderedDict[int, tuple[str, str]] = OrderedDict()
        """Where each recently freed buffer was allocated, and how it ended."""
        self.bindings = BindingCache()
        self.allocators = {
            (device, memory): PageAllocator(pool.regions, pool.page_bytes)
            for device in range(device_count)
            for memory, pool in (("main", profile.memory), ("l3", profile.l3))
        }
        self._spares: list[np.ndarray] = []
        self._simulation = simulation
        self._trace = trace
        self._ids = itertools.count(1)

    def buffer_at(self, address: int) -> Buffer | None:
        """The live buffer that `address` points into, or a little outside."""
        return self.live.get(slot_of(address))

    def allocate(
        self, size: int, device: int, memory: Memory, site: str, *, may_leak: bool, what: str = "buffer"
    ) -> Buffer | None:
        allocator = self.allocators[device, memory]
        place = allocator.allocate(size)
        if place is None:
            return None
        address = new_address(size, self._simulation)
        reserved = allocator.pages(size) * allocator.page_bytes
        buffer = Buffer(next(self._ids), address, size, reserved, place, device, memory, site, may_leak, what)
        self.live[slot_of(address)] = buffer
        if size >= _SMALLEST_SPARE:
            fitting = [index for index, spare in enumerate(self._spares) if len(spare) == size]
            buffer.backing = self._spares.pop(fitting[-1]) if fitting else None
        self._trace.append(Allocate(buffer.id, device, memory, size, reserved, site))
        return buffer

    def release(self, buffer: Buffer, site: str, how: str = "freed") -> None:
        slot = slot_of(buffer.address)
        del self.live[slot]
        self.bindings.forget(buffer)
        if _SMALLEST_SPARE <= buffer.size <= _SPARE_BYTES and buffer.backing is not None:
            self._spares.append(buffer.backing)
            while sum(map(len, self._spares)) > _SPARE_BYTES:
                del self._spares[0]
        self.allocators[buffer.device, buffer.memory].release(buffer.place, buffer.size)
        self.freed[slot] = (buffer.describe(), f"it was {how} at {site}")
        if len(self.freed) > REMEMBERED_FREES:
            self.freed.popitem(last=False)
        self._trace.append(Free(buffer.id, site))

    def clear(self) -> None:
        """Give the host's memory back, when the simulation ends."""
        self.live.clear()
        self._spares.clear()
        self.bindings.clear()

    def history(self, address: int) -> tuple[str, ...]:
        """What is still known of the freed buffer at `address`."""
        return self.freed.get(slot_of(address), (f"only the last {REMEMBERED_FREES} frees keep their call sites",))

    def explain_exhaustion(self, size: int, device: int, memory: Memory) -> str:
        stats = self.allocators[device, memory].stats()
        return (
            f"out of {'L3' if memory == 'l3' else 'main'} memory on device {device}: {size} bytes requested, "
            f"{stats.free} of {stats.capacity} free, and the largest free block is {stats.largest_free}"
        )
