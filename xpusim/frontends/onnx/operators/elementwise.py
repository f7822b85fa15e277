"""Element-wise operators and reductions."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx

from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import arithmetic, movement
from xpusim.frontends.lowering.arithmetic import cast, unary
from xpusim.frontends.lowering.target import Target, axis_of
from xpusim.frontends.onnx.graph import Node
from xpusim.frontends.onnx.operators.call import Call, Lowerings
from xpusim.ops.attributes import choice
from xpusim.ops.tensor import Tensor

_UNARY = {
    op: op.lower()
    for op in ("Abs", "Neg", "Sign", "Floor", "Ceil", "Reciprocal", "Sqrt", "Exp", "Log", "Erf", "Sin", "Cos", "Tan")
} | {"Not": "logical_not"}
_BINARY = {op: op.lower() for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Equal")} | {
    "Sum": "add",
    "Less": "less_than",
    "LessOrEqual": "less_equal",
    "Greater": "greater_than",
    "GreaterOrEqual": "greater_equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
}
_REDUCTIONS = {f"Reduce{name.title()}": name for name in ("sum", "mean", "max", "min", "prod", "L2")}
_PLAIN_ACTIVATIONS = {"Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "HardSwish": "hard_swish"}


def _function_of(node: Node, values: Mapping[str, Any]) -> tuple[Any, ...] | None:
    """The xdnn activation that does the node's work, and its parameter if it has one."""
    get = node.attributes.get
    match node.op:
        case "Gelu":
            approximation = choice("approximate", get("approximate", "none"), "none", "tanh")
            return ("approximate_gelu" if approximation == "tanh" else "gelu",)
        case "LeakyRelu":
            return "leaky_relu", get("alpha", 0.01)
        case "HardSigmoid" if get("beta", 0.5) == 0.5:
            return "hard_sigmoid", get("alpha", 0.2)
        case "Swish" if get("alpha", 1.0) == 1:
            return ("swish",)
        case "Clip":
            bounds = [values.get(name) for name in node.inputs[1:]] or [get("min"), get("max")]
            known = [np.asarray(each).item() for each in bounds if isinstance(each, np.ndarray | float)]
            return ("relu6",) if known == [0, 6] else None
    return (_PLAIN_ACTIVATIONS[node.op],) if node.op in _PLAIN_ACTIVATIONS else None


def activation_of(node: Node, values: Mapping[str, Any]) -> Activation_t | None:
    if function := _function_of(node, values):
        return Activation_t(Activation_t.act_enum[function[0].upper()], *function[1:])
    return None


def _activation(call: Call, otherwise: Callable[[Call], Tensor] | None = None) -> Tensor:
    function = _function_of(call.node, call.scope.values)
    if otherwise and (function is None or call[0].dtype.kind in "iu"):
        return otherwise(call)
    assert function
    out = call.target.empty(call.shape(0), call[0].dtype)
    return unary(call.target, function[0], call[0], *function[1:], None, call.target.new_max(out), out=out)


def _widened(target: Target, x: Tensor) -> Tensor:
    """The device computes on no integer narrower than 32 bits."""
    return cast(target, x, np.int32) if x.dtype in (np.int8, np.uint8, np.int16) else x


def binary(call: Call, name: str, x: Tensor, y: Tensor | float) -> Tensor:
    y = y if isinstance(y, Tensor) else call.constant(y, x.dtype)
    out = arithmetic.binary(call.target, name, _widened(call.target, x), _widened(call.target, y))
    return out if out.dtype == np.bool_ else cast(call.target, out, x.dtype)


def scale(call: Call, x: Tensor, factor: float, shift: float = 0.0) -> Tensor:
    return x if (factor, shift) == (1, 0) else unary(call.target, "scale", x, True, factor, shift)


def _unary(call: Call) -> Tensor:
    return cast(call.target, unary(call.target, _UNARY[call.node.op], _widened(call.target, call[0])), call[0].dtype)


def _chain(call: Call, name: str = "") -> Tensor:
    return functools.reduce(functools.partial(binary, call, name or _BINARY[call.node.op]), call.tensors())


def _pow(call: Call) -> Tensor:
    x, exponent = call.tensors()
    common = exponent.dtype if x.dtype.kind == "i" and exponent.dtype.kind == "f" else x.dtype
    power = binary(call, "pow", cast(call.target, x, common), cast(call.target, exponent, common))
    return cast(call.target, power, x.dtype)


def _clip(call: Call) -> Tensor:
    x = call[0]
    if x.dtype.kind == "f" and all(call.is_constant(index) for index in (1, 2) if call.has(index)):
        return unary(call.target, "clip", x, call.setting(1, "min", -np.inf), call.setting(2, "max", np.inf))
    for index, name in (1, "max"), (2, "min"):
        x = binary(call, name, x, call[index]) if call.has(index) else x
    return x


def _hard_sigmoid(call: Call) -> Tensor:
    return unary(call.target, "clip", scale(call, call[0], call.get("alpha", 0.2), call.get("beta", 0.5)), 0, 1)


def _swish(call: Call) -> Tensor:
    return binary(call, "mul", call[0], unary(call.target, "sigmoid", scale(call, call[0], call.get("alpha"))))


def _where_negative(call: Call, replacement: Tensor) -> Tensor:
    return movement.where(call.target, binary(call, "less_than", call[0], 0), replacement, call[0])


def _elu(call: Call) -> Tensor:
    alpha = call.get("alpha", 1.0)
    return _where_negative(call, scale(call, unary(call.target, "exp", call[0]), alpha, -alpha))


def log1p(call: Call, x: Tensor) -> Tensor:
    """log(1 + x), which the device lacks, as asinh((x + x / (1 + x)) / 2). That keeps the digits of a small x."""
    both = binary(call, "add", x, binary(call, "div", x, scale(call, x, 1, 1)))
    return unary(call.target, "asinh", scale(call, both, 0.5))


def _softplus(call: Call) -> Tensor:
    """max(x, 0) + log(1 + exp(-|x|)), which cannot overflow."""
    decay = unary(call.target, "exp", unary(call.target, "neg", unary(call.target, "abs", call[0])))
    return binary(call, "add", unary(call.target, "relu", call[0]), log1p(call, decay))


def _reduce(call: Call) -> Tensor:
    x, name, axes = call[0], _REDUCTIONS[call.node.op], call.ints(1, "axes")
    if not axes and not call.get("noop_with_empty_axes"):
        axes = list(range(x.ndim))
    if x.dtype == np.bool_:
        name = {"max": "any", "min": "all"}[name]
    out = arithmetic.reduce(call.target, name, _widened(call.target, x) if x.size else x, axes, call.get("keepdims", 1))
    return cast(call.target, out, x.dtype)


def _argmax(call: Call) -> Tensor:
    x, axis, keep = _widened(call.target, call[0]), axis_of(call.get("axis", 0), call[0].ndim), call.get("keepdims", 1)
    if not call.get("select_last_index"):
        return arithmetic.argmax(call.target, x, axis, keep)
    ranges = [range(size)[:: -1 if each == axis else 1] for each, size in enumerate(x.shape)]
    from_end = arithmetic.argmax(call.target, movement.take_ranges(call.target, x, ranges), axis, keep)
    return scale(call, from_end, -1, x.shape[axis] - 1)


LOWERINGS: Lowerings = {
    **dict.fromkeys(_UNARY, _unary),
    **dict.fromkeys(_BINARY, _chain),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("Sigmoid", "Tanh", "HardSwish", "Gelu", "LeakyRelu"), _activation),
    "Relu": lambda call: _activation(call, lambda call: binary(call, "max", call[0], 0)),
    "Clip": lambda call: _activation(call, _clip),
    "HardSigmoid": lambda call: _activation(call, _hard_sigmoid),
    "Swish": lambda call: _activation(call, _swish),
    "PRelu": lambda call: _where_negative(call, _chain(call, "mul")),
    "Elu": _elu,
    "Softplus": _softplus,
    "Mish": lambda call: binary(call, "mul", call[0], unary(call.target, "tanh", _softplus(call))),
    "Mean": lambda call: scale(call, _chain(call, "add"), 1 / len(call.node.inputs)),
    "Pow": _pow,
    "IsNaN": lambda call: binary(call, "not_equal", call[0], call[0]),
    "Where": lambda call: movement.where(call.target, *call.tensors()),
    "Cast": lambda call: cast(call.target, call[0], onnx.helper.tensor_dtype_to_np_dtype(call.get("to"))),
    "CastLike": lambda call: cast(call.target, call[0], call.value(1).dtype),
    "ArgMax": _argmax,
}
