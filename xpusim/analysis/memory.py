"""The use of each memory over time, and whether a run's buffers fit in it."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from xpusim.analysis.focus import Focus
from xpusim.analysis.report import Buffer, MemoryUse
from xpusim.analysis.spans import Pass
from xpusim.schema.allocator import PageAllocator
from xpusim.schema.profile import MemoryPool, Profile
from xpusim.schema.records import Allocate, CostedRecord, Free, Memory, Record
from xpusim.timing.timeline import Activity

_Changes = tuple[list[float], list[Allocate], list[int], "array[int]"]
"""For each allocation and free in one memory: its time, its buffer, 1 or -1, and its index."""


def pool_of(profile: Profile, memory: Memory) -> MemoryPool:
    return profile.l3 if memory == "l3" else profile.memory


def memory_uses(
    records: Sequence[Record], activities: Sequence[Activity | None], profile: Profile, focus: Focus | None = None
) -> list[MemoryUse]:
    """`activities` go by index. An allocation or a free needs none.

    The host runs ahead, so each is put where its device gets to it: at the end of the work issued just before it.
    """
    changes: defaultdict[tuple[int, Memory], _Changes] = defaultdict(lambda: ([], [], [], array("q")))
    live: dict[int, Allocate] = {}
    clocks: defaultdict[int, float] = defaultdict(float)
    reached: defaultdict[int, float] = defaultdict(float)
    for index, (record, activity) in enumerate(zip(records, activities)):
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
        times_us, allocations, signs, indexes = changes[allocation.device, allocation.memory]
        # The curve keeps the order that the allocator saw, even where a host's clock is behind another's.
        times_us.append(max(clocks[record.host], reached[allocation.device], times_us[-1] if times_us else 0.0))
        allocations.append(allocation)
        signs.append(1 if allocation is record else -1)
        indexes.append(index)
    order = sorted(changes, key=lambda key: (key[0], key[1] == "l3"))
    uses = (_memory_use(*key, changes[key], pool_of(profile, key[1]), focus) for key in order)
    return [use for use in uses if use]


def _memory_use(
    device: int, memory: Memory, changes: _Changes, pool: MemoryPool, focus: Focus | None
) -> MemoryUse | None:
    """None if nothing had been allocated in it by the end of the span."""
    times_us, allocations, signs, indexes = changes
    reserved = {size: -(-size // pool.page_bytes) * pool.page_bytes for size in {each.bytes for each in allocations}}
    used = list(accumulate(sign * reserved[allocation.bytes] for allocation, sign in zip(allocations, signs)))
    places: Sequence[int] = range(len(used))
    if focus:
        moments = sorted(_moments(focus.passes_beside(allocations[0].host), indexes, times_us))
        if not moments:
            return None
        places = [place for place, _ in moments]
        used = [used[place] for place in places]
        times_us = [*accumulate(focus.clock([time_us for _, time_us in moments]).tolist(), max)]
    peak_at = used.index(max(used))
    live = {}
    for allocation, sign in zip(allocations, signs[: places[peak_at] + 1]):
        if sign > 0:
            live[allocation.buffer] = allocation
        else:
            live.pop(allocation.buffer, None)
    buffers = [Buffer(each.buffer, each.site, each.bytes, reserved[each.bytes]) for each in live.values()]
    buffers.sort(key=lambda buffer: -buffer.bytes)
    return MemoryUse(device, memory, sum(pool.regions), times_us, used, used[peak_at], times_us[peak_at], buffers)


def _moments(passes: Iterable[Pass], indexes: Sequence[int], times_us: list[float]) -> set[tuple[int, float]]:
    """The place and time of each change in a pass, and of the last one before it, which gives what is live by then."""
    return {
        (place, max(times_us[place], each.span.host_start_us))
        for each in passes
        for place in range(max(bisect_left(indexes, each.begin) - 1, 0), bisect_left(indexes, each.end))
    }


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
