"""One step of an optimiser. Each output may be the input that it replaces, and `lr` is one float on the device."""

from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    HostArray,
    In,
    Operand,
    OptionalIn,
    OptionalOut,
    Out,
    Real,
    Recipe,
    Size,
    Value,
    Vector,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, MT, TG, TID, TX, TY, T
from xpusim.kernels.elementwise import optimisers

FAMILY = "elementwise"

FloatIn = In[np.float32]
FloatOut = Out[np.float32]
_ADAM_STEPS = 12
_KNOWN_MODE = {"step": 0, "mode": 2, "bias_correction": 1}


def _replace(len: int, *pairs: tuple[Operand[Any], Operand[Any]]) -> None:
    for old, new in pairs:
        new.writes(len=len).may_coincide_with(old.reads(len=len))


@operator({T: FLOATS})
def sgd(grad: In[T], param: In[T], lr: FloatIn, param_out: Out[T], len: Size) -> Recipe:
    """param - lr grad"""
    _replace(len, (param, param_out))
    return Recipe(vector_work(2 * len), optimisers.sgd, param, grad.reads(len=len), param_out, lr.reads(scalar=1))


# fmt: off


@operator({T: FLOATS, TID: INDICES})
def sparse_sgd(
    grad: In[T], param: In[T], lr: FloatIn, rows: HostArray[TID], param_out: Out[T], row_len: Size, row_count: Size
) -> Recipe:
    """`sgd` on row `rows[i]` with row `i` of `grad`. A row named twice takes both steps. No other is touched."""
    require(rows.size == row_count, f"rows has {rows.size} entries, but row_count is {row_count}")
    height = max(int(rows.values.max()) + 1, 1)
    rows.indexes("rows that it reaches", height)
    grad.reads(row_count=row_count, row_len=row_len)
    param.reads(rows=height, row_len=row_len).only_rows(rows, 0)
    param_out.writes(rows=height, row_len=row_len).only_rows(rows, 0).may_coincide_with(param)
    return Recipe(vector_work(2 * grad.size), optimisers.sparse_sgd, param, grad, rows, param_out, lr.reads(scalar=1))


@operator({T: FLOATS})
def momentum(
    param: In[T], velocity: In[T], grad: In[T], param_out: Out[T], velocity_out: Out[T], len: Size, lr: FloatIn,
    use_nesterov: int, mu: Real, l2_weight_decay: Real = 0.0,  # type: ignore[assignment]
) -> Recipe:
    """With g = grad + decay param, the velocity v becomes mu v + g. The step is lr v, or lr (g + mu v) for Nesterov."""
    _replace(len, (param, param_out), (velocity, velocity_out))
    steps = 4 + 2 * bool(use_nesterov) + 2 * bool(l2_weight_decay)
    return Recipe(
        vector_work(steps * len), optimisers.momentum, param, velocity, grad.reads(len=len), param_out, velocity_out,
        lr.reads(scalar=1), mu, l2_weight_decay, bool(use_nesterov),
    )


def _adam(
    len: int, grad: Operand[Any], inputs: tuple[Operand[Any], ...], outputs: tuple[Operand[Any], ...],
    scalars: optimisers.Adam, param_copy: Any = None, powers_out: tuple[Any, Any] = (None, None),
) -> Recipe:
    """The inputs and the outputs are the parameter and its two moments."""
    _replace(len, *zip(inputs, outputs))
    for scalar in scalars:
        if isinstance(scalar, Operand):
            scalar.reads(scalar=1)
    work = vector_work((_ADAM_STEPS + bool(scalars.decay)) * len)
    return Recipe(work, optimisers.adam, *inputs, grad.reads(len=len), *outputs, param_copy, *powers_out, *scalars)


@operator({T: FLOATS})
def adam(
    grad: In[T], moment1: FloatIn, moment2: FloatIn, param: In[T], beta1_pow: FloatIn, beta2_pow: FloatIn, lr: FloatIn,
    moment1_out: FloatOut, moment2_out: FloatOut, param_out: Out[T], beta1: Real, beta2: Real, eps: Real, len: Size,
) -> Recipe:
    """Step t of Adam, counted from 1. `beta1_pow` and `beta2_pow` hold each beta^t, and the caller advances them."""
    scalars = optimisers.Adam(lr, beta1, beta2, eps, beta1_pow, beta2_pow)
    return _adam(len, grad, (param, moment1, moment2), (param_out, moment1_out, moment2_out), scalars)


@operator({T: FLOATS})
def adamw(
    grad: In[T], moment1: FloatIn, moment2: FloatIn, param: In[T], beta1_pow: FloatIn, beta2_pow: FloatIn, lr: FloatIn,
    moment1_out: FloatOut, moment2_out: FloatOut, param_out: Out[T], beta1: Real, beta2: Real, eps: Real, decay: Real,
    len: Size, lr_ratio: Real = 1.0,  # type: ignore[assignment]
    beta1_pow_out: OptionalOut[np.float32] = NULL, beta2_pow_out: OptionalOut[np.float32] = NULL,
) -> Recipe:
    """`adam` at the rate lr lr_ratio, after `param` has shrunk by that rate times `decay`.

    `beta1_pow_out` and `beta2_pow_out` take the powers for the next step.
    """
    _replace(1, (beta1_pow, beta1_pow_out), (beta2_pow, beta2_pow_out))
    scalars = optimisers.Adam(lr, beta1, beta2, eps, beta1_pow, beta2_pow, decay, lr_ratio)
    outputs = param_out, moment1_out, moment2_out
    return _adam(len, grad, (param, moment1, moment2), outputs, scalars, powers_out=(beta1_pow_out, beta2_pow_out))


@operator({T: FLOATS, TG: FLOATS, MT: ["float32"]}, name="adamw", overload="master")
def adamw_with_master(
    beta1: Value[MT], beta2: Value[MT], eps: Value[MT], decay: Value[MT], lr_ratio: Value[MT],
    beta1_pow: OptionalIn[MT], beta1_pow_value: Value[MT], beta2_pow: OptionalIn[MT], beta2_pow_value: Value[MT],
    moment1: In[MT], moment1_out: Out[MT], moment2: In[MT], moment2_out: Out[MT], lr: In[MT], grad: In[TG],
    param: In[T], param_out: Out[T], master: OptionalIn[MT], master_out: OptionalOut[MT], len: Size,
) -> Recipe:
    """The newer form. A null power stands for the value after it.

    With `master`, the step is taken on that float32 copy: `param` is not read, and `param_out` is `master_out` rounded.
    """
    require(bool(master) == bool(master_out), "master and master_out must both be given, or both be null")
    powers = beta1_pow or beta1_pow_value.number, beta2_pow or beta2_pow_value.number
    scalars = optimisers.Adam(lr, beta1.number, beta2.number, eps.number, *powers, decay.number, lr_ratio.number)
    if master:
        param_out.writes(len=len).may_coincide_with(param.ignores(len=len))
    inputs, outputs = (master or param, moment1, moment2), (master_out or param_out, moment1_out, moment2_out)
    return _adam(len, grad, inputs, outputs, scalars, param_copy=param_out if master else None)


@operator({TX: FLOATS, TY: FLOATS})
def multi_tensor_adam(
    grads: list[Out[TX]], params: list[Out[TX]], moments1: list[Out[TY]], moments2: list[Out[TY]], lens: Vector,
    lr: Real, beta1: Real, beta2: Real, eps: Real, step: int, mode: int, bias_correction: int, weight_decay: Real,
    beta1_pow: Real = 0.9, beta2_pow: Real = 0.99,  # type: ignore[assignment]
) -> Recipe:
    """`adam` in place on several tensors in one launch, with its scalars on the host. `grads` are only read.

    It needs `step` 0, `mode` 2, `bias_correction` 1 and `weight_decay` 0, as Paddle passes them.
    """
    for (name, known), given in zip(_KNOWN_MODE.items(), (step, mode, bias_correction)):
        if given != known:
            raise not_implemented(f"{name} is {given}, and the meaning of any value but {known} is not known")
    if weight_decay:
        raise not_implemented("weight_decay is not 0, and how mode 2 applies it is not known")
    require(lens and min(lens) > 0, f"lens is {list(lens)}; it needs a positive length for each tensor")
    lists: dict[str, list[Out[Any]]] = dict(grads=grads, params=params, moments1=moments1, moments2=moments2)
    for name, tensors in lists.items():
        require(len(tensors) == len(lens), f"{name} has {len(tensors)} entries, but lens has {len(lens)}")
        for tensor, length in zip(tensors, lens):
            (tensor.reads if tensors is grads else tensor.updates)(len=length)
    return Recipe(
        vector_work(_ADAM_STEPS * sum(lens)), optimisers.adam_on_each, len(lens), *params, *moments1, *moments2, *grads,
        lr, beta1, beta2, eps, beta1_pow, beta2_pow,
    )
