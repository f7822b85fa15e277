"""A plan on particular pointers: all of a call that stays the same until some buffer is freed."""

from collections.abc import Sequence
from typing import Any

from xpusim.device.calls import Call
from xpusim.device.pointers import Claim, check_overlap, claim
from xpusim.device_api.context import Context
from xpusim.device_api.declare.plan import Plan
from xpusim.schema.records import Access
from xpusim.timing.cost import estimate_launch

_CACHED_BINDINGS = 4096


class Binding:
    __slots__ = ("accesses", "claims", "cost", "staged", "touched", "views")

    def __init__(self, call: Call, plan: Plan, addresses: Sequence[int], context: Context) -> None:
        device, has_data = context.device_id, not call.state.settings.timing_only
        claims: list[Claim] = []
        self.claims = claims
        for extent, address in zip(plan.extents, addresses):
            claims.append(claim(call, extent, address, device))
        entangled = False
        for output, other, may_coincide in plan.exclusive:
            if claims[output].buffer is claims[other].buffer:
                entangled |= check_overlap(call, claims[output], claims[other], may_coincide)

        self.views: list[Any] = [None] * len(claims)
        self.staged: tuple[int, ...] = ()
        """Kernels take aligned, contiguous arrays that do not change under them, so these go through a copy."""
        self.touched: list[Claim] = []
        self.accesses: tuple[Access, ...] = ()
        placement: tuple[Any, ...] = context.units
        for index, operand, size, mode in plan.footprint:
            place = claims[index]
            buffer, offset = place.buffer, place.offset
            self.touched.append(place)
            self.accesses += (Access(operand.name, buffer.id, size, mode, offset, buffer.memory),)
            placement += (buffer.memory,)
            if has_data:
                self.views[index] = operand.view(buffer.contents(), offset)
                if entangled or operand.strides or offset % place.extent.element_bytes:
                    self.staged += (index,)
        if placement not in plan.costs:
            estimate = estimate_launch(call.state.profile, plan.work, self.accesses, *context.units)
            plan.costs[placement] = estimate.cycles, round(estimate.bandwidth_gbs, 3)
        self.cost = plan.costs[placement]


def bind(call: Call, plan: Plan, addresses: Sequence[int], context: Context) -> Binding:
    """Check the pointers. A call that repeats a clean one, as most in a loop do, reuses its answer."""
    bindings, key = call.state.memory.bindings, (plan, context.device_id, context.units, *addresses)
    binding = bindings.get(key)
    if binding is None:
        binding = Binding(call, plan, addresses, context)
        if len(bindings) >= _CACHED_BINDINGS:
            bindings.clear()
        if not call.flagged:
            bindings[key] = binding
    return binding
