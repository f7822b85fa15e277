"""The use of each memory over time, and whether a run's buffers fit in it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from xpusim.analysis.report import Buffer, MemoryUse
from xpusim.schema.allocator import PageAllocator
from xpusim.schema.profile import MemoryPool, Profile
from xpusim.schema.records import Allocate, CostedRecord, Free, Memory, Record
from xpusim.timing.timeline import Activity

_Changes = tuple[list[float], list[Allocate], list[int]]
"""For each allocation and free in one memory: its time, its buffer, and 1 or -1."""


def pool_of(profile: Profile, memory: Memory) -> MemoryPool:
    return profile.l3 if memory == "l3" else profile.memory


def memory_uses(records: Sequence[Record], activities: Sequence[Activity | None], profile: Profile) -> list[MemoryUse]:
    """`activities` go by index. An allocation or a free needs none.

    The host runs ahead, so each is put where its device gets to it: at the end of the work issued just before it.
    """
    changes: defaultdict[tuple[int, Memory], _Changes] = defaultdict(lambda: ([], [], []))
    live: dict[int, Allocate] = {}
    clocks: defaultdict[int, float] = defaultdict(float)
    reached: defaultdict[int, float] = defaultdict(float)
    for record, activity in zip(records, activities):
        if activity is not None:
            clocks[record.host] = activity.returned_us
            if isinstance(record, CostedRecord):
                reached[record.device] = activity.end_us
        if type(record) is Allocate:
            allocation = live[record.buffer] = record
        elif type(record) is Free and record.buffer in live:
            allocation = live.pop(record.buffer)
        else:
            continue
        times_us, allocations, signs = changes[allocation.device, allocation.memory]
        # The curve keeps the order that the allocator saw, even where a host's clock is behind another's.
        times_us.append(max(clocks[record.host], reached[allocation.device], times_us[-1] if times_us else 0.0))
        allocations.append(allocation)
        signs.append(1 if allocation is record else -1)
    order = sorted(changes, key=lambda key: (key[0], key[1] == "l3"))
    return [_memory_use(device, memory, changes[device, memory], pool_of(profile, memory)) for device, memory in order]


def _memory_use(device: int, memory: Memory, changes: _Changes, pool: MemoryPool) -> MemoryUse:
    times_us, allocations, signs = changes
    reserved = {size: -(-size // pool.page_bytes) * pool.page_bytes for size in {each.bytes for each in allocations}}
    used = list(accumulate(sign * reserved[allocation.bytes] for allocation, sign in zip(allocations, signs)))
    peak_at = used.index(max(used))
    live = {}
    for allocation, sign in zip(allocations, signs[: peak_at + 1]):
        if sign > 0:
            live[allocation.buffer] = allocation
        else:
            live.pop(allocation.buffer, None)
    buffers = [Buffer(each.buffer, each.site, each.bytes, reserved[each.bytes]) for each in live.values()]
    buffers.sort(key=lambda buffer: -buffer.bytes)
    return MemoryUse(device, memory, sum(pool.regions), times_us, used, used[peak_at], times_us[peak_at], buffers)


def first_misfit(records: Iterable[Record], memory: Memory, pool: MemoryPool) -> Allocate | None:
    """The first allocation in `memory` for which the device would find no room, if it had this pool."""
    allocators: defaultdict[int, PageAllocator] = defaultdict(lambda: PageAllocator(pool.regions, pool.page_bytes))
    places: dict[int, tuple[Allocate, int]] = {}
    for record in records:
        if type(record) is Allocate and record.memory == memory and record.bytes:
            place = allocators[record.device].allocate(record.bytes, record.crosses_regions)
            if place is None:
                return record
            places[record.buffer] = record, place
        elif type(record) is Free and record.buffer in places:
            freed, place = places.pop(record.buffer)
            allocators[freed.device].release(place, freed.bytes)
    return None
