"""A plan on particular pointers: all of a call that stays the same until one of its buffers is freed."""

from collections.abc import Sequence
from typing import Any

import msgspec

from xpusim.device.calls import Call
from xpusim.device.pointers import Claim, check_overlap, claim
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.plan import Plan
from xpusim.schema.records import Access
from xpusim.timing.cost import estimate_launch


class Binding(msgspec.Struct, gc=False):
    claims: list[Claim]
    touched: list[Claim]
    views: list[Any]
    staged: tuple[int, ...]
    """Kernels take aligned, contiguous arrays that do not change under them, so these go through a copy."""
    accesses: tuple[Access, ...]
    cost: tuple[int, float]


def bind(call: Call, plan: Plan, addresses: Sequence[int], context: ContextState) -> Binding:
    """Check the pointers. A call that repeats a clean one, as most in a loop do, reuses its answer."""
    bindings, key = call.state.memory.bindings, (plan, context.device, context.units, *addresses)
    if binding := bindings.get(key):
        return binding
    claims, buffers = [], set()
    for extent, address in zip(plan.extents, addresses):
        claims.append(place := claim(call, extent, address, context.device))
        buffers.add(place.buffer)
    binding = _bind_claims(call, plan, claims, context.units)
    if len(buffers) < len(claims) and _check_overlaps(call, plan, claims):
        binding.staged = tuple(plan.touched)
    elif call.flagged:
        binding.staged = tuple(index for index in plan.touched if index in plan.staged or claims[index].is_misaligned)
    else:
        bindings.add(key, binding, buffers)
    return binding


def _bind_claims(call: Call, plan: Plan, claims: list[Claim], units: tuple[int | None, int | None]) -> Binding:
    touched, has_data = [], not call.state.settings.timing_only
    views: list[Any] = [None] * len(claims)
    accesses: tuple[Access, ...] = ()
    placement: tuple[Any, ...] = units
    for index, operand, size, mode, span in plan.traffic:
        touched.append(place := claims[index])
        buffer = place.buffer
        accesses += (Access(operand.name, buffer.id, size, mode, place.offset, buffer.memory, span),)
        placement += (buffer.memory,)
        if has_data:
            views[index] = operand.view(buffer.contents(), place.offset)
    if (cost := plan.costs.get(placement)) is None:
        estimate = estimate_launch(call.state.profile, plan.work, accesses, *units)
        cost = plan.costs[placement] = estimate.cycles, round(estimate.bandwidth_gbs, 3)
    return Binding(claims, touched, views, plan.staged, accesses, cost)


def _check_overlaps(call: Call, plan: Plan, claims: Sequence[Claim]) -> bool:
    """Say whether an output overlaps another operand in its buffer, in a call that may go on all the same."""
    sharing: dict[int, list[int]] = {}
    for index in plan.touched:
        sharing.setdefault(claims[index].buffer.id, []).append(index)
    entangled = False
    for output in plan.outputs:
        for other in sharing[claims[output].buffer.id]:
            # Which rows a table gives up depends on values, so an output may lie among the others.
            if (other > output or not claims[other].extent.writes) and other not in plan.selected:
                may_coincide = plan.operands[other] in plan.operands[output].in_place
                entangled |= check_overlap(call, claims[output], claims[other], may_coincide)
    return entangled
