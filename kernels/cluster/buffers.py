"""Declaring buffers on the chip, and checking a pointer against its buffer."""

from xpusim.kernels.cluster.flags import change_flags
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import (
    ANY_SPACE,
    BUFFER_SHIFT,
    ELEMENT_MASK,
    FIRST_GROUP,
    IN_FLIGHT,
    NEVER_WRITTEN,
    VECTOR_BYTES,
    Element,
    Problem,
    Record,
    Space,
    Use,
)
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_at,
    buffer_of,
    element_bytes,
    element_of,
    machine_of,
    memory_of,
    offset_of,
    subroutine,
)

_MOST_ELEMENTS = 1 << 56


@subroutine
def _place(core: Record, site: int, pointer: int, count: int, space: int, base: int, used: int, capacity: int) -> int:
    """Put the pointer's buffer after the `used` bytes from `base`, and return how many are used then."""
    if count <= 0:
        report(core, site, Problem.BAD_COUNT, 0, pointer, count, 0)
        return used
    size = min(count, _MOST_ELEMENTS) * element_bytes(pointer)
    alignment = VECTOR_BYTES if size >= VECTOR_BYTES else element_bytes(pointer)
    start = used + (-used & alignment - 1)
    if start + size > capacity:
        report(core, site, Problem.NO_ROOM, 0, pointer, size, start + size)
        return used
    buffer = buffer_of(core, pointer)
    buffer.memory, buffer.start, buffer.size, buffer.uses = space, base + start, size, Use.READ | Use.WRITE
    flags = memory_of(core, space).flags + buffer.start
    if space == Space.LOCAL and not core.in_flight:
        change_flags(flags, size, 0, NEVER_WRITTEN)
    else:
        change_flags(flags, size, IN_FLIGHT, NEVER_WRITTEN)
    return start + size


@subroutine
def release_down_to(core: Record, buffer_id: int) -> None:
    """End the local buffers that were declared after this one. 0 stands for the start of the kernel."""
    while core.newest_buffer and core.newest_buffer != buffer_id:
        buffer = buffer_at(core.buffers, core.newest_buffer - FIRST_GROUP)
        buffer.uses = 0
        core.newest_buffer = buffer.below


@Service
def declare_local(core: Record, site: int, buffer_id: int, count: int, like: int) -> int:
    machine, pointer = machine_of(core), buffer_id << BUFFER_SHIFT | element_of(like)
    buffer = buffer_of(core, pointer)
    if buffer.uses:
        release_down_to(core, buffer.below)  # As in C, each pass of a loop declares it anew.
    base, used = core.local_start, 0
    if core.newest_buffer:
        newest = buffer_at(core.buffers, core.newest_buffer - FIRST_GROUP)
        used = newest.start + newest.size - base
    used = _place(core, site, pointer, count, Space.LOCAL, base, used, machine.local_bytes)
    machine.local_peak = max(machine.local_peak, used)
    if buffer.uses:
        buffer.below, core.newest_buffer = core.newest_buffer, buffer_id
    return pointer


@Service
def declare_shared(core: Record, site: int, buffer_id: int, count: int, like: int) -> int:
    machine, pointer = machine_of(core), buffer_id << BUFFER_SHIFT | element_of(like)
    buffer = buffer_of(core, pointer)
    if not buffer.uses:
        capacity = memory_of(core, Space.SHARED).size
        machine.shared_used = _place(core, site, pointer, count, Space.SHARED, 0, machine.shared_used, capacity)
        machine.shared_peak = max(machine.shared_peak, machine.shared_used)
    elif count * element_bytes(pointer) != buffer.size:
        report(core, site, Problem.SIZES_DIFFER, 0, pointer, count * element_bytes(pointer), 0)
    return pointer


@Service
def declare_group_shared(core: Record, site: int, buffer_id: int, count: int, like: int) -> int:
    """Every group has it at the same offset. The machine's record holds that, and each core's its own group's place."""
    machine, pointer = machine_of(core), buffer_id << BUFFER_SHIFT | element_of(like)
    common, own = buffer_at(machine.buffers, buffer_id), buffer_of(core, pointer)
    if not common.uses:
        used = _place(core, site, pointer, count, Space.GROUP, 0, machine.group_used, machine.group_bytes)
        machine.group_used, common.start, common.size, common.uses = used, own.start, own.size, own.uses
        for group in range(1, machine.group_count if common.uses else 0):
            flags = memory_of(core, Space.GROUP).flags + group * machine.group_bytes + common.start
            change_flags(flags, common.size, IN_FLIGHT, NEVER_WRITTEN)
    own.memory, own.size, own.uses = Space.GROUP, common.size, common.uses
    own.start = core.index % machine.group_count * machine.group_bytes + common.start
    if common.uses and count * element_bytes(pointer) != common.size:
        report(core, site, Problem.SIZES_DIFFER, 0, pointer, count * element_bytes(pointer), 0)
    return pointer


@Service
def declare_constant(core: Record, site: int, buffer_id: int, size: int, host_address: int) -> int:
    """A table that cores may only read. It has a shared buffer's id, and takes none of the chip's memory."""
    buffer = buffer_at(machine_of(core).buffers, buffer_id)
    buffer.memory, buffer.start, buffer.size, buffer.uses = Space.CONSTANT, host_address, size, Use.READ
    return buffer_id << BUFFER_SHIFT | Element.uint8


@Service
def end_local(core: Record, site: int, buffer_id: int) -> int:
    """End a local buffer, and those that were declared after it."""
    buffer = buffer_at(core.buffers, buffer_id - FIRST_GROUP)
    if buffer.uses:
        release_down_to(core, buffer.below)
    return 0


@Service
def enter_scope(core: Record, site: int) -> int:
    return core.newest_buffer


@Service
def leave_scope(core: Record, site: int, newest_buffer: int) -> int:
    release_down_to(core, newest_buffer)
    return 0


@Service
def cast_pointer(core: Record, site: int, like: int, pointer: int) -> int:
    return pointer & ~ELEMENT_MASK | element_of(like)


@Service
def size_of(core: Record, site: int, like: int) -> int:
    return element_bytes(like)


@subroutine
def is_reachable(core: Record, site: int, use: int, pointer: int, size: int, space: int, alignment: int) -> bool:
    """Whether `size` bytes at the pointer lie in a buffer of that space, or in its slack. If not, the kernel halts."""
    buffer, offset = buffer_of(core, pointer), offset_of(pointer)
    found = min(buffer.memory, Space.GLOBAL.value)
    if not buffer.uses:
        problem, other = Problem.NO_BUFFER, 0
    elif found != space and (space != ANY_SPACE or (found == Space.GLOBAL and not machine_of(core).indexes_global)):
        problem, other = Problem.WRONG_SPACE, space
    elif offset < 0 or size > buffer.size + buffer.slack - offset:
        problem, other = Problem.OUT_OF_RANGE, 0
    elif buffer.address + offset & alignment - 1:
        problem, other = Problem.MISALIGNED, alignment
    elif not buffer.uses & use:
        problem, other = Problem.UNDECLARED_USE, 0
    else:
        return True
    report(core, site, problem, use, pointer, size, other)
    return False
