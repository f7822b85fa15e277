"""Splits the slowest path's counts by the kernel's source lines.

Each core tallies its work since the last barrier, in a column for each counter and a row for each line. A kernel's
own code tallies its scalar and vector operations, many at a time, so that an access costs no more for it.
"""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.flags import change_flags
from xpusim.kernels.cluster.layout import COUNTERS, DMA_BYTES, DMAS, VECTOR_OPS, Record
from xpusim.kernels.cluster.raw import int32_at, int64_at, machine_of


@inline
def tally(core: Record, line: int, counter: int, amount: int) -> None:
    int64_at(core.tallies[counter])[line] += amount


@inline
def charge(core: Record, site: int, counter: int, amount: int) -> None:
    """Count work, and tally it on the site's line."""
    core.counts[counter] += amount
    tally(core, int32_at(machine_of(core).site_lines)[site], counter, amount)


@inline
def charge_dma(core: Record, site: int, size: int) -> None:
    machine = machine_of(core)
    line = int32_at(machine.site_lines)[site]
    core.counts[DMAS] += 1
    core.counts[DMA_BYTES] += size
    tally(core, line, DMAS, 1)
    tally(core, line, DMA_BYTES, size)
    int64_at(machine.line_traffic)[line] += size


@inline
def add_to_path(machine: Record, slowest: Record) -> None:
    """At the end of a phase."""
    line_count = machine.line_count
    for counter in range(COUNTERS):
        machine.path[counter] += slowest.counts[counter]
        column, path = int64_at(slowest.tallies[counter]), int64_at(machine.line_path + 8 * counter * line_count)
        for line in range(line_count):
            path[line] += column[line]


@inline
def clear_tallies(machine: Record, core: Record) -> None:
    """While the core still has its counts, which say what columns it has used."""
    size = 8 * machine.line_count
    for counter in range(COUNTERS):
        if counter <= VECTOR_OPS or core.counts[counter]:
            change_flags(core.tallies[counter], size, 0, 0)


@inline
def close_path(machine: Record, is_slowest: bool) -> None:
    """At the end of a cluster."""
    path, slowest = int64_at(machine.line_path), int64_at(machine.line_slowest)
    for entry in range(COUNTERS * machine.line_count):
        if is_slowest:
            slowest[entry] = path[entry]
        path[entry] = 0
