"""One device allocation, and the host memory that stands in for it."""

import ctypes
import mmap
from collections.abc import Iterable

import msgspec
import numpy as np

from xpusim.device.memory.history import StreamHistory
from xpusim.device.memory.ranges import ByteSet, Range, RangeMap
from xpusim.device.streams import Stream
from xpusim.schema.records import Memory

UNWRITTEN_BYTE = 0xFF
_CACHE_LINE = 64
# From here up, the host's allocator may refuse a request that it could never back in full.
_UNRESERVED_BYTES = 1 << 30
_MAP_NORESERVE = 0x4000


def untouched_bytes(size: int) -> np.ndarray:
    """Whole pages of zeros, which the host neither backs nor reserves until they are written."""
    try:
        return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.uint8)
    except OSError as error:
        raise MemoryError from error


def aligned_bytes(size: int) -> np.ndarray:
    """Aligned memory that costs nothing until it is touched."""
    if size >= _UNRESERVED_BYTES:
        return untouched_bytes(size)
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE  # NumPy's own ways are slower.
    return raw[skip : skip + size]


class Block(msgspec.Struct, eq=False):
    """A sub-range of a buffer that has bounds of its own."""

    start: int
    size: int
    what: str
    allocated_at: str
    release: str = ""
    """How it ended, if it has."""

    def describe(self) -> str:
        return f"the {self.size}-byte {self.what} was allocated at {self.allocated_at}"


class Buffer(msgspec.Struct, eq=False):
    id: int
    address: int
    size: int
    reserved: int
    """`size` in whole pages: how far an overrun goes unnoticed on the card."""
    place: int
    device: int
    memory: Memory
    allocated_at: str
    may_leak: bool
    what: str
    written: ByteSet = msgspec.field(default_factory=ByteSet)
    histories: dict[Stream, StreamHistory] = msgspec.field(default_factory=dict)
    blocks: RangeMap[Block] | None = None
    backing: np.ndarray | None = None
    """The host memory, once something has needed it."""

    def contents(self) -> np.ndarray:
        if self.backing is None:
            self.backing = aligned_bytes(self.size)
        return self.backing

    def back_whole_pages(self) -> None:
        """Make room for an overrun into the slack of the last page. Earlier views of the contents go stale."""
        if len(self.contents()) < self.reserved:
            pages = aligned_bytes(self.reserved)
            for start, stop in self.written.runs():
                pages[start:stop] = self.contents()[start:stop]
            self.backing = pages

    def poison(self, gaps: Iterable[Range]) -> None:
        """Make unwritten bytes read as NaN. They stay unwritten."""
        for start, stop in gaps:
            self.contents()[start:stop] = UNWRITTEN_BYTE

    def describe(self) -> str:
        return f"the {self.size}-byte {'L3 ' * (self.memory == 'l3')}{self.what} was allocated at {self.allocated_at}"
