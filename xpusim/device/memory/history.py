"""What each stream did to a buffer that the host has not waited for."""

from collections.abc import Iterator

import msgspec

from xpusim.device.memory.extent import Extent, first_shared_byte
from xpusim.device.memory.ranges import RangeMap
from xpusim.device.streams import Command

MAX_RANGES = 16_384
"""For one stream on one buffer. Past it, the older half is forgotten."""
MAX_STRIDED = 256
MAX_STREAMS = 256
"""On one buffer. Past it, the work of the stream that came first is no longer checked."""


class Touch(msgspec.Struct, gc=False):
    command: Command
    extent: Extent
    offset: int


class StreamHistory(msgspec.Struct):
    """Only the latest read and the latest write of each byte matter: what follows them follows the earlier ones too."""

    last_tick: int = 0
    _reads: RangeMap[Touch] = msgspec.field(default_factory=RangeMap)
    _writes: RangeMap[Touch] = msgspec.field(default_factory=RangeMap)
    _strided: dict[tuple[Extent, int], Touch] = {}
    """Kept whole, because one may have millions of runs."""

    def add(self, command: Command, extent: Extent, offset: int) -> None:
        touch = Touch(command, extent, offset)
        self.last_tick = command.tick
        if extent.run_bytes is None:
            ranges = self._writes if extent.writes else self._reads
            if ranges.assign(offset, offset + extent.span, touch) > MAX_RANGES:
                ranges.keep_highest(MAX_RANGES // 2, key=lambda kept: kept.command.tick)
        else:
            self._strided.pop((extent, offset), None)
            self._strided[extent, offset] = touch
            if len(self._strided) > MAX_STRIDED:
                del self._strided[next(iter(self._strided))]

    def conflicts(self, extent: Extent, offset: int, after_tick: int) -> Iterator[tuple[Touch, int]]:
        """Each touch later than `after_tick` that shares a byte with the extent, one of them writing, and that byte."""
        for ranges in (self._writes, self._reads) if extent.writes else (self._writes,):
            for start, stop, touch in ranges.overlapping(offset, offset + extent.span):
                if touch.command.tick > after_tick:
                    shared = first_shared_byte(extent, offset, Extent("", "read", stop - start), start)
                    if shared is not None:
                        yield touch, shared
        for touch in self._strided.values():
            if touch.command.tick > after_tick and (extent.writes or touch.extent.writes):
                shared = first_shared_byte(extent, offset, touch.extent, touch.offset)
                if shared is not None:
                    yield touch, shared

    def forget(self, start: int, stop: int) -> None:
        self._reads.clear(start, stop)
        self._writes.clear(start, stop)
        self._strided = {key: touch for key, touch in self._strided.items() if not start <= touch.offset < stop}
