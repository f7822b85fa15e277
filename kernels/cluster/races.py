"""Finds races between cores, on every memory but the local ones.

Each cell of a memory holds the stamps of a write and of a read. Cells start large, and split when an access begins or
ends inside one. A core runs once from barrier to barrier, so of unordered accesses the earliest meets every later
rival, and is the one to keep.
"""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.flags import flags_within
from xpusim.kernels.cluster.incidents import drop_incident, report
from xpusim.kernels.cluster.layout import MAX_SITES, UNWRITTEN, Problem, Record, Use
from xpusim.kernels.cluster.raw import (
    copy_bytes,
    incident_at,
    int64_at,
    machine_of,
    moved,
    subroutine,
    uint8_at,
)
from xpusim.kernels.cluster.stamps import (
    CARRIED,
    COVERED,
    GUARDED,
    is_own,
    is_same_cluster,
    is_unordered,
    may_overlap,
    stamp_of,
    use_of,
)

COARSEST_GRAIN = 12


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


@inline
def _cell_bytes(memory: Record, cell: int) -> tuple[int, int]:
    """Its start and its size."""
    start = cell << memory.grain
    return start, min(1 << memory.grain, memory.size - start)


@inline
def _holds(memory: Record, cell: int, source: int) -> bool:
    start, size = _cell_bytes(memory, cell)
    old, new, differences = uint8_at(memory.data + start), uint8_at(source), 0
    for byte in range(size):
        differences |= old[byte] ^ new[byte]
    return differences == 0


@subroutine
def _report_clash(core: Record, now: int, rival: int, pointer: int, memory: Record, cell: int) -> None:
    """`pointer` is to the cell."""
    machine, site, use = machine_of(core), now % MAX_SITES, use_of(now)
    if now & CARRIED:  # It was checked when it began.
        return
    if rival & CARRIED and is_same_cluster(rival, now):
        report(core, site, Problem.PAST_BARRIER, use, pointer, 1, rival % MAX_SITES)
        return
    start, size = _cell_bytes(memory, cell)
    if use != Use.READ and flags_within(memory.flags + start, size) & UNWRITTEN:
        # Those who found these bytes unwritten only came too early.
        machine.raced_on_unwritten = True
        for index in range(machine.incident_count - 1, -1, -1):
            incident = incident_at(machine.incidents, index)
            is_here = incident.problem == Problem.UNWRITTEN and 0 <= incident.size - (memory.flags + start) < size
            if is_here and is_unordered(machine, incident.stamp, now):
                drop_incident(machine, index)
    report(core, site, Problem.RACE, use, pointer, 1, rival)


@inline
def _note_read(core: Record, now: int, pointer: int, memory: Record, cell: int) -> None:
    machine, readers = machine_of(core), int64_at(memory.readers)
    writer, reader = int64_at(memory.writers)[cell], readers[cell]
    misses_writer, misses_reader = is_unordered(machine, writer, now), is_unordered(machine, reader, now)
    if misses_writer and not may_overlap(writer, now):
        if reader & COVERED and use_of(reader) == Use.WRITE and not misses_reader:
            return  # It comes after a write of the same bytes.
        _report_clash(core, now, writer, pointer, memory, cell)
    # Of two reads, the one that fewer writes are safe with is kept.
    if misses_reader:
        if reader & (GUARDED | CARRIED) and not now & (GUARDED | CARRIED) and is_same_cluster(reader, now):
            readers[cell] = now
    elif not (now & GUARDED and is_own(reader, now)):
        saw_older_bytes = reader != 0 and not reader & COVERED and (memory.undo != 0 or is_own(reader, now))
        readers[cell] = now | COVERED if writer and not misses_writer and not saw_older_bytes else now


@subroutine
def _follow_others(core: Record, now: int, pointer: int, memory: Record, cell: int, source: int) -> bool:
    """Check a write to a cell that has stamps, and say whether its own stamp is to replace the writer's."""
    machine, readers = machine_of(core), int64_at(memory.readers)
    writer, reader = int64_at(memory.writers)[cell], readers[cell]
    misses_writer, misses_reader = is_unordered(machine, writer, now), is_unordered(machine, reader, now)
    if now & CARRIED:
        return not misses_writer
    meets_writer = misses_writer and not may_overlap(writer, now)
    meets_reader = misses_reader and not may_overlap(reader, now)
    is_leftover = writer & CARRIED != 0 and is_same_cluster(writer, now)
    may_repeat = not is_leftover if meets_writer else reader & COVERED != 0 and is_own(writer, now)
    repeats = may_repeat and source != 0 and use_of(writer) == Use.WRITE and _holds(memory, cell, source)
    if meets_writer and repeats and not (meets_reader and not reader & COVERED):
        # The first writer's stamp stays, to meet any write of other bytes.
        report(core, now % MAX_SITES, Problem.EQUAL_WRITES, Use.WRITE, pointer, 1, writer)
        readers[cell] = now | COVERED
        return False
    if meets_reader:
        _report_clash(core, now, reader, pointer, memory, cell)
    if meets_writer:
        _report_clash(core, now, writer, pointer, memory, cell)
    if reader & COVERED and not repeats:
        readers[cell] = reader & ~COVERED
    if use_of(now) == Use.ATOMIC and memory.undo and use_of(writer) == Use.WRITE and not misses_reader:
        readers[cell] = writer  # Another cluster's atomic has to meet it still.
    return not now & GUARDED or is_leftover or not (misses_writer or is_own(writer, now))


@subroutine
def _note_each_cell(core: Record, now: int, pointer: int, memory: Record, start: int, stop: int, source: int) -> bool:
    writers, readers = int64_at(memory.writers), int64_at(memory.readers)
    use, follows_own = use_of(now), False
    first, last = cell_range(memory, start, stop)
    for cell in range(first, last):
        writer, reader, further = writers[cell], readers[cell], (cell << memory.grain) - start
        follows_own |= is_own(writer, now)
        if use == Use.READ:
            if writer | reader:
                _note_read(core, now, moved(pointer, further), memory, cell)
            else:
                readers[cell] = now
            continue
        follows_own |= is_own(reader, now)
        if memory.undo and not writer:
            at, size = _cell_bytes(memory, cell)
            copy_bytes(memory.undo + at, memory.data + at, size)
        new_bytes = source + further if source else 0
        if not writer | reader or _follow_others(core, now, moved(pointer, further), memory, cell, new_bytes):
            writers[cell] = now
        if use == Use.ATOMIC and memory.undo and not readers[cell]:
            readers[cell] = now  # The launch's footprint is read from the stamps.
    return follows_own


@inline
def _note_first_access(memory: Record, now: int, start: int, stop: int) -> bool:
    """Stamp all the range's cells at once, and say so, if none of them has a stamp."""
    writers, readers = int64_at(memory.writers), int64_at(memory.readers)
    first, last = cell_range(memory, start, stop)
    for cell in range(first, last):
        if writers[cell] | readers[cell]:
            return False
    stamps = readers if use_of(now) == Use.READ else writers
    for cell in range(first, last):
        stamps[cell] = now
    if memory.undo and use_of(now) == Use.WRITE:
        copy_bytes(memory.undo + start, memory.data + start, stop - start)
    return True


@inline
def note_access(
    core: Record, site: int, use: int, pointer: int, memory: Record, start: int, stop: int, source: int
) -> bool:
    """Report any race. Says whether this core's own accesses since the barrier could conflict with this one.

    `source` is where a write's bytes are now, or 0 if they are not known.
    """
    edges = start if stop == memory.size else start | stop
    if edges & (1 << memory.grain) - 1:
        _split_cells(memory, edges)
    memory.low, memory.high = min(memory.low, start), max(memory.high, stop)
    now = stamp_of(core, use, site)
    if use != Use.ATOMIC and _note_first_access(memory, now, start, stop):
        return False
    return _note_each_cell(core, now, pointer, memory, start, stop, source)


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
