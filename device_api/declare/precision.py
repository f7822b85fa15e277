"""Measures what a quantised or half-precision launch loses against the same call in float32."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpusim.checks.precision import Loss
from xpusim.device.calls import Call
from xpusim.device_api.declare.maxima import Max, MaxOut, dequantise
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.dtypes import HALVES, storage_type

_FLOAT16_MAX = 65504.0


class Exact(NamedTuple):
    outputs: dict[int, np.ndarray]
    saturated_inputs: dict[str, float]


def run_in_float32(plan: Plan, arrays: Sequence[Any]) -> Exact:
    """It runs before the call itself, which may overwrite its own inputs."""
    twins: list[Any] = [Max(array.value, "float32") if isinstance(array, Max) else array for array in arrays]
    for index in plan.outputs:
        operand = plan.operands[index]
        # A cast's kernel takes a half output as bits, and does the rounding itself.
        is_rounded = operand.type in HALVES and arrays[index].itemsize == 2
        twins[index] = np.empty(operand.shape, np.float32) if is_rounded else arrays[index].copy()
    plan.run_kernel(twins, "float32")

    saturated = {}
    for index in plan.inputs:
        operand = plan.operands[index]
        if operand.factor_max is not None and arrays[index].dtype == np.float32:
            if plan.tgemm == "float16":
                saturated[operand.name] = _share_above(arrays[index], _FLOAT16_MAX)
            elif plan.tgemm.startswith("int") and operand.factor_max:
                saturated[operand.name] = _share_above(
                    arrays[index], arrays[plan.operands.index(operand.factor_max)].value
                )
    results = [index for index in plan.outputs if not isinstance(plan.operands[index], MaxOut)]
    return Exact({index: twins[index] for index in results if twins[index].dtype == np.float32}, saturated)


def measure_loss(call: Call, plan: Plan, views: Sequence[Any], arrays: Sequence[Any], exact: Exact) -> None:
    saturated = exact.saturated_inputs.copy()
    relative_error = max_error = 0.0
    for index, want in exact.outputs.items():
        operand = plan.operands[index]
        scale = arrays[plan.scales[index]] if index in plan.scales else None
        if scale or operand.type == "float16":
            saturated[operand.name] = _share_above(want, scale.value if scale else _FLOAT16_MAX)
        stored = dequantise(views[index], scale) if scale else views[index].view(storage_type(operand.type))
        finite = np.isfinite(want)
        want = want[finite].astype(np.float64)
        errors = np.nan_to_num(np.abs(stored[finite].astype(np.float64) - want), nan=np.inf, posinf=np.inf)
        if errors.any():
            with np.errstate(divide="ignore"):
                relative_error = max(relative_error, float(np.linalg.norm(errors) / np.linalg.norm(want)))
            max_error = max(max_error, float(errors.max()))
    if exact.outputs:
        worst = max(saturated, key=saturated.__getitem__, default="")
        share = saturated.get(worst, 0.0)
        types = ", ".join(dict.fromkeys((*plan.work.dtypes, *filter(None, [plan.work.tgemm]))))
        span = next(reversed(call.state.open_spans.values()), "")
        call.state.losses.add(
            Loss(
                call.name,
                call.site,
                span,
                types,
                plan.work.dims,
                relative_error,
                max_error,
                share,
                worst if share else "",
            )
        )


def _share_above(values: np.ndarray, limit: float) -> float:
    return float(np.count_nonzero(np.abs(values) > limit) / values.size)
