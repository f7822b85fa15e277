"""Hints for collectives. Each changes the parts of every rank alike."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from xpusim.analysis.hints.changes import Candidate, Change, Run
from xpusim.analysis.table import RecordTable
from xpusim.schema.records import Collective, Meeting
from xpusim.timing.collectives import fixed_and_moving_us

_SUMS = ("all_reduce", "reduce", "reduce_scatter")
_Parts = dict[int, Collective]


def collective_candidates(run: Run) -> Iterator[Candidate]:
    fixed_us: defaultdict[str, float] = defaultdict(float)
    wide_us: defaultdict[str, float] = defaultdict(float)
    for activity in run.activities:
        if type(part := activity.record) is Collective and activity.estimate and activity.index in run.critical:
            fixed, moving = fixed_and_moving_us(activity.estimate)
            fixed_us[part.site] += fixed
            wide_us[part.site] += moving * _is_wide_sum(part)
    yield from (Candidate(time_us, site, _merge) for site, time_us in fixed_us.items())
    yield from (Candidate(time_us / 2, site, _halve) for site, time_us in wide_us.items())


def _meetings_at(run: Run, site: str) -> dict[Meeting, _Parts]:
    """With all their parts, on whatever line the other ranks make them."""
    parts = {index: record for index, record in enumerate(run.records.forms) if type(record) is Collective}
    meetings: dict[Meeting, _Parts] = {part.meeting: {} for _, part in run.calls(Collective) if part.site == site}
    for index, part in parts.items():
        if part.meeting in meetings:
            meetings[part.meeting][index] = part
    return meetings


def _is_wide_sum(part: Collective) -> bool:
    return part.kind in _SUMS and part.dtype == "float32"


def _halve(run: Run, site: str) -> Change:
    wide = [parts for parts in _meetings_at(run, site).values() if all(map(_is_wide_sum, parts.values()))]
    edits = {index: replace(part, bytes=part.bytes // 2) for parts in wide for index, part in parts.items()}
    advice = "Reduce in bfloat16 or float16, if the result can bear it. The saving leaves out the casts."
    return Change("narrow-collectives", advice, len(wide), edits)


def _merge(run: Run, site: str) -> Change | None:
    ahead = _like_parts_ahead(run)
    kept: _Parts = {}
    merged_into: dict[int, int] = {}
    merged = 0
    meetings = _meetings_at(run, site)
    for parts in meetings.values():
        earlier = {ahead[index][1].meeting if index in ahead else None for index in parts}
        if len(earlier) > 1 or (meeting := earlier.pop()) is None or meeting not in meetings:
            continue
        merged += 1
        for index, part in parts.items():
            place, before = ahead[index]
            first = merged_into[index] = merged_into.get(place, place)
            kept[first] = replace(whole := kept.get(first, before), bytes=whole.bytes + part.bytes)
    if not merged:
        return None
    advice = "Put the data of these back-to-back collectives in one buffer, and make one call, to pay its latency once."
    calls = merged + len({part.meeting for part in kept.values()})
    return Change("merge-collectives", advice, calls, {**kept, **dict.fromkeys(merged_into)})


def _like_parts_ahead(run: Run) -> dict[int, tuple[int, Collective]]:
    """For each part that could be one with the record just before it in its stream, that record and its index."""
    latest: dict[int | None, tuple[int, Collective]] = {}
    ahead = {}
    for index, record in enumerate(run.records.forms):
        before = latest.pop(getattr(record, "stream", None), None)
        if type(record) is Collective and record.kind not in ("send", "recv", "barrier"):
            latest[record.stream] = index, record
            if before and _are_alike(before[1], record) and not _conflict(run.records, before, (index, record)):
                ahead[index] = before
    return ahead


def _are_alike(first: Collective, second: Collective) -> bool:
    return all(getattr(first, name) == getattr(second, name) for name in ("kind", "communicator", "dtype", "peer"))


def _conflict(records: RecordTable, *parts: tuple[int, Collective]) -> bool:
    """Whether one of two parts writes bytes that the other uses."""
    first, second = (zip(part.operands, records.buffers_of(index)) for index, part in parts)
    return any(
        one_buffer == other_buffer
        and (one.mode != "read" or other.mode != "read")
        and one.offset < other.offset + other.bytes
        and other.offset < one.offset + one.bytes
        for (one, one_buffer), (other, other_buffer) in product(first, second)
    )
