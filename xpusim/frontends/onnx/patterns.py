"""Recognises the activations that exporters spell out for opsets that lack them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xpusim.frontends.onnx.graph import Node

# A pattern is "x" for the activation's input, a number for a constant, or an operator and its operands' patterns.
_ERFS = [("Erf", ("Div", "x", math.sqrt(2))), ("Erf", ("Mul", "x", math.sqrt(0.5)))]
_PATTERNS = [
    ("Swish", ("Mul", "x", ("Sigmoid", "x"))),
    *(("Gelu", ("Mul", ("Mul", "x", ("Add", erf, 1.0)), 0.5)) for erf in _ERFS),
    *(("Gelu", ("Mul", ("Mul", "x", 0.5), ("Add", erf, 1.0))) for erf in _ERFS),
    *(("Gelu", ("Mul", "x", ("Mul", ("Add", erf, 1.0), 0.5))) for erf in _ERFS),
]


def as_one_activation(node: Node, makers: Mapping[str, Node], values: Mapping[str, Any]) -> Node:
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
