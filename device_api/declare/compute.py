"""Runs a plan's kernel on the device's memory, with all that has to happen around it."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from xpusim.checks.maxima import check_max
from xpusim.checks.unwritten import Holes
from xpusim.device.calls import Call
from xpusim.device.memory.claim import Claim
from xpusim.device_api.declare.factors import as_tgemm, recall_weights
from xpusim.device_api.declare.maxima import Largest, read_max
from xpusim.device_api.declare.moving import holes_after_move
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.declare.precision import measure_loss, run_in_float32
from xpusim.device_api.declare.selection import first_rows
from xpusim.device_api.declare.staging import load, store, store_part
from xpusim.kernels import matrix


def compute(
    call: Call, plan: Plan, claims: list[Claim], views: list[Any], staged: Sequence[int], values: Sequence[Any]
) -> Sequence[Holes]:
    """`staged` are the operands that go through a copy. A max pointer that is read stands as its value.

    The claim of an output whose rows the kernel counts is cut down to those, in place.
    """
    arrays = views.copy()
    for index in plan.maxima_read:
        arrays[index] = read_max(claims[index], views[index])
    # A flagged call may write over its own weights, and the precision report needs them unconverted.
    recalled = None if call.flagged or call.state.settings.precision else plan.weights
    for index in staged:
        if index != recalled and index not in plan.maxima_read:
            arrays[index] = load(plan.operands[index], views[index], plan.scale_of(index, arrays))
    for index in plan.indices:
        operand = plan.operands[index]
        if operand.index_check and (problem := operand.index_check(arrays[index])):
            call.flag("out-of-bounds", operand.name, problem)

    holes = holes_after_move(plan, claims, arrays, values) if plan.moved else ()
    is_measured = plan.loses_precision and call.state.settings.precision and not holes
    exact = run_in_float32(plan, arrays, values) if is_measured else None
    data_maxima = _convert_factors(call, plan, claims, arrays, recalled) if plan.factors else {}
    found = plan.run_kernel(arrays, values)
    for index in plan.counted:
        claims[index] = _found_part(call, plan.operands[index].shape[0], claims[index], int(found))

    for index, data in plan.maxima_written:
        largest = found.magnitude if isinstance(found, Largest) else matrix.max_abs(arrays[data])
        arrays[index][:] = _as_stored(largest, views[data].dtype)
    for index in staged:
        if (extent := claims[index].extent).writes:
            result = views[index], arrays[index], plan.scale_of(index, arrays)
            data_max = store(*result) if extent.starts is None else store_part(*result, extent)
            if index in plan.scales:
                data_maxima[plan.scales[index]] = data_max
    for index in plan.maxima_read:
        check_max(call, plan.operands[index].name, arrays[index], data_maxima.get(index))
    if exact:
        measure_loss(call, plan, views, arrays, exact)
    return holes


def _found_part(call: Call, room: int, claim: Claim, found: int) -> Claim:
    extent = claim.extent
    if found > room:
        what = f"the call finds {found} results, but {extent.name} has room for {room} ({extent.origin})"
        call.flag("out-of-bounds", extent.name, what)
    return msgspec.structs.replace(claim, extent=first_rows(extent, min(found, room), room))


def _convert_factors(
    call: Call, plan: Plan, claims: Sequence[Claim], arrays: list[Any], recalled: int | None
) -> dict[int, float | None]:
    """In place. Returns, for the max pointer of each that was quantised, what its data reaches."""
    data_maxima = {}
    for index, max_index in plan.factors.items():
        conversion = arrays[index], plan.tgemm, None if max_index is None else arrays[max_index]
        if index == recalled:
            arrays[index] = recall_weights(call.state.memory.derived, plan.operands[index], claims[index], *conversion)
        else:
            arrays[index] = as_tgemm(*conversion)
        if max_index is not None and isinstance(arrays[index], matrix.Quantised):
            data_maxima[max_index] = arrays[index].data_max
    return data_maxima


def _as_stored(largest: float, dtype: np.dtype) -> Any:
    """Rounding keeps order, so the max of rounded values is the rounded max."""
    with np.errstate(over="ignore"):
        return np.float32(largest).astype(dtype)
