"""One device allocation, and the host memory that stands in for it."""

import ctypes
import mmap
from collections.abc import Iterable

import msgspec
import numpy as np

from xpusim.device.memory.history import History
from xpusim.device.memory.ranges import ByteSet, Range, RangeMap
from xpusim.schema.records import Memory

UNWRITTEN_BYTE = 0xFF
_CACHE_LINE = 64
# Below this, aligning takes longer than a kernel gains from it.
_SMALLEST_ALIGNED = 1 << 14
# From here up, the host's allocator may refuse a request that it could never back in full.
_UNRESERVED_BYTES = 1 << 30
_MAP_NORESERVE = 0x4000


def untouched_bytes(size: int) -> np.ndarray:
    """Whole pages of zeros, which the host neither backs nor reserves until they are written."""
    try:
        return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.uint8)
    except OSError as error:
        raise MemoryError from error


def start_of(array: np.ndarray) -> int:
    """The address of a writable array with some bytes. NumPy's own way takes three times as long."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))


def aligned_bytes(size: int) -> np.ndarray:
    """Aligned memory that costs nothing until it is touched."""
    if size >= _UNRESERVED_BYTES:
        return untouched_bytes(size)
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    skip = -start_of(raw) % _CACHE_LINE
    return raw[skip : skip + size]


def describe_allocation(size: int, memory: Memory, what: str, site: str) -> str:
    return f"the {size}-byte {'L3 ' * (memory == 'l3')}{what} was allocated at {site}"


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
    what: str
    may_leak: bool = False
    written: ByteSet = msgspec.field(default_factory=ByteSet)
    version: int = 0
    """It rises whenever the contents may have changed."""
    pointer_checks: int = 0
    """How often an operator's pointer into it has been checked."""
    history: History = msgspec.field(default_factory=History)
    history_offset: int = 0
    """Buffers that stand for parts of one workspace share its history, and this is where in it each begins."""
    blocks: RangeMap[Block] | None = None
    origins: RangeMap[tuple[str, ...]] | None = None
    """For unwritten bytes that were moved here, the allocations where they began."""
    backing: np.ndarray | None = None
    """The host memory, once something has needed it."""
    inexact: ByteSet | None = None
    """In a timing-only run, the bytes of a small buffer that were not computed, or were computed from such bytes."""

    def contents(self) -> np.ndarray:
        if self.backing is None:
            self.backing = np.empty(self.size, np.uint8) if self.size < _SMALLEST_ALIGNED else aligned_bytes(self.size)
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
            self.version += 1
            self.contents()[start:stop] = UNWRITTEN_BYTE

    def describe(self) -> str:
        return describe_allocation(self.size, self.memory, self.what, self.allocated_at)

    def describe_holder(self, offset: int) -> str:
        """The block that has this byte, or else the buffer."""
        return ((self.blocks and self.blocks.at(offset)) or self).describe()
