"""What a fused operator does to its product: act(scale * product + bias + branch)."""

from typing import Any, NamedTuple

import numpy as np

from xpusim.device_api.declare import Activation, Late, Operand, not_implemented, require
from xpusim.device_api.enums import WITH_REAL_PARAMETER, act_enum
from xpusim.kernels import elementwise

# No public source says what these compute.
_UNKNOWN = (act_enum.LIMIT_EXP, act_enum.GELU_GRAD_PHASE1, act_enum.SWISH_GLU, act_enum.SWISH_GLU_GPT_FC)


class Fusion(NamedTuple):
    """The last arguments of a product's kernel. The operands reach `finish` as arrays."""

    scale: Operand[Any] | None = None
    bias: Operand[Any] | None = None
    branch: Operand[Any] | None = None
    activation: str | None = None
    parameter: Late | None = None


def activation_kernel(act: Activation) -> tuple[str | None, Late | None]:
    """The activation's name among the unary kernels, and its parameter if it has one."""
    require(act.type in list(act_enum), f"act is {act.type}, which is no activation")
    kind = act_enum(act.type)
    if kind in _UNKNOWN:
        raise not_implemented(f"the fused activation {kind.name} is not implemented")
    if kind == act_enum.LINEAR:
        return None, None
    return kind.name.lower(), act.parameter.then(np.float32) if kind in WITH_REAL_PARAMETER else None


def finish(
    result: np.ndarray,
    scale: np.ndarray | None,
    bias: np.ndarray | None,
    branch: np.ndarray | None,
    activation: str | None,
    parameter: np.float32 | None,
) -> None:
    """In place on `result`, whose axis 1 is the channels."""
    result = result.reshape(*result.shape[:2], -1)
    if scale is not None:
        with np.errstate(all="ignore"):
            result *= scale[:, None]
    if bias is not None or branch is not None or activation:
        branch = None if branch is None else branch.reshape(result.shape)
        elementwise.finish(result, bias, branch, activation, *(() if parameter is None else (parameter,)))
