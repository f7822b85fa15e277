"""Runs a plan on the caller's pointers: check, compute, record."""

from collections.abc import Sequence

import numpy as np

from xpusim.device.calls import Call
from xpusim.device.health import check_launchable, kernel_runs, maybe_flip
from xpusim.device.ordering import issue
from xpusim.device.pointers import check_written, mark_written
from xpusim.device_api.codes import Error_t
from xpusim.device_api.context import Context
from xpusim.device_api.declare.binding import Binding, bind
from xpusim.device_api.declare.maxima import check_max, read_max
from xpusim.device_api.declare.plan import Plan
from xpusim.kernels.base.threads import set_thread_count
from xpusim.kernels.matrix import max_abs
from xpusim.schema.records import Launch


def execute(call: Call, context: Context, plan: Plan, addresses: Sequence[int]) -> None:
    state, stream = call.state, context.launch_stream(call)
    binding = bind(call, plan, addresses, context)
    runs = True
    if state.triggers or state.failures:
        check_launchable(call, stream.device, Error_t.RUNTIME_ERROR)
        runs = kernel_runs(call, stream.device)
    if runs:
        for index in plan.inputs:
            check_written(call, binding.claims[index])
        if not state.settings.timing_only:
            _compute(call, plan, binding)
        for index in plan.outputs:
            mark_written(binding.claims[index])
        if state.triggers and plan.outputs:
            maybe_flip(call, binding.claims[plan.outputs[0]])
    issue(call, stream, binding.touched)
    state.last_kernel_cycles[stream.device] = binding.cost[0]
    state.trace.append(
        Launch(
            call.name, stream.device, stream.id, call.site, plan.work, binding.accesses, *binding.cost, *context.units
        )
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
