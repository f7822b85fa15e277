"""Bytes that nothing has written: which they are, where they began, and who reads them."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xpusim.device.calls import Call
from xpusim.device.memory.buffer import Buffer
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.ranges import Edges, Range, RangeMap, as_ranges

_MOST_ORIGINS = 3
_MOST_TRACED_RUNS = 64
"""More runs than this are given their origins together, as one range."""


class Holes(NamedTuple):
    """The parts of a command's output that it moved unwritten bytes to."""

    buffer: Buffer
    edges: Edges
    origins: tuple[str, ...]


def unwritten_runs(claim: Claim) -> list[Range]:
    written = claim.buffer.written
    if claim.stop <= written.prefix or written.covers(claim.offset, claim.stop):
        return []
    if claim.extent.run_bytes is None:
        return written.gaps(claim.offset, claim.stop)
    return as_ranges(written.missing(claim.extent.edges(claim.offset)))


def check_written(call: Call, claim: Claim) -> None:
    """Flag a read of unwritten bytes. If the call may go on, they read as NaN."""
    if gaps := unwritten_runs(claim):
        call.flag("uninitialized-read", claim.extent.name, *describe_unwritten(claim, gaps))
        if not call.state.settings.timing_only:
            claim.buffer.poison(gaps)


def describe_unwritten(claim: Claim, gaps: Sequence[Range]) -> tuple[str, ...]:
    extent, offset = claim.extent, claim.offset
    total = extent.touched_bytes // extent.element_bytes
    missing = -(-sum(stop - start for start, stop in gaps) // extent.element_bytes)
    unit = "byte" if extent.element_bytes == 1 else "value"
    first = (gaps[0][0] - offset) // extent.element_bytes
    what = f"only {total - missing} of {total} {unit}s of {extent.name} were written"
    dimensions = f" ({extent.origin})" if extent.origin else ""
    holder = claim.buffer.describe_holder(offset)
    origins = origins_of([(claim.buffer, gaps)]) if claim.buffer.origins else ()
    moves = describe_origins(each for each in origins if each != holder)
    return f"{what}{dimensions}, and the first unwritten is {unit} {first}", holder, *moves


def describe_origins(origins: Iterable[str]) -> list[str]:
    return [f"they were moved here from memory that was never filled: {each}" for each in origins]


def origins_of(unwritten: Iterable[tuple[Buffer, Sequence[Range]]]) -> tuple[str, ...]:
    """The first few allocations where these unwritten runs began."""
    found: list[str] = []
    for buffer, gaps in unwritten:
        for start, stop in gaps[:_MOST_TRACED_RUNS]:
            moved_here = list(buffer.origins.overlapping(start, stop)) if buffer.origins else []
            if sum(last - first for first, last, _ in moved_here) < stop - start:
                found.append(buffer.describe_holder(start))
            found += [origin for _, _, origins in moved_here for origin in origins]
    return tuple(dict.fromkeys(found))[:_MOST_ORIGINS]


def labelled_holes(output: Claim, labels: np.ndarray, origins: Mapping[int, tuple[str, ...]]) -> list[Holes]:
    """`labels` has a byte for each of the output's: 0 if it is written, or else the key of its origins."""
    borders = np.flatnonzero(np.diff(labels, prepend=np.uint8(0), append=np.uint8(0)))
    if len(borders) <= 2 * _MOST_TRACED_RUNS:
        runs = [(run, int(labels[run[0]])) for run in itertools.pairwise(borders) if labels[run[0]]]
        return [Holes(output.buffer, output.offset + np.array(run), origins[label]) for run, label in runs]
    edges = np.flatnonzero(np.diff(labels != 0, prepend=False, append=False))
    pooled = (origin for label in np.unique(labels[borders[:-1]]).tolist() if label for origin in origins[label])
    return [Holes(output.buffer, output.offset + edges, tuple(dict.fromkeys(pooled))[:_MOST_ORIGINS])]


def mark_written(claim: Claim) -> None:
    written = claim.buffer.written
    if claim.extent.run_bytes is None:
        written.add(claim.offset, claim.stop)
    elif not written.covers(claim.offset, claim.stop):
        written.add_runs(claim.extent.edges(claim.offset))


def mark_holes(holes: Holes) -> None:
    buffer, edges, origins = holes
    if len(edges):
        buffer.written.remove_runs(edges)
        if buffer.origins is None:
            buffer.origins = RangeMap()
        for start, stop in as_ranges(edges if len(edges) <= 2 * _MOST_TRACED_RUNS else edges[[0, -1]]):
            buffer.origins.assign(start, stop, origins)
