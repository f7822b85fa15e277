"""Runs a plan on the caller's pointers: check, compute, record."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from xpusim.checks.faults import check_launchable, kernel_runs, maybe_flip
from xpusim.device.calls import Call
from xpusim.device.ordering import issue
from xpusim.device.pointers import Claim, check_overlap, check_written, mark_written
from xpusim.device_api.codes import Error_t
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.binding import Binding, bind
from xpusim.device_api.declare.carrying import unwritten_after_move
from xpusim.device_api.declare.debugging import call_numbers, log_call
from xpusim.device_api.declare.maxima import Max, check_max, read_max
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.declare.precision import measure_loss, run_in_float32
from xpusim.device_api.declare.staging import load, store
from xpusim.kernels.base.threads import set_thread_count
from xpusim.kernels.matrix import max_abs
from xpusim.schema.records import Launch


def execute(call: Call, context: ContextState, plan: Plan, addresses: Sequence[int]) -> None:
    state, stream = call.state, context.launch_stream(call)
    binding = bind(call, plan, addresses, context)
    touched = _selected_rows_only(call, plan, binding) if plan.selected else binding.touched
    runs = True
    if state.triggers or state.failures:
        check_launchable(call, stream.device, Error_t.RUNTIME_ERROR)
        runs = kernel_runs(call, stream.device)
    if runs:
        for index in plan.inputs:
            check_written(call, binding.claims[index])
        if context.debug:
            number = next(call_numbers)
            log_call(call, context, plan, binding, number, finished=False)
        moved_gaps = {} if state.settings.timing_only else _compute(call, plan, binding)
        for index in plan.outputs:
            mark_written(binding.claims[index])
        for index in moved_gaps:
            binding.claims[index].buffer.written.remove_from_run(moved_gaps[index])
        if state.triggers and plan.outputs:
            maybe_flip(call, binding.claims[plan.outputs[0]])
        if context.debug:
            log_call(call, context, plan, binding, number, finished=True)
    issue(call, stream, touched)
    state.last_kernel_cycles[stream.device] = binding.cost[0]
    state.trace.append(
        Launch(
            call.name,
            stream.device,
            stream.id,
            call.site,
            plan.work,
            binding.accesses,
            *binding.cost,
            *context.units,
            host=state.thread.host,
        )
    )


def _selected_rows_only(call: Call, plan: Plan, binding: Binding) -> list[Claim]:
    """What the call touches, with each table narrowed to the rows that its ids select. With no data that is none."""
    touched = [binding.claims[index] for index in plan.touched if index not in plan.selected]
    if not call.state.settings.timing_only:
        for table, ids in plan.selected.items():
            rows, whole = plan.operands[table].rows, binding.claims[table]
            assert rows is not None
            touched.append(msgspec.structs.replace(whole, extent=rows.narrow(whole.extent, binding.views[ids])))
            for output in plan.outputs:
                check_overlap(call, binding.claims[output], touched[-1], may_coincide=False)
    return touched


def _compute(call: Call, plan: Plan, binding: Binding) -> dict[int, list[int]]:
    """Run the kernel. Returns where it has moved unwritten bytes to."""
    views, claims = binding.views, binding.claims
    arrays: list[Any] = views.copy()
    set_thread_count(call.state.settings.threads)
    for index in plan.maxima_read:
        arrays[index] = Max(read_max(claims[index], views[index]), plan.tgemm)
    for index in binding.staged:
        if index not in plan.maxima_read:
            arrays[index] = load(plan.operands[index], views[index], _scale(plan, index, arrays))
    for index in plan.indices:
        operand = plan.operands[index]
        if operand.index_check and (problem := operand.index_check(arrays[index])):
            call.flag("out-of-bounds", operand.name, problem)

    moved_gaps = unwritten_after_move(plan, claims, arrays) if plan.moved else {}
    exact = run_in_float32(plan, arrays) if plan.loses_precision and call.state.settings.precision else None
    plan.run_kernel(arrays)

    for index, data in plan.maxima_written:
        arrays[index][:] = _as_stored(max_abs(arrays[data]), views[data].dtype)
    for index in binding.staged:
        if claims[index].extent.writes:
            store(views[index], arrays[index], _scale(plan, index, arrays))
    for index in plan.maxima_read:
        check_max(call, plan.operands[index].name, arrays[index])
    if exact:
        measure_loss(call, plan, views, arrays, exact)
    return moved_gaps


def _scale(plan: Plan, index: int, arrays: Sequence[Any]) -> Max | None:
    return arrays[plan.scales[index]] if index in plan.scales else None


def _as_stored(largest: float, dtype: np.dtype) -> Any:
    """Rounding keeps order, so the max of rounded values is the rounded max."""
    with np.errstate(over="ignore"):
        return np.float32(largest).astype(dtype)
