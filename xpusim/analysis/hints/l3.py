"""The hint to keep a line's buffers in L3."""

from array import array
from collections.abc import Container, Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from xpusim.analysis.hints.changes import Candidate, Change, Run
from xpusim.analysis.portability import first_misfit
from xpusim.analysis.render.formatting import byte_size
from xpusim.schema.profile import Profile
from xpusim.schema.records import Allocate, CostedRecord, Launch, Record
from xpusim.timing.cost import Estimate


def l3_candidates(run: Run) -> Iterator[Candidate]:
    numbers: dict[str, int] = {}

    def site_number(form: Record) -> int:
        if type(form) is Allocate and form.memory == "main":
            return numbers.setdefault(form.site, len(numbers) + 1)
        return 0

    gains_us = _gains_us(run)
    guesses_us = np.bincount(run.records.column(site_number, np.int32), gains_us).tolist()
    return (Candidate(guesses_us[number], site, partial(_move_to_l3, gains_us)) for site, number in numbers.items())


def _gains_us(run: Run) -> np.ndarray:
    """By index, roughly what the critical path would save if an allocation moved to L3. Other records have 0."""
    records, room = run.records, max(run.profile.l3.regions)
    is_critical, operand_gains_us = bytearray(len(records.forms)), array("d")
    by_estimate: dict[int, array[float]] = {}
    for activity in run.activities:
        if type(launch := activity.record) is Launch and activity.estimate and activity.index in run.critical:
            if (own := by_estimate.get(id(activity.estimate))) is None:
                own = by_estimate[id(activity.estimate)] = _operand_gains_us(launch, activity.estimate, run.profile)
            is_critical[activity.index] = True
            operand_gains_us += own
    can_move = records.column(
        lambda form: type(form) is Allocate and form.memory == "main" and form.bytes <= room, bool
    )
    operands, movable = records.buffers_where(np.frombuffer(is_critical, bool)), records.buffers_where(can_move)
    gains_us = np.zeros(len(records.forms))
    gains_us[can_move] = _sums_for(movable, operands, np.asarray(operand_gains_us))
    return gains_us


def _sums_for(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each of `wanted`, the sum of the values that have it as their key."""
    known, is_wanted = np.sort(wanted), np.isin(keys, wanted)
    return np.bincount(known.searchsorted(keys[is_wanted]), values[is_wanted], len(known))[known.searchsorted(wanted)]


def _operand_gains_us(launch: Launch, estimate: Estimate, profile: Profile) -> "array[float]":
    saved_us = estimate.main_traffic * (1 / profile.memory.bandwidth_gbs - 1 / profile.l3.bandwidth_gbs) / 1e3
    # Where something else bounds the launch, only its scans and its first load get shorter.
    us_per_byte = saved_us / (estimate.bytes or 1) * (1.0 if estimate.bound == "memory" else 0.25)
    return array("d", [operand.bytes * us_per_byte for operand in launch.operands])


def _move_to_l3(gains_us: np.ndarray, run: Run, site: str) -> Change | None:
    records = run.records
    own = records.where(lambda form: type(form) is Allocate and form.memory == "main" and form.site == site)
    in_l3 = records.buffers_where(records.column(lambda form: type(form) is Allocate and form.memory == "l3", bool))
    candidates = [each for each in records.allocations_and_frees(own) if type(each) is Allocate]
    for allocations, which in _selections(candidates, gains_us[own]):
        moved = {allocation.buffer: replace(allocation, memory="l3") for allocation in allocations}
        users = records.using([*in_l3.tolist(), *moved])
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


def _selections(allocations: list[Allocate], gains_us: np.ndarray) -> Iterator[tuple[list[Allocate], str]]:
    """All the buffers of one line and, in case they do not fit together, its most used one. With words for each."""
    if len(allocations) == 1:
        yield allocations, f"the buffer allocated here ({byte_size(allocations[0].bytes)})"
        return
    largest = byte_size(max(allocation.bytes for allocation in allocations))
    yield allocations, f"the {len(allocations):,} buffers allocated here (up to {largest} each)"
    best = allocations[place := int(gains_us.argmax())]
    yield [best], f"buffer {place + 1:,} of the {len(allocations):,} allocated here ({byte_size(best.bytes)})"
