"""Recognises the activations and the layer norm that exporters spell out for opsets that lack them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xpusim.frontends.onnx.fusion import Values
from xpusim.frontends.onnx.graph import Node

# A pattern is "x" for the activation's input, a number for a constant, or an operator and its operands' patterns.
_ERFS = [("Erf", ("Div", "x", math.sqrt(2))), ("Erf", ("Mul", "x", math.sqrt(0.5)))]
_PATTERNS = [
    ("Swish", ("Mul", "x", ("Sigmoid", "x"))),
    *(("Gelu", ("Mul", ("Mul", "x", ("Add", erf, 1.0)), 0.5)) for erf in _ERFS),
    *(("Gelu", ("Mul", ("Mul", "x", 0.5), ("Add", erf, 1.0))) for erf in _ERFS),
    *(("Gelu", ("Mul", "x", ("Mul", ("Add", erf, 1.0), 0.5))) for erf in _ERFS),
]


def recognise(nodes: list[Node], values: Values) -> list[Node]:
    """Each node that ends a pattern is replaced by one that does all its work. The rest are left, mostly unread."""
    makers: dict[str, Node] = {}
    for node in nodes:
        makers[made := next(filter(None, node.outputs))] = node
        found = _as_layer_norm(node, makers, values) or _into_layer_norm(node, makers, values)
        makers[made] = found or _as_one_activation(node, makers, values)
    return list(makers.values())


def _as_layer_norm(node: Node, makers: Mapping[str, Node], values: Values) -> Node | None:
    """(x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)"""

    def operands(name: str, op: str) -> list[str]:
        return makers[name].inputs if name in makers and makers[name].op == op else ["", ""]

    def number(name: str) -> float | None:
        return values[name].item() if isinstance(values.get(name), np.ndarray) and values[name].size == 1 else None

    if node.op != "Div":
        return None
    centred, deviation = node.inputs
    x, mean = operands(centred, "Sub")
    variance, epsilon = sorted(operands(operands(deviation, "Sqrt")[0], "Add"), key=lambda name: name not in makers)
    squares = operands(variance, "ReduceMean")[0]
    base, exponent = operands(squares, "Pow")
    is_square = (base, number(exponent)) == (centred, 2) or operands(squares, "Mul") == [centred, centred]
    if not (x and is_square and operands(mean, "ReduceMean")[0] == x and number(epsilon) is not None):
        return None
    shape, kept = values[x].shape, values[mean].shape
    if values[x].dtype.kind in "iu" or values[variance].shape != kept or values[node.outputs[0]].shape != shape:
        return None
    for axis in reversed(range(len(shape))):
        if kept == (*shape[:axis], *[1] * (len(shape) - axis)):
            attributes = {"axis": axis, "epsilon": number(epsilon)}
            return replace(node, op="LayerNormalization", name=makers[mean].name, inputs=[x], attributes=attributes)
    return None


def _into_layer_norm(node: Node, makers: Mapping[str, Node], values: Values) -> Node | None:
    """The constant scale of a layer norm that has none yet, or its bias."""
    slot = {"Mul": 1, "Add": 2}.get(node.op)
    for normed, name in (node.inputs, node.inputs[::-1]) if slot else ():
        norm, constant = makers.get(normed), values[name]
        if not (slot and norm and norm.op == "LayerNormalization" and norm.outputs == [normed]):
            continue
        fits = (
            isinstance(constant, np.ndarray)
            and constant.shape == values[normed].shape[norm.attributes.get("axis", -1) :]
        )
        if fits and len(norm.inputs) <= slot:
            return replace(norm, inputs=[*[*norm.inputs, ""][:slot], name], outputs=node.outputs)
    return None


def _as_one_activation(node: Node, makers: Mapping[str, Node], values: Mapping[str, Any]) -> Node:
    """The node that does the work of the pattern that ends in `node`, or else `node`."""

    def matches(pattern: Any, name: str, x: str) -> bool:
        if isinstance(pattern, str):
            return name == x
        if isinstance(pattern, float):
            value = values[name]
            return (
                isinstance(value, np.ndarray) and value.size == 1 and math.isclose(value.item(), pattern, rel_tol=1e-6)
            )
        if name not in makers or makers[name].op != pattern[0]:
            return False
        inputs = makers[name].inputs
        orders = [inputs] if pattern[0] == "Div" else [inputs, inputs[::-1]]
        return any(all(matches(part, each, x) for part, each in zip(pattern[1:], order)) for order in orders)

    if node.op != "Mul":
        return node
    result = node.outputs[0]
    candidates = [
        *node.inputs,
        *(each for name in node.inputs if name in makers for each in makers[name].inputs if each),
    ]
    for x in candidates:
        for op, pattern in _PATTERNS:
            if values[x].shape == values[result].shape and matches(pattern, result, x):
                return replace(node, op=op, inputs=[x], attributes={})
    return node
