"""The hint to keep a line's buffers in L3."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from xpusim.analysis.changes import Candidate, Change, Run
from xpusim.analysis.memory import first_misfit
from xpusim.analysis.render.formatting import byte_size
from xpusim.schema.profile import Profile
from xpusim.schema.records import Allocate, CostedRecord, Launch
from xpusim.timing.cost import Estimate


def l3_candidates(run: Run) -> Iterator[Candidate]:
    records, gains, room = run.records, _gains(run), max(run.profile.l3.regions)
    guesses: defaultdict[str, float] = defaultdict(float)
    for form, start in zip(records.forms, records.starts):
        if type(form) is Allocate and form.memory == "main" and form.bytes <= room:
            guesses[form.site] += gains.get(records.buffers[start], 0.0)
    return (Candidate(guess_us, site, partial(_move_to_l3, gains)) for site, guess_us in guesses.items())


def _gains(run: Run) -> dict[int, float]:
    """By buffer, roughly what the launches on the critical path would save."""
    gains: defaultdict[int, float] = defaultdict(float)
    buffers, starts = run.records.buffers, run.records.starts
    by_estimate: dict[int, list[tuple[int, float]]] = {}
    for activity in run.activities:
        if type(launch := activity.record) is Launch and activity.estimate and activity.index in run.critical:
            if (own := by_estimate.get(id(activity.estimate))) is None:
                own = by_estimate[id(activity.estimate)] = _operand_gains(launch, activity.estimate, run.profile)
            start = starts[activity.index]
            for place, gain_us in own:
                gains[buffers[start + place]] += gain_us
    return gains


def _operand_gains(launch: Launch, estimate: Estimate, profile: Profile) -> list[tuple[int, float]]:
    if not estimate.bytes:
        return []
    saved_us = estimate.main_traffic * (1 / profile.memory.bandwidth_gbs - 1 / profile.l3.bandwidth_gbs) / 1e3
    # Where something else bounds the launch, only its scans and its first load get shorter.
    us_per_byte = saved_us / estimate.bytes * (1.0 if estimate.bound == "memory" else 0.25)
    return [(place, operand.bytes * us_per_byte) for place, operand in enumerate(launch.operands)]


def _move_to_l3(gains: Mapping[int, float], run: Run, site: str) -> Change | None:
    records = run.records
    indexes = records.where(lambda form: type(form) is Allocate and (form.memory == "l3" or form.site == site))
    found = [each for each in records.allocations_and_frees(indexes) if type(each) is Allocate]
    own, in_l3 = (
        [each for each in found if each.memory == "main"],
        [each.buffer for each in found if each.memory == "l3"],
    )
    for allocations, which in _selections(own, gains, max(run.profile.l3.regions)):
        moved = {allocation.buffer: replace(allocation, memory="l3") for allocation in allocations}
        users = records.using([*in_l3, *moved])
        changes = records.allocations_and_frees(users)
        changed = (moved.get(record.buffer, record) if type(record) is Allocate else record for record in changes)
        if first_misfit(changed, "l3", run.profile.l3) is None:
            advice = f"Keep {which} in L3 (XPU_MEM_L3), which has room."
            return Change("l3", advice, len(moved), dict(_commands_using_l3(run, set(users), moved)))
    return None


def _commands_using_l3(run: Run, users: Container[int], moved: Container[int]) -> Iterator[tuple[int, CostedRecord]]:
    for activity in run.activities:
        if activity.index in users and isinstance(command := activity.record, CostedRecord):
            pairs = zip(command.operands, run.records.buffers_of(activity.index))
            operands = tuple([replace(each, memory="l3") if buffer in moved else each for each, buffer in pairs])
            if operands != command.operands:
                yield activity.index, replace(command, operands=operands)


def _selections(
    allocations: list[Allocate], gains: Mapping[int, float], room: int
) -> Iterator[tuple[list[Allocate], str]]:
    """All the buffers of one line and, in case they do not fit together, its most used one. With words for each."""
    if len(allocations) == 1:
        yield allocations, f"the buffer allocated here ({byte_size(allocations[0].bytes)})"
        return
    largest = byte_size(max(allocation.bytes for allocation in allocations))
    yield allocations, f"the {len(allocations):,} buffers allocated here (up to {largest} each)"
    numbered = enumerate(allocations, 1)
    number, best = max(numbered, key=lambda item: gains.get(item[1].buffer, 0.0) * (item[1].bytes <= room))
    yield [best], f"buffer {number:,} of the {len(allocations):,} allocated here ({byte_size(best.bytes)})"
