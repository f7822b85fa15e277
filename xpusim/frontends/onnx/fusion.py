"""Merges the nodes that follow a convolution, a product or a batch norm into it."""

import collections
import math
from dataclasses import replace
from typing import Any

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.onnx.graph import Deferred, Node, new_constant
from xpusim.frontends.onnx.operators.elementwise import activation_of

Values = dict[str, Any]
Affine = tuple[np.ndarray, np.ndarray]
"""A scale and a shift for each channel."""

_HEADS = ("Conv", "Gemm", "MatMul", "BatchNormalization")


def fuse(nodes: list[Node], values: Values, outputs: list[str]) -> list[Node]:
    """`values` has every tensor's shape, and gains the new constants. A merged node runs where its last part did."""
    readers = collections.Counter([*outputs, *(name for node in nodes for name in node.inputs)])
    by_output: dict[str, Node] = {}
    for node in nodes:
        for name in node.inputs:
            head = by_output.get(name)
            if head and head.op in _HEADS and readers[name] == 1 and (merged := _merge(head, node, values)):
                del by_output[name]
                node = replace(merged, outputs=node.outputs)
                break
        by_output[next(filter(None, node.outputs))] = node
    return list(by_output.values())


def _merge(head: Node, tail: Node, values: Values) -> Node | None:
    if not tail.outputs[0]:  # Only its later outputs are used.
        return None
    result = values[head.outputs[0]]
    if "activation" in head.attributes or values[tail.outputs[0]].shape != result.shape or result.dtype.kind in "iu":
        return None
    if head.op == "MatMul" and len(values[head.inputs[1]].shape) != 2:
        return None
    is_norm = head.op == "BatchNormalization"
    if not is_norm and (activation := activation_of(tail, values)):
        return replace(head, attributes=head.attributes | {"activation": activation})
    if any(head.inputs[3:4]) and not is_norm:
        return None
    axis = result.ndim - 1 if head.op in ("Gemm", "MatMul") else 1
    if head.op == "Gemm" and any(head.inputs[2:3]) and not is_per_channel(values[head.inputs[2]], result, axis):
        return None
    if (affine := _as_affine(tail, values, result, axis)) and _absorbs(head, affine, values):
        return _with_affine(head, affine, values)
    if not is_norm and tail.op in ("Add", "Sum") and len(tail.inputs) == 2:
        (branch,) = set(tail.inputs) - {head.outputs[0]}
        if values[branch].shape == result.shape:
            return replace(head, inputs=[*[*head.inputs, ""][:3], branch, *head.inputs[4:]])
    return None


def _absorbs(head: Node, affine: Affine, values: Values) -> bool:
    """Integer weights cannot be scaled, so they take a shift alone."""
    is_quantised = "quantised" in head.attributes
    changed = head.inputs[2:3] if is_quantised else head.inputs[1:]
    if any(isinstance(values.get(name), Tensor) for name in changed):
        return False
    return not is_quantised or bool(np.all(affine[0] == 1))


def is_per_channel(value: Any, result: Tensor, axis: int) -> bool:
    sizes = enumerate(value.shape, result.ndim - len(value.shape))
    return all(size == 1 or position == axis for position, size in sizes)


def _as_affine(node: Node, values: Values, x: Tensor, axis: int) -> Affine | None:
    constants = [values[name] for name in node.inputs if name and not isinstance(values[name], Tensor)]
    if len(constants) != len(node.inputs) - 1 or x.ndim < 2:
        return None
    if node.op == "BatchNormalization" and axis == 1 and values[node.inputs[0]] is x:
        scale, bias, mean, variance = (each.astype(np.float64) for each in constants)
        with np.errstate(all="ignore"):
            scale = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return scale, bias - mean * scale
    if node.op in ("Add", "Mul") and is_per_channel(constants[0], x, axis):
        vector = np.broadcast_to(constants[0].astype(np.float64).ravel(), x.shape[axis])
        return (np.ones_like(vector), vector) if node.op == "Add" else (vector, np.zeros_like(vector))
    return None


def _with_affine(head: Node, affine: Affine, values: Values) -> Node:
    """Every head takes a factor as its second input, and a bias as its third."""
    scale, shift = affine
    x, factor_name, bias_name, *rest = [*head.inputs, ""][: max(len(head.inputs), 3)]
    attributes = dict(head.attributes)
    if (beta := attributes.pop("beta", 1.0)) and bias_name:
        shift = shift + values[bias_name].ravel() * scale * beta
    if np.any(scale != 1):
        factor = values[factor_name]
        by_column = head.op in ("Gemm", "MatMul") and not attributes.get("transB")
        scale = scale if by_column else scale.reshape(-1, *[1] * (len(factor.shape) - 1))
        factor_name = new_constant(values, _scaled(factor, scale.astype(np.float32)))
    inputs = [x, factor_name, new_constant(values, shift.astype(np.float32)), *rest]
    return replace(head, inputs=inputs, attributes=attributes)


def _scaled(factor: np.ndarray | Deferred, scale: np.ndarray) -> np.ndarray | Deferred:
    def compute() -> np.ndarray:
        return ((factor.compute() if isinstance(factor, Deferred) else factor) * scale).astype(factor.dtype, copy=False)

    return compute() if math.prod(factor.shape) == scale.size else Deferred(factor.shape, factor.dtype, compute)
