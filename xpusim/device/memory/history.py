"""What commands did to a buffer, for as long as the host has not waited for them."""

from collections.abc import Iterator

import msgspec

from xpusim.device.memory.extent import Extent, first_byte_within, first_shared_byte
from xpusim.device.memory.ranges import RangeMap
from xpusim.device.streams import Ticket
from xpusim.schema.order import Lane

MAX_RANGES = 16_384
"""For one lane on one buffer. Past it, the older half is forgotten."""
MAX_STRIDED = 256
MAX_LANES = 256
"""On one buffer. Past it, the work of the lane that came first is no longer checked."""
MAX_RECENT = 256


class Touch(msgspec.Struct, gc=False):
    ticket: Ticket
    extent: Extent
    offset: int
    is_released: bool = False
    """It was to scratch whose guard has since ended."""


class LaneHistory(msgspec.Struct):
    """Only the latest read and the latest write of each byte matter: what follows them follows the earlier ones too."""

    last_tick: int = 0
    _reads: RangeMap[Touch] = msgspec.field(default_factory=RangeMap)
    _writes: RangeMap[Touch] = msgspec.field(default_factory=RangeMap)
    _strided: dict[tuple[Extent, int], Touch] = {}
    """Kept whole, because one may have millions of runs."""

    def add(self, touch: Touch) -> None:
        extent, offset = touch.extent, touch.offset
        self.last_tick = touch.ticket.tick
        if extent.run_bytes is None:
            ranges = self._writes if extent.writes else self._reads
            ranges.assign(offset, offset + extent.span, touch)
            if len(ranges) > MAX_RANGES:
                ranges.keep_highest(MAX_RANGES // 2, key=lambda kept: kept.ticket.tick)
        else:
            self._strided.pop((extent, offset), None)
            self._strided[extent, offset] = touch
            if len(self._strided) > MAX_STRIDED:
                del self._strided[next(iter(self._strided))]

    def conflicts(self, extent: Extent, offset: int, after_tick: int) -> Iterator[tuple[Touch, int]]:
        """Each touch later than `after_tick` that shares a byte with the extent, one of them writing, and that byte."""
        for ranges in (self._writes, self._reads) if extent.writes else (self._writes,):
            for start, stop, touch in ranges.overlapping(offset, offset + extent.span):
                is_later = touch.ticket.tick > after_tick
                if is_later and (shared := first_byte_within(extent, offset, start, stop)) is not None:
                    yield touch, shared
        for touch in self._strided.values():
            may_race = touch.ticket.tick > after_tick and (extent.writes or touch.extent.writes)
            if may_race and (shared := first_shared_byte(extent, offset, touch.extent, touch.offset)) is not None:
                yield touch, shared

    def release(self, start: int, stop: int) -> None:
        for ranges in (self._reads, self._writes):
            for first, last, touch in ranges.overlapping(start, stop):
                if not touch.is_released:
                    ranges.assign(first, last, msgspec.structs.replace(touch, is_released=True))
        for touch in self._strided.values():
            touch.is_released |= start <= touch.offset < stop


class History(msgspec.Struct):
    settled_for: Lane | None = None
    """A lane whose next command follows all that is here, and so needs no check."""
    recent: dict[tuple[Extent, int], Ticket] = {}
    """The latest touches, by extent and offset. They are of one lane, and are sorted out only when someone asks."""
    lanes: dict[Lane, LaneHistory] = {}
    """The earlier ones. Read them through `by_lane`."""

    def by_lane(self) -> dict[Lane, LaneHistory]:
        """Without the lanes that the host has waited for."""
        self._file_recent()
        self.lanes = {lane: history for lane, history in self.lanes.items() if history.last_tick > lane.waited}
        return self.lanes

    def release(self, start: int, stop: int) -> None:
        """The scratch in this range has ended."""
        for history in self.by_lane().values():
            history.release(start, stop)

    def _file_recent(self) -> None:
        for (extent, offset), ticket in sorted(self.recent.items(), key=lambda item: item[1].tick):
            if not ticket.is_waited_for:
                if ticket.lane not in self.lanes:
                    self.lanes[ticket.lane] = LaneHistory()
                self.lanes[ticket.lane].add(Touch(ticket, extent, offset))
        self.recent.clear()
        if len(self.lanes) > MAX_LANES:
            del self.lanes[next(iter(self.lanes))]
