"""Measures what a quantised or half-precision launch loses against the same call in float32."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpusim.checks.precision import Loss
from xpusim.device.calls import Call
from xpusim.device_api.declare.factors import as_tgemm
from xpusim.device_api.declare.maxima import MaxOut, dequantise
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.declare.recipe import Tgemm
from xpusim.device_api.dtypes import HALVES, storage_type

_FLOAT16_MAX = 65504.0


class Exact(NamedTuple):
    outputs: dict[int, np.ndarray]
    saturated_inputs: dict[str, float]


def run_in_float32(plan: Plan, arrays: Sequence[Any], values: Sequence[Any]) -> Exact:
    """It runs before the call itself, which may overwrite its own inputs."""
    twins = list(arrays)
    maxima = {index: None if maximum is None else arrays[maximum] for index, maximum in plan.factors.items()}
    for index, maximum in maxima.items():
        twins[index] = as_tgemm(arrays[index], "float32", maximum)
    for index in plan.outputs:
        operand = plan.operands[index]
        # A cast's kernel takes a half output as bits, and does the rounding itself.
        is_rounded = operand.type in HALVES and arrays[index].itemsize == 2
        twins[index] = np.empty(operand.shape, np.float32) if is_rounded else arrays[index].copy()
    plan.kernel(*("float32" if isinstance(each, Tgemm) else each for each in plan.kernel_arguments(twins, values)))

    saturated = {}
    for index, maximum in maxima.items():
        limit = _FLOAT16_MAX if plan.tgemm == "float16" else maximum if plan.tgemm.startswith("int") else None
        if limit is not None and arrays[index].dtype == np.float32:
            saturated[plan.operands[index].name] = _share_above(arrays[index], limit)
    results = [index for index in plan.outputs if not isinstance(plan.operands[index], MaxOut)]
    return Exact({index: twins[index] for index in results if twins[index].dtype == np.float32}, saturated)


def measure_loss(call: Call, plan: Plan, views: Sequence[Any], arrays: Sequence[Any], exact: Exact) -> None:
    saturated = exact.saturated_inputs.copy()
    relative_error = max_error = 0.0
    for index, want in exact.outputs.items():
        operand = plan.operands[index]
        scale = plan.scale_of(index, arrays)
        if scale is not None or operand.type == "float16":
            saturated[operand.name] = _share_above(want, _FLOAT16_MAX if scale is None else scale)
        stored = views[index].view(storage_type(operand.type)) if scale is None else dequantise(views[index], scale)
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
