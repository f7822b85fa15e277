"""Finds races between cores on shared and global memory.

Each cell of a memory holds the stamps of a write and of a read. Two accesses are ordered if they are one core's, or
one cluster's with a barrier between. Cells start large, and split when an access begins or ends inside one.
"""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import MAX_CLUSTERS, MAX_CORES, MAX_SITES, Problem, Record, Use
from xpusim.kernels.cluster.raw import copy_bytes, int64_at, subroutine

COARSEST_GRAIN = 12

# A stamp's fields, from its low bits up: site, use, core, cluster, and the count of barriers passed.
_USE_UNIT = MAX_SITES
_CORE_UNIT = 4 * _USE_UNIT
_CLUSTER_UNIT = _CORE_UNIT * MAX_CORES
_EPOCH_UNIT = _CLUSTER_UNIT * MAX_CLUSTERS
_CORE_BITS, _CLUSTER_BITS, _EPOCH_BITS = _CLUSTER_UNIT - _CORE_UNIT, _EPOCH_UNIT - _CLUSTER_UNIT, -_EPOCH_UNIT
_ATOMIC_BITS = Use.ATOMIC * _USE_UNIT


def read_stamp(stamp: int) -> tuple[int, Use, int, int]:
    """The site, the use, the core and the cluster."""
    use = Use(stamp % _CORE_UNIT // _USE_UNIT)
    return stamp % _USE_UNIT, use, (stamp & _CORE_BITS) // _CORE_UNIT, (stamp & _CLUSTER_BITS) // _CLUSTER_UNIT


@inline
def stamp_for(epoch: int, cluster: int, core: int) -> int:
    return epoch * _EPOCH_UNIT + cluster * _CLUSTER_UNIT + core * _CORE_UNIT


@inline
def _is_unordered(earlier: int, now: int) -> bool:
    differs = earlier ^ now
    return earlier != 0 and (differs & _CLUSTER_BITS != 0 or (differs & _EPOCH_BITS == 0 and differs & _CORE_BITS != 0))


@inline
def _is_own(earlier: int, now: int) -> bool:
    """By this core, since its last barrier."""
    return earlier != 0 and earlier ^ now < _CORE_UNIT


@inline
def cell_range(memory: Record, start: int, stop: int) -> tuple[int, int]:
    return start >> memory.grain, stop + (1 << memory.grain) - 1 >> memory.grain


@subroutine
def _split_cells(memory: Record, edges: int) -> None:
    grain = memory.grain
    while edges & (1 << grain) - 1:
        grain -= 1
    pieces = 1 << memory.grain - grain
    first, last = cell_range(memory, memory.low, memory.high)
    # The last cell may be a part of one, and stamps past the end would outlive `forget_accesses`.
    end = memory.size + (1 << grain) - 1 >> grain
    for address in (memory.writers, memory.readers):
        stamps = int64_at(address)
        # From the end, since each cell moves up.
        for cell in range(last - 1, first - 1, -1):
            stamp = stamps[cell]
            if stamp:
                stamps[cell] = 0
                for piece in range(cell * pieces, min((cell + 1) * pieces, end)):
                    stamps[piece] = stamp
    memory.grain = grain


@subroutine
def note_access(core: Record, site: int, use: int, pointer: int, memory: Record, start: int, stop: int) -> bool:
    """Report any race. Says whether this core's own accesses since the barrier could conflict with this one."""
    edges = start if stop == memory.size else start | stop
    if edges & (1 << memory.grain) - 1:
        _split_cells(memory, edges)
    memory.low, memory.high = min(memory.low, start), max(memory.high, stop)
    writers, readers = int64_at(memory.writers), int64_at(memory.readers)
    now = core.stamp + use * _USE_UNIT + site
    follows_own = False
    first, last = cell_range(memory, start, stop)
    for cell in range(first, last):
        writer, reader, rival = writers[cell], readers[cell], 0
        follows_own |= _is_own(writer, now)
        if _is_unordered(writer, now) and writer & now & _ATOMIC_BITS != _ATOMIC_BITS:
            rival = writer
        # A core runs once from barrier to barrier, so of unordered accesses the earliest meets every later rival.
        if use == Use.READ:
            if not _is_unordered(reader, now):
                readers[cell] = now
        else:
            follows_own |= _is_own(reader, now)
            if _is_unordered(reader, now):
                rival = reader
            if writer == 0 and memory.undo:
                at = cell << memory.grain
                copy_bytes(memory.undo + at, memory.data + at, min(1 << memory.grain, memory.size - at))
            if use == Use.WRITE or writer == 0 or (writer ^ now) & _EPOCH_BITS:
                writers[cell] = now
        if rival:
            report(core, site, Problem.RACE, use, pointer, max((cell << memory.grain) - start, 0), rival)
    return follows_own


@subroutine
def forget_accesses(memory: Record) -> None:
    writers, readers = int64_at(memory.writers), int64_at(memory.readers)
    first, last = cell_range(memory, memory.low, memory.high)
    for cell in range(first, last):
        # Storing to every cell would make the host back those between the accesses.
        if writers[cell]:
            writers[cell] = 0
        if readers[cell]:
            readers[cell] = 0
    memory.low, memory.high, memory.grain = memory.size, 0, COARSEST_GRAIN
