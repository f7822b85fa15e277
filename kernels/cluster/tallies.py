"""Splits the slowest path's counts by the kernel's source lines.

Each core tallies its work since the last barrier, in a column for each counter and a row for each line. A kernel's
own code tallies its scalar and vector operations, many at a time, so that an access costs no more for it.
"""

from xpusim.kernels.base.compiler import inline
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
    charge(core, site, DMAS, 1)
    charge(core, site, DMA_BYTES, size)
    int64_at(machine.line_traffic)[int32_at(machine.site_lines)[site]] += size


@inline
def close_tallies(machine: Record, core: Record, is_slowest: bool) -> None:
    """At the end of a phase, while the core still has its counts."""
    line_count = machine.line_count
    for counter in range(COUNTERS):
        if counter <= VECTOR_OPS or core.counts[counter]:
            column, path = int64_at(core.tallies[counter]), int64_at(machine.line_path + 8 * counter * line_count)
            for line in range(line_count if is_slowest else 0):
                path[line] += column[line]
            for line in range(line_count):
                column[line] = 0


@inline
def close_path(machine: Record, is_slowest: bool) -> None:
    """At the end of a cluster."""
    path, slowest = int64_at(machine.line_path), int64_at(machine.line_slowest)
    for entry in range(COUNTERS * machine.line_count):
        if is_slowest:
            slowest[entry] = path[entry]
        path[entry] = 0
