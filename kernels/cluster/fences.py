"""Fences, and the accesses that needed one."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.flags import change_flags
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import (
    DMA_WAITS,
    FULL_FENCE,
    GLOBAL_FENCE,
    IN_FLIGHT,
    LOADED,
    LOCAL_FENCE,
    NOWHERE,
    OVERLAPPED_SCALAR_OPS,
    OVERLAPPED_VECTOR_OPS,
    SCALAR_OPS,
    SHARED_FENCE,
    STORED,
    TRANSFER,
    VECTOR_OPS,
    Problem,
    Record,
    Space,
    Use,
)
from xpusim.kernels.cluster.pages import note_global_access
from xpusim.kernels.cluster.races import note_access
from xpusim.kernels.cluster.raw import (
    Service,
    address_of,
    buffer_of,
    copy_bytes,
    machine_of,
    memory_of,
    moved,
    offset_of,
    subroutine,
    transfer_at,
    uint8_at,
)
from xpusim.kernels.cluster.stamps import CARRIED, GUARDED
from xpusim.kernels.cluster.tallies import charge

_TRANSFER_BYTES = TRANSFER.itemsize


@inline
def fence_of(space: int) -> int:
    """No source says which bit covers group memory, so either does."""
    return (
        LOCAL_FENCE if space == Space.LOCAL else SHARED_FENCE if space == Space.SHARED else LOCAL_FENCE | SHARED_FENCE
    )


@inline
def count_overlap(core: Record) -> None:
    """Credit the work since the last call to the DMAs that were in flight."""
    if core.in_flight:
        core.counts[OVERLAPPED_SCALAR_OPS] += core.counts[SCALAR_OPS] - core.counts_at_issue[0]
        core.counts[OVERLAPPED_VECTOR_OPS] += core.counts[VECTOR_OPS] - core.counts_at_issue[1]
    core.counts_at_issue[0], core.counts_at_issue[1] = core.counts[SCALAR_OPS], core.counts[VECTOR_OPS]


@inline
def complete(core: Record, mask: int) -> bool:
    """End the core's accesses to the mask's memories, and its DMAs with an end there. Says whether there was a DMA."""
    has_pending = core.in_flight != 0 or core.unfenced_high != 0
    return has_pending and _complete(core, mask)


@subroutine
def _complete(core: Record, mask: int) -> bool:
    count_overlap(core)
    if mask & LOCAL_FENCE and core.unfenced_high:
        start = core.local_flags + core.unfenced_low
        change_flags(start, core.unfenced_high - core.unfenced_low, ~(LOADED | STORED), 0)
        core.unfenced_low, core.unfenced_high, core.is_busy = NOWHERE, 0, True
    waited, left = False, 0
    for entry in range(core.in_flight):
        transfer = transfer_at(core.transfers, entry)
        if mask & (GLOBAL_FENCE | fence_of(transfer.space)):
            change_flags(memory_of(core, transfer.space).flags + transfer.position, transfer.size, ~IN_FLIGHT, 0)
            waited = True
        else:
            if left < entry:
                copy_bytes(address_of(transfer_at(core.transfers, left)), address_of(transfer), _TRANSFER_BYTES)
            left += 1
    core.in_flight = left
    return waited


@Service
def fence(core: Record, site: int, mask: int) -> int:
    if complete(core, mask):
        charge(core, site, DMA_WAITS, 1)
    return 0


@subroutine
def meet_transfers(core: Record, site: int, use: int, pointer: int, size: int, is_harmless: int) -> None:
    """Check an access against the core's own DMAs in flight. Those of other cores are met through their stamps.

    A store is harmless if it leaves the bytes of a DMA's source as they were.
    """
    buffer = buffer_of(core, pointer)
    start = buffer.start + offset_of(pointer)
    for entry in range(core.in_flight - 1, -1, -1):
        transfer = transfer_at(core.transfers, entry)
        if buffer.memory == transfer.space:
            position, length, is_target = transfer.position, transfer.size, transfer.incoming != 0
        elif buffer.memory == transfer.global_memory:
            position, length, is_target = transfer.global_position, transfer.global_size, transfer.incoming == 0
        else:
            continue
        first = max(start, position)
        if first < min(start + size, position + length) and (is_target or use != Use.READ):
            if machine_of(core).inserts_fences:
                charge(core, site, DMA_WAITS, complete(core, FULL_FENCE))
                return
            problem = Problem.PAST_BARRIER if transfer.passed_barrier else Problem.IN_FLIGHT
            problem = Problem.EQUAL_IN_FLIGHT if is_harmless else problem
            report(core, site, problem, use, moved(pointer, first - start), 1, transfer.site)


@subroutine
def report_unfenced(core: Record, site: int, use: int, pointer: int, size: int, wanted: int) -> None:
    """Report the first of a DMA's local bytes that has one of the `wanted` flags."""
    flags = uint8_at(memory_of(core, Space.LOCAL).flags + buffer_of(core, pointer).start + offset_of(pointer))
    for byte in range(0 if machine_of(core).inserts_fences else size):
        if flags[byte] & wanted:
            report(core, site, Problem.UNFENCED, use, moved(pointer, byte), 1, flags[byte] & wanted)
            return


@subroutine
def outlast_barrier(core: Record) -> None:
    """A barrier is no fence, so what is still in flight is stamped again, to meet the accesses that follow."""
    stamp = core.stamp
    core.stamp = stamp & ~GUARDED | CARRIED
    for entry in range(core.in_flight):
        transfer = transfer_at(core.transfers, entry)
        transfer.passed_barrier = True
        if machine_of(core).inserts_fences:
            continue
        if transfer.global_size:
            use, start = Use.READ if transfer.incoming else Use.WRITE, transfer.global_position
            note_global_access(
                core, transfer.site, use, 0, transfer.global_memory, start, start + transfer.global_size, 0
            )
        if transfer.space != Space.LOCAL:
            use, start = Use.WRITE if transfer.incoming else Use.READ, transfer.position
            note_access(core, transfer.site, use, 0, memory_of(core, transfer.space), start, start + transfer.size, 0)
    core.stamp = stamp
