"""Runs a plan on the caller's pointers: check, compute, record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.device.calls import Call, Refused
from xpusim.device.pointers import Claim, access_record, check_overlap, check_written, claim, mark_written
from xpusim.device.streams import Stream
from xpusim.device_api.codes import Error_t
from xpusim.device_api.context import Context
from xpusim.device_api.declare.maxima import check_max, read_max
from xpusim.device_api.declare.plan import Plan
from xpusim.kernels.base.threads import set_thread_count
from xpusim.kernels.matrix import max_abs
from xpusim.schema.records import Launch
from xpusim.timing.cost import estimate_launch


def execute(call: Call, context: Context, plan: Plan, addresses: Sequence[int]) -> None:
    stream = context.launch_stream(call)
    claims = [claim(call, extent, address, stream.device) for extent, address in zip(plan.extents, addresses)]
    entangled = _check_overlaps(call, plan, claims)
    for index in plan.inputs:
        check_written(call, claims[index])
    if not call.state.settings.timing_only:
        try:
            _compute(call, plan, claims, entangled)
        except MemoryError:
            raise Refused("the host has too little memory to emulate it", Error_t.RUNTIME_ERROR) from None
    for index in plan.outputs:
        mark_written(claims[index])
    _record(call, stream, plan, claims)


def _check_overlaps(call: Call, plan: Plan, claims: Sequence[Claim]) -> bool:
    """Say whether an output overlaps another argument in a call that may go on all the same."""
    entangled = False
    for output in plan.outputs:
        for other in plan.touched:
            checked_already = other <= output and other in plan.outputs
            if claims[other].buffer is claims[output].buffer and not checked_already:
                may_coincide = plan.operands[other] in plan.operands[output].in_place
                entangled |= check_overlap(call, claims[output], claims[other], may_coincide)
    return entangled


def _compute(call: Call, plan: Plan, claims: Sequence[Claim], entangled: bool) -> None:
    arrays: list[Any] = [None] * len(claims)
    write_backs = []
    for index in plan.touched:
        operand, (extent, buffer, offset) = plan.operands[index], claims[index]
        array = view = operand.view(buffer.contents(offset + extent.span), offset)
        if entangled or operand.strides or offset % extent.element_bytes:
            # Kernels take aligned, contiguous arrays that do not change under them.
            array = np.empty(view.shape, view.dtype) if extent.use == "write" else view.copy()
            if index in plan.outputs:
                write_backs.append((view, array))
        arrays[index] = array

    for index in plan.indices:
        operand = plan.operands[index]
        if operand.index_check and (problem := operand.index_check(arrays[index])):
            call.flag("out-of-bounds", operand.name, problem)
    for index in plan.maxima_in:
        arrays[index] = read_max(claims[index], arrays[index])

    set_thread_count(call.state.settings.threads)
    if plan.kernel:
        arguments = plan.arguments.copy()
        for slot, index in plan.array_arguments:
            arguments[slot] = arrays[index]
        plan.kernel(*arguments)

    for index in plan.maxima_in:
        check_max(call, plan.operands[index].name, arrays[index])
    for index, data in plan.maxima_out:
        arrays[index][:] = max_abs(arrays[data])
    for view, array in write_backs:
        view[...] = array


def _record(call: Call, stream: Stream, plan: Plan, claims: Sequence[Claim]) -> None:
    operands = tuple([access_record(claims[index]) for index in plan.touched])
    placement = tuple([operand.memory for operand in operands])
    if placement not in plan.estimates:
        estimate = estimate_launch(call.state.profile, plan.work, operands)
        plan.estimates[placement] = estimate.cycles, round(estimate.bandwidth_gbs, 3)
    cycles, bandwidth = plan.estimates[placement]
    call.state.trace.append(
        Launch(call.name, stream.device, stream.id, call.site, plan.work, operands, cycles, bandwidth)
    )
