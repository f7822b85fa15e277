"""Element-wise operators and reductions."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx

from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import FLOATS, HALVES
from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import arithmetic, movement
from xpusim.frontends.lowering.arithmetic import cast, unary
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.onnx.graph import Node, supports
from xpusim.frontends.onnx.operators.calls import binary, scale, widened
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.ops.attributes import choice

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


def _activation(node: ScopedNode, otherwise: Callable[[ScopedNode], Tensor] | None = None) -> Tensor:
    function = _function_of(node.plain, node.scope.values)
    if otherwise and (function is None or node[0].dtype.kind in "iu"):
        return otherwise(node)
    assert function
    out = node.target.empty(node.shape(0), node[0].dtype)
    return unary(node.target, function[0], node[0], *function[1:], None, node.target.new_max(out), out=out)


def _unary(node: ScopedNode) -> Tensor:
    return cast(node.target, unary(node.target, _UNARY[node.op], widened(node.target, node[0])), node[0].dtype)


def _chain(node: ScopedNode, name: str = "") -> Tensor:
    return functools.reduce(functools.partial(binary, node, name or _BINARY[node.op]), node.tensors())


def _pow(node: ScopedNode) -> Tensor | np.ndarray:
    """Mixed types are meant to meet in float64, which the device lacks. float32 would lose an integer's digits."""
    x, exponent = node.tensors()
    common = x.dtype if x.dtype == exponent.dtype or x.dtype.name not in HALVES else np.dtype(np.float32)
    if x.dtype.kind in "iu" and exponent.dtype.kind not in "iu":
        exponents = node.host(1).astype(np.float64)
        if np.any(exponents != np.floor(exponents)):
            with np.errstate(all="ignore"):
                return np.asarray(node.host(0) ** exponents).astype(x.dtype)
    power = binary(node, "pow", cast(node.target, x, common), cast(node.target, exponent, common))
    return cast(node.target, power, x.dtype)


def _clip(node: ScopedNode) -> Tensor:
    x = node[0]
    if x.dtype.kind == "f" and all(node.is_constant(index) for index in (1, 2) if node.has(index)):
        return unary(node.target, "clip", x, node.setting(1, "min", -np.inf), node.setting(2, "max", np.inf))
    for index, name in (1, "max"), (2, "min"):
        x = binary(node, name, x, node[index]) if node.has(index) else x
    return x


def _hard_sigmoid(node: ScopedNode) -> Tensor:
    return unary(node.target, "clip", scale(node, node[0], node.get("alpha", 0.2), node.get("beta", 0.5)), 0, 1)


def _swish(node: ScopedNode) -> Tensor:
    return binary(node, "mul", node[0], unary(node.target, "sigmoid", scale(node, node[0], node.get("alpha"))))


def _prelu(node: ScopedNode) -> Tensor:
    x, slope = node.tensors()
    if x.dtype.kind in "iu":
        return movement.where(node.target, binary(node, "less_than", x, 0), _chain(node, "mul"), x)
    return node.target.written_by("prelu", [x, slope], x.shape, dims(x.shape), dims(slope.shape))


def _reduced_axes(node: ScopedNode) -> list[int]:
    return node.ints(1, "axes") or ([] if node.get("noop_with_empty_axes") else list(range(node[0].ndim)))


def _log_sum_exp(node: ScopedNode) -> Tensor:
    """ONNX's function body avoids overflow in float64. This takes out the largest value instead."""
    target, x, axes = node.target, cast(node.target, node[0], np.float32), _reduced_axes(node)
    supports(node[0].dtype.name in FLOATS, f"the type {node[0].dtype}")
    limit = float(np.finfo(np.float32).max)
    top = unary(target, "clip", arithmetic.reduce(target, "max", x, axes, True), -limit, limit)
    total = arithmetic.reduce(
        target, "sum", unary(target, "exp", binary(node, "sub", x, top)), axes, node.get("keepdims", 1)
    )
    return cast(target, binary(node, "add", unary(target, "log", total), top.view(total.shape)), node[0].dtype)


def _reduce(node: ScopedNode) -> Tensor:
    x, name, axes = node[0], _REDUCTIONS[node.op], _reduced_axes(node)
    if x.dtype == np.bool_:
        name = {"max": "any", "min": "all"}[name]
    out = arithmetic.reduce(node.target, name, widened(node.target, x) if x.size else x, axes, node.get("keepdims", 1))
    return cast(node.target, out, x.dtype)


def _cumsum(node: ScopedNode) -> Tensor:
    x, flags = node[0], (bool(node.get(name)) for name in ("reverse", "exclusive"))
    return node.target.written_by("cumsum", [x], x.shape, dims(x.shape), *flags, axis_of(node.setting(1), x.ndim))


def _argmax(node: ScopedNode) -> Tensor:
    x, axis, keep = widened(node.target, node[0]), axis_of(node.get("axis", 0), node[0].ndim), node.get("keepdims", 1)
    if not node.get("select_last_index"):
        return arithmetic.argmax(node.target, x, axis, keep)
    ranges = [range(size)[:: -1 if each == axis else 1] for each, size in enumerate(x.shape)]
    from_end = arithmetic.argmax(node.target, movement.take_ranges(node.target, x, ranges), axis, keep)
    return scale(node, from_end, -1, x.shape[axis] - 1)


LOWERINGS: Lowerings = {
    **dict.fromkeys(_UNARY, _unary),
    **dict.fromkeys(_BINARY, _chain),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("Sigmoid", "Tanh", "HardSwish", "Gelu", "LeakyRelu"), _activation),
    "Relu": lambda node: _activation(node, lambda node: binary(node, "max", node[0], 0)),
    "Clip": lambda node: _activation(node, _clip),
    "HardSigmoid": lambda node: _activation(node, _hard_sigmoid),
    "Swish": lambda node: _activation(node, _swish),
    "PRelu": _prelu,
    "Elu": lambda node: unary(node.target, "elu", node[0], node.get("alpha", 1.0)),
    "Softplus": lambda node: unary(node.target, "softplus", node[0]),
    "Mish": lambda node: unary(node.target, "mish", node[0]),
    "Softsign": lambda node: unary(node.target, "softsign", node[0]),
    "Celu": lambda node: unary(node.target, "celu", node[0], node.get("alpha", 1.0)),
    "Selu": lambda node: unary(node.target, "selu", node[0], node.get("gamma", 1.050701), node.get("alpha", 1.6732632)),
    "ReduceLogSumExp": _log_sum_exp,
    "Round": lambda node: unary(node.target, "round", node[0], 0),
    "CumSum": _cumsum,
    "Mean": lambda node: scale(node, _chain(node, "add"), 1 / len(node.inputs)),
    "Pow": _pow,
    "IsNaN": lambda node: node.target.written_by("isnan", [node[0]], node.shape(0), node[0].size, dtype=np.bool_),
    "Where": lambda node: movement.where(node.target, *node.tensors()),
    "Cast": lambda node: cast(node.target, node[0], onnx.helper.tensor_dtype_to_np_dtype(node.get("to"))),
    "CastLike": lambda node: cast(node.target, node[0], node.value(1).dtype),
    "ArgMax": _argmax,
}
