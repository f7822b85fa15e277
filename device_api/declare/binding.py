"""A plan on particular pointers: all of a call that stays the same until some buffer is freed."""

from collections.abc import Sequence
from typing import Any

from xpusim.device.calls import Call
from xpusim.device.pointers import Claim, check_overlap, claim
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.plan import Plan
from xpusim.schema.records import Access
from xpusim.timing.cost import estimate_launch

_CACHED_BINDINGS = 4096


class Binding:
    __slots__ = ("accesses", "claims", "cost", "staged", "touched", "views")

    def __init__(self, call: Call, plan: Plan, addresses: Sequence[int], context: ContextState) -> None:
        device, has_data = context.device, not call.state.settings.timing_only
        claims: list[Claim] = []
        self.claims = claims
        for extent, address in zip(plan.extents, addresses):
            claims.append(claim(call, extent, address, device))

        self.views: list[Any] = [None] * len(claims)
        self.staged = plan.staged
        """Kernels take aligned, contiguous arrays that do not change under them, so these go through a copy."""
        self.touched: list[Claim] = []
        self.accesses: tuple[Access, ...] = ()
        placement: tuple[Any, ...] = context.units
        sharing: dict[int, list[int]] = {}
        for index, access in plan.accesses:
            place = claims[index]
            buffer, offset = place.buffer, place.offset
            self.touched.append(place)
            self.accesses += (
                Access(access.name, buffer.id, access.bytes, access.mode, offset, buffer.memory, access.span),
            )
            placement += (buffer.memory,)
            sharing.setdefault(buffer.id, []).append(index)
            if has_data:
                self.views[index] = plan.operands[index].view(buffer.contents(), offset)
                if offset % place.extent.element_bytes and index not in self.staged:
                    self.staged += (index,)
        if len(sharing) < len(self.touched) and _check_overlaps(call, plan, claims, sharing):
            self.staged = tuple(plan.touched)
        if placement not in plan.costs:
            estimate = estimate_launch(call.state.profile, plan.work, self.accesses, *context.units)
            plan.costs[placement] = estimate.cycles, round(estimate.bandwidth_gbs, 3)
        self.cost = plan.costs[placement]


def bind(call: Call, plan: Plan, addresses: Sequence[int], context: ContextState) -> Binding:
    """Check the pointers. A call that repeats a clean one, as most in a loop do, reuses its answer."""
    bindings, key = call.state.memory.bindings, (plan, context.device, context.units, *addresses)
    binding = bindings.get(key)
    if binding is None:
        binding = Binding(call, plan, addresses, context)
        if len(bindings) >= _CACHED_BINDINGS:
            bindings.clear()
        if not call.flagged:
            bindings[key] = binding
    return binding


def _check_overlaps(call: Call, plan: Plan, claims: Sequence[Claim], sharing: dict[int, list[int]]) -> bool:
    """Say whether an output overlaps another operand in its buffer, in a call that may go on all the same."""
    entangled = False
    for output in plan.outputs:
        for other in sharing[claims[output].buffer.id]:
            # Which rows a table gives up depends on values, so an output may lie among the others.
            if (other > output or not claims[other].extent.writes) and other not in plan.selected:
                may_coincide = plan.operands[other] in plan.operands[output].in_place
                entangled |= check_overlap(call, claims[output], claims[other], may_coincide)
    return entangled
