"""A plan on particular pointers: all of a call that stays the same until some buffer is freed."""

from collections.abc import Sequence
from typing import Any

from xpusim.device.calls import Call
from xpusim.device.pointers import Claim, access_record, check_overlap, claim
from xpusim.device_api.context import Context
from xpusim.device_api.declare.plan import Plan
from xpusim.timing.cost import estimate_launch

_CACHED_BINDINGS = 4096


class Binding:
    __slots__ = ("accesses", "claims", "cost", "staged", "touched", "views")

    def __init__(self, call: Call, plan: Plan, addresses: Sequence[int], context: Context) -> None:
        self.claims = claims = [claim(call, *argument, context.device_id) for argument in zip(plan.extents, addresses)]
        entangled = _check_overlaps(call, plan, claims)

        self.views: list[Any] = [None] * len(claims)
        self.staged = []
        """Kernels take aligned, contiguous arrays that do not change under them, so these go through a copy."""
        if not call.state.settings.timing_only:
            for index in plan.touched:
                operand, place = plan.operands[index], claims[index]
                self.views[index] = operand.view(place.buffer.contents(), place.offset)
                if entangled or operand.strides or place.offset % place.extent.element_bytes:
                    self.staged.append(index)

        self.touched = [claims[index] for index in plan.touched]
        self.accesses = tuple(map(access_record, self.touched))
        placement = (context.units, *[access.memory for access in self.accesses])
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


def _check_overlaps(call: Call, plan: Plan, claims: Sequence[Claim]) -> bool:
    """Say whether an output overlaps another argument in a call that may go on all the same."""
    entangled = False
    for output in plan.outputs:
        for other in plan.touched:
            if claims[other].buffer is claims[output].buffer and (other > output or other not in plan.outputs):
                may_coincide = plan.operands[other] in plan.operands[output].in_place
                entangled |= check_overlap(call, claims[output], claims[other], may_coincide)
    return entangled
