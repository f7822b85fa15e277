"""Hints for collectives. Each changes the parts of every rank alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from xpusim.analysis.hints.changes import Candidate, Change, Run
from xpusim.schema.records import Collective, Meeting
from xpusim.timing.collectives import fixed_and_moving_us
from xpusim.timing.writers import Writers

_SUMS = ("all_reduce", "reduce", "reduce_scatter")
_likeness = attrgetter("kind", "communicator", "dtype", "peer")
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
    """One call takes the place of a batch's last, since the data of that one may not be ready any sooner."""
    ahead = _like_parts_ahead(run)
    meetings = _meetings_at(run, site)
    joining: _Parts = {}
    merged: set[Meeting] = set()
    for meeting, parts in meetings.items():
        earlier = {ahead[index][1].meeting if index in ahead else None for index in parts}
        if len(earlier) == 1 and (previous := earlier.pop()) in meetings:
            joining |= parts
            merged |= {previous, meeting}
    if not joining:
        return None
    edits: dict[int, Collective | None] = {}
    for index, part in sorted(joining.items()):
        place, before = ahead[index]
        edits[index] = replace(part, bytes=(edits.get(place) or before).bytes + part.bytes)
        edits[place] = None
    advice = "Put the data of these back-to-back collectives in one buffer, and make one call, to pay its latency once."
    return Change("merge-collectives", advice, len(merged), edits)


class _Batch:
    """Back-to-back parts that could be one call: they are alike, and none writes bytes that another uses."""

    def __init__(self, index: int, first: Collective) -> None:
        self.last = index, first
        self._used: defaultdict[int, Writers[bool]] = defaultdict(Writers)
        self._written: defaultdict[int, Writers[bool]] = defaultdict(Writers)

    def can_take(self, part: Collective, buffers: Sequence[int]) -> bool:
        if _likeness(self.last[1]) != _likeness(part):
            return False
        return not any(
            any((self._used if writes else self._written)[buffer].of(start, stop))
            for buffer, start, stop, writes in _ranges(part, buffers)
        )

    def add(self, index: int, part: Collective, buffers: Sequence[int]) -> None:
        self.last = index, part
        for buffer, start, stop, writes in _ranges(part, buffers):
            self._used[buffer].put(start, stop, True)
            if writes:
                self._written[buffer].put(start, stop, True)


def _ranges(part: Collective, buffers: Sequence[int]) -> Iterator[tuple[int, int, int, bool]]:
    for operand, buffer in zip(part.operands, buffers):
        if operand.bytes:
            yield buffer, operand.offset, operand.stop, operand.mode != "read"


def _like_parts_ahead(run: Run) -> dict[int, tuple[int, Collective]]:
    """For each part that could join the batch just before it in its stream, that batch's last part and its index."""
    batches: dict[int | None, _Batch] = {}
    ahead = {}
    for index, record in enumerate(run.records.forms):
        batch = batches.pop(getattr(record, "stream", None), None)
        if type(record) is Collective and record.kind not in ("send", "recv", "barrier"):
            buffers = run.records.buffers_of(index)
            if batch and batch.can_take(record, buffers):
                ahead[index] = batch.last
            else:
                batch = _Batch(index, record)
            batch.add(index, record, buffers)
            batches[record.stream] = batch
    return ahead
