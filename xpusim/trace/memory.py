"""The use of each memory over time, and whether a run's buffers fit in it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from xpusim.schema.allocator import PageAllocator
from xpusim.schema.profile import MemoryPool, Profile
from xpusim.schema.records import Allocate, Free, Memory, Record
from xpusim.timing.timeline import Activity
from xpusim.trace.report import Buffer, MemoryUse


def pool_of(profile: Profile, memory: Memory) -> MemoryPool:
    return profile.l3 if memory == "l3" else profile.memory


def memory_uses(activities: Sequence[Activity], profile: Profile) -> list[MemoryUse]:
    changes: defaultdict[tuple[int, Memory], list[tuple[float, Allocate, int]]] = defaultdict(list)
    live: dict[int, Allocate] = {}
    for activity in activities:
        record = activity.record
        if type(record) is Allocate:
            live[record.buffer] = record
            changes[record.device, record.memory].append((activity.called_us, record, 1))
        elif type(record) is Free and (freed := live.pop(record.buffer, None)):
            changes[freed.device, freed.memory].append((activity.called_us, freed, -1))
    order = sorted(changes, key=lambda key: (key[0], key[1] == "l3"))
    return [_memory_use(device, memory, changes[device, memory], pool_of(profile, memory)) for device, memory in order]


def _memory_use(device: int, memory: Memory, changes: list[tuple[float, Allocate, int]], pool: MemoryPool) -> MemoryUse:
    used = list(accumulate(sign * _reserved(allocation.bytes, pool) for _, allocation, sign in changes))
    peak_at = used.index(max(used))
    live = {}
    for _, allocation, sign in changes[: peak_at + 1]:
        if sign > 0:
            live[allocation.buffer] = allocation
        else:
            live.pop(allocation.buffer, None)
    buffers = [Buffer(each.buffer, each.site, each.bytes, _reserved(each.bytes, pool)) for each in live.values()]
    buffers.sort(key=lambda buffer: -buffer.bytes)
    times_us = [time_us for time_us, _, _ in changes]
    return MemoryUse(device, memory, sum(pool.regions), times_us, used, used[peak_at], times_us[peak_at], buffers)


def first_misfit(records: Iterable[Record], memory: Memory, pool: MemoryPool) -> Allocate | None:
    """The first allocation in `memory` for which the device would find no room, if it had this pool."""
    allocators: defaultdict[int, PageAllocator] = defaultdict(lambda: PageAllocator(pool.regions, pool.page_bytes))
    places: dict[int, tuple[Allocate, int]] = {}
    for record in records:
        if type(record) is Allocate and record.memory == memory and record.bytes:
            place = allocators[record.device].allocate(record.bytes)
            if place is None:
                return record
            places[record.buffer] = record, place
        elif type(record) is Free and record.buffer in places:
            freed, place = places.pop(record.buffer)
            allocators[freed.device].release(place, freed.bytes)
    return None


def _reserved(size: int, pool: MemoryPool) -> int:
    return -(-size // pool.page_bytes) * pool.page_bytes
