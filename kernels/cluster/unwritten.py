"""Finding, marking and reporting the bytes that hold nothing, in any memory."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.flags import change_flags
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import CAME_UNWRITTEN, NEVER_WRITTEN, PAGE_BYTES, UNWRITTEN, Problem, Record, Space
from xpusim.kernels.cluster.pages import page_of
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_of,
    machine_of,
    memory_of,
    moved,
    offset_of,
    subroutine,
    uint8_at,
)

ALL_ONES = 0xFF
"""What an unwritten byte reads as."""


@inline
def _flags_of(core: Record, pointer: int) -> int:
    """The address of one byte's flags."""
    buffer = buffer_of(core, pointer)
    position = buffer.start + offset_of(pointer)
    if buffer.memory >= Space.GLOBAL:
        return page_of(machine_of(core), buffer.memory, position).flags + (position & PAGE_BYTES - 1)
    return memory_of(core, buffer.memory).flags + position


@inline
def unwritten_flags(core: Record, pointer: int) -> int:
    return uint8_at(_flags_of(core, pointer))[0] & UNWRITTEN


@subroutine
def set_unwritten(core: Record, pointer: int, flags: int) -> None:
    """Give these UNWRITTEN flags, which may be none, to a byte that has just been stored."""
    buffer = buffer_of(core, pointer)
    if flags and buffer.memory >= Space.GLOBAL:
        page_of(machine_of(core), buffer.memory, buffer.start + offset_of(pointer)).got_unwritten = True
        flags = CAME_UNWRITTEN
    change_flags(_flags_of(core, pointer), 1, ~UNWRITTEN, flags)


@subroutine
def blank_unwritten(core: Record, pointer: int, size: int) -> None:
    """Make the bytes of a range on the chip that were never written all ones, before they are copied.

    They hold what an earlier core or launch left there, which must not decide whether two writes are equal.
    """
    buffer = buffer_of(core, pointer)
    if buffer.memory >= Space.GLOBAL:
        return
    memory, position = memory_of(core, buffer.memory), buffer.start + offset_of(pointer)
    data, flags = uint8_at(memory.data + position), uint8_at(memory.flags + position)
    for byte in range(size):
        if flags[byte] & NEVER_WRITTEN:
            data[byte] = ALL_ONES


@inline
def note_carry(core: Record) -> None:
    """The core has taken unwritten bytes from where another core may yet write."""
    machine = machine_of(core)
    machine.met_unwritten = machine.carried_unwritten = True


@subroutine
def report_unwritten(core: Record, site: int, use: int, pointer: int, wanted: int) -> None:
    """Report the first byte from the pointer on that has one of the `wanted` flags."""
    while not unwritten_flags(core, pointer) & wanted:
        pointer = moved(pointer, 1)
    if buffer_of(core, pointer).memory != Space.LOCAL:
        machine_of(core).met_unwritten = True
    found = unwritten_flags(core, pointer) & wanted
    report(core, site, Problem.UNWRITTEN, use, pointer, _flags_of(core, pointer), found)


@Service
def use_unset(core: Record, site: int) -> int:
    """The core uses a scalar that was never set. The site's name is the scalar's."""
    report(core, site, Problem.UNSET, 0, 0, 0, 0)
    return 0
