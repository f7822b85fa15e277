"""A plan on particular pointers: all of a call that stays the same until one of its buffers is freed."""

from collections.abc import Sequence
from typing import Any

from xpusim.checks.overlap import check_overlap
from xpusim.checks.pointers import claim
from xpusim.checks.unwritten import Holes
from xpusim.device.calls import Call
from xpusim.device.issuer import issuer
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream
from xpusim.device.submit import Command
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.compute import compute
from xpusim.device_api.declare.plan import Plan, Traffic
from xpusim.device_api.declare.price import Price
from xpusim.device_api.declare.steering import run_if_it_steers
from xpusim.kernels.base.threads import set_thread_count
from xpusim.schema.records import Access
from xpusim.trace.writer import encode_operands

_CHECKS_OF_A_TEMPORARY = 4
"""A buffer that is used more often is likely to last, as weights do."""


class OperatorCommand(Command):
    plan: Plan
    claims: list[Claim]
    views: list[Any]
    staged: Sequence[int]
    """Kernels take aligned, contiguous arrays that do not change under them, so these go through a copy."""
    price: Price
    encoded_accesses: bytes
    arguments: list[Any] | None
    """The kernel's, if they are the same at every use and nothing has to happen around it."""

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        settings, plan = call.state.settings, self.plan
        if settings.timing_only:
            run_if_it_steers(call, plan, self.claims, self.staged, values)
            return ()
        set_thread_count(settings.threads)
        if self.arguments is not None:
            plan.kernel(*self.arguments)
        elif self.staged or not plan.is_only_a_kernel:
            return compute(call, plan, self.claims, self.views, self.staged, values)
        else:
            plan.run_kernel(self.views, values)
        return ()

    def record(self, call: Call, stream: Stream) -> bytes:
        state, price = call.state, self.price
        state.last_kernel_cycles[stream.device] = price.cycles
        ends = price.line_ends.get((call.site, stream.id, state.thread.host, issuer.frontend))
        return self.encoded_accesses.join(ends or price.new_line_ends(call, stream))


def prepare(call: Call, plan: Plan, addresses: Sequence[int], context: ContextState, key: Any) -> OperatorCommand:
    """Check the pointers. A clean command is kept under `key`, since most calls in a loop come again."""
    prepared, device, units = call.state.memory.prepared, context.device, context.units
    claims, views, inputs, outputs, touched, accesses, buffers = [], [], [], [], [], [], set()
    placement: tuple[Any, ...] = units
    is_new = False
    for traffic, address in zip(plan.traffic, addresses):
        pointer = traffic, address, device
        place, view, access = prepared.get(pointer) or _check_pointer(call, pointer)
        claims.append(place)
        views.append(view)
        buffers.add(place.buffer)
        if access:
            touched.append(place)
            accesses.append(access)
            placement += (access.memory,)
            if traffic.is_input:
                inputs.append(place)
            if traffic.mode != "read":
                outputs.append(place)
                is_new = is_new or not place.buffer.version
    price = plan.prices.get(placement)
    if price is None:
        price = plan.prices[placement] = Price(call.state.profile, plan.work, accesses, units)
    command = OperatorCommand(
        inputs, outputs, touched, plan, claims, views, plan.staged, price, encode_operands(accesses), None
    )
    if len(buffers) < len(claims) and _check_overlaps(call, plan, claims):
        command.staged = plan.touched
    elif call.flagged:
        command.staged = [index for index in plan.touched if index in plan.staged or claims[index].is_misaligned]
    elif not is_new:  # Most new outputs are freed before their call can come again.
        if plan.is_only_a_kernel and not (plan.staged or plan.late):
            command.arguments = plan.kernel_arguments(views, ())
        prepared.add(key, command, buffers)
    if call.flagged and not call.state.settings.timing_only:  # An overrun moves its buffer's contents.
        for index in plan.touched:
            views[index] = plan.operands[index].view(claims[index].buffer.contents(), claims[index].offset)
    return command


def _check_pointer(call: Call, pointer: tuple[Traffic, int, int]) -> tuple[Claim, Any, Access | None]:
    """Its claim, the kernel's view of it, and its record. Those of weights serve calls on many other buffers."""
    traffic, address, device = pointer
    place = claim(call, traffic.extent, address, device)
    buffer = place.buffer
    if not traffic.is_touched:
        return place, None, None
    view = None if call.state.settings.timing_only else traffic.operand.view(buffer.contents(), place.offset)
    checked = place, view, access_of(traffic, place)
    buffer.pointer_checks += 1
    if buffer.pointer_checks > _CHECKS_OF_A_TEMPORARY and not call.flagged:
        call.state.memory.prepared.add(pointer, checked, (buffer,))
    return checked


def access_of(traffic: Traffic, place: Claim) -> Access:
    buffer, name = place.buffer, traffic.operand.name
    return Access(name, buffer.id, traffic.bytes, traffic.mode, place.offset, buffer.memory, traffic.span)


def _check_overlaps(call: Call, plan: Plan, claims: Sequence[Claim]) -> bool:
    """Say whether an output overlaps another operand in its buffer, in a call that may go on all the same."""
    sharing: dict[int, list[int]] = {}
    for index in plan.touched:
        sharing.setdefault(claims[index].buffer.id, []).append(index)
    entangled = False
    for output in plan.outputs:
        for other in sharing[claims[output].buffer.id]:
            # Which rows of a table are touched depends on values, so another operand may lie among the rest.
            if (other > output or not claims[other].extent.writes) and plan.selected.keys().isdisjoint((output, other)):
                may_coincide = plan.operands[other] in plan.operands[output].in_place
                entangled |= check_overlap(call, claims[output], claims[other], may_coincide)
    return entangled
