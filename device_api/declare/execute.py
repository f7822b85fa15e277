"""Runs a plan on the caller's pointers: check, compute, record."""

from collections.abc import Sequence

import numpy as np

from xpusim.device.calls import Call
from xpusim.device.pointers import check_written, mark_written
from xpusim.device_api.context import Context
from xpusim.device_api.declare.binding import Binding, bind
from xpusim.device_api.declare.maxima import check_max, read_max
from xpusim.device_api.declare.plan import Plan
from xpusim.kernels.base.threads import set_thread_count
from xpusim.kernels.matrix import max_abs
from xpusim.schema.records import Launch


def execute(call: Call, context: Context, plan: Plan, addresses: Sequence[int]) -> None:
    stream = context.launch_stream(call)
    binding = bind(call, plan, addresses, stream.device)
    for index in plan.inputs:
        check_written(call, binding.claims[index])
    if not call.state.settings.timing_only:
        _compute(call, plan, binding)
    for index in plan.outputs:
        mark_written(binding.claims[index])
    call.state.trace.append(
        Launch(call.name, stream.device, stream.id, call.site, plan.work, binding.accesses, *binding.cost)
    )


def _compute(call: Call, plan: Plan, binding: Binding) -> None:
    arrays = binding.views.copy()
    for index in binding.staged:
        view = arrays[index]
        arrays[index] = np.empty(view.shape, view.dtype) if plan.operands[index].use == "write" else view.copy()
    for index in plan.indices:
        operand = plan.operands[index]
        if operand.index_check and (problem := operand.index_check(arrays[index])):
            call.flag("out-of-bounds", operand.name, problem)
    for index in plan.maxima_in:
        arrays[index] = read_max(binding.claims[index], arrays[index])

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
    for index in binding.staged:
        if index in plan.outputs:
            binding.views[index][...] = arrays[index]
