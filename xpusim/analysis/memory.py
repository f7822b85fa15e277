"""The use of each memory over time."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, count

from xpusim.analysis.focus import Focus
from xpusim.analysis.report import Buffer, MemoryUse
from xpusim.analysis.spans import Pass
from xpusim.analysis.table import RecordTable
from xpusim.schema.profile import MemoryPool, Profile
from xpusim.schema.records import Allocate, Free, Memory, Record
from xpusim.timing.timeline import Activity


class _Changes:
    """The allocations and frees in one memory."""

    def __init__(self, pool: MemoryPool) -> None:
        self.pool = pool
        self.latest_us = 0.0
        self.times_us: list[float] = []
        self.used: list[int] = []
        """The bytes that are reserved after each."""
        self.indexes = array("q")
        self.total = 0

    def reserved(self, size: int) -> int:
        return -(-size // self.pool.page_bytes) * self.pool.page_bytes


def pool_of(profile: Profile, memory: Memory) -> MemoryPool:
    return profile.l3 if memory == "l3" else profile.memory


def memory_uses(
    records: RecordTable, activities: Sequence[Activity | None], profile: Profile, focus: Focus | None = None
) -> list[MemoryUse]:
    """`activities` go by index. An allocation or a free needs none.

    The host runs ahead, so each is put where its device gets to it: at the end of the work issued just before it.
    """
    memories: dict[tuple[int, Memory], _Changes] = {}

    def taken_by(form: Record) -> tuple[_Changes, int, int] | None:
        if type(form) is not Allocate:
            return None
        if (key := (form.device, form.memory)) not in memories:
            memories[key] = _Changes(pool_of(profile, form.memory))
        return memories[key], form.device, memories[key].reserved(form.bytes)

    live: dict[int, tuple[_Changes, int, int]] = {}
    clocks: defaultdict[int, float] = defaultdict(float)
    reached: defaultdict[int, float] = defaultdict(float)
    buffers, rows = records.buffers, zip(count(), records.forms, activities, records.each(taken_by), records.starts)
    for index, form, activity, taken, start in rows:
        if activity is not None:
            clocks[form.host] = activity.returned_us
            if activity.estimate is not None:
                reached[form.device] = activity.end_us  # type: ignore[union-attr]
                continue
        if taken is not None:
            changes, device, size = live[buffers[start]] = taken
            changes.total += size
        elif type(form) is Free and (taken := live.pop(buffers[start], None)):
            changes, device, size = taken
            changes.total -= size
        else:
            continue
        # The curve keeps the order that the allocator saw, even where a host's clock is behind another's.
        if reached[device] > changes.latest_us:
            changes.latest_us = reached[device]
        if clocks[form.host] > changes.latest_us:
            changes.latest_us = clocks[form.host]
        changes.times_us.append(changes.latest_us)
        changes.used.append(changes.total)
        changes.indexes.append(index)
    order = sorted(memories, key=lambda key: (key[0], key[1] == "l3"))
    uses = (_memory_use(*key, memories[key], records, focus) for key in order)
    return [use for use in uses if use]


def _memory_use(
    device: int, memory: Memory, changes: _Changes, records: RecordTable, focus: Focus | None
) -> MemoryUse | None:
    """None if nothing had been allocated in it by the end of the span."""
    times_us, used, indexes = changes.times_us, changes.used, changes.indexes
    places: Sequence[int] = range(len(used))
    if focus:
        moments = sorted(_moments(focus.passes_beside(records.forms[indexes[0]].host), indexes, times_us))
        if not moments:
            return None
        places = [place for place, _ in moments]
        used = [used[place] for place in places]
        times_us = [*accumulate(focus.clock([time_us for _, time_us in moments]).tolist(), max)]
    peak_at = used.index(max(used))
    live = {}
    for index in indexes[: places[peak_at] + 1]:
        if type(form := records.forms[index]) is Allocate:
            live[records.buffer_of(index)] = form
        else:
            live.pop(records.buffer_of(index), None)
    buffers = [Buffer(buffer, form.site, form.bytes, changes.reserved(form.bytes)) for buffer, form in live.items()]
    buffers.sort(key=lambda buffer: -buffer.bytes)
    return MemoryUse(
        device, memory, sum(changes.pool.regions), times_us, used, used[peak_at], times_us[peak_at], buffers
    )


def _moments(passes: Iterable[Pass], indexes: Sequence[int], times_us: list[float]) -> set[tuple[int, float]]:
    """The place and time of each change in a pass, and of the last one before it, which gives what is live by then."""
    return {
        (place, max(times_us[place], each.span.host_start_us))
        for each in passes
        for place in range(max(bisect_left(indexes, each.begin) - 1, 0), bisect_left(indexes, each.end))
    }
