"""Works out constants and shapes on the host."""

from typing import Any

import numpy as np
import onnx

from xpusim.frontends.onnx.graph import Node, subgraphs
from xpusim.frontends.onnx.operators import NEVER_FOLDED
from xpusim.frontends.onnx.operators.scope import ScopedNode

_OF_SHAPES = ("Shape", "Size")
_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
# The evaluator lacks their older forms, which this one takes in.
_LEAST_OPSETS = {"QuantizeLinear": 21, "DequantizeLinear": 21}


def folds(node: Node, has_constant_inputs: bool) -> bool:
    if node.op in _OF_SHAPES:
        return True
    if not has_constant_inputs or node.op in _RANDOM or node.op in NEVER_FOLDED:
        return False
    return node.schema() is not None and not subgraphs(node.proto)


def fold(scoped: ScopedNode) -> Any:
    node = scoped.plain
    if node.op == "Shape":
        return np.array(scoped.shape(0)[scoped.get("start", 0) : scoped.get("end")], np.int64)
    if node.op == "Size":
        return np.array(np.prod(scoped.shape(0), dtype=np.int64))
    if node.op == "Constant" and "value" in node.attributes:
        return scoped.get("value")
    if node.op == "ConstantOfShape":  # As a view it takes no memory, however large.
        return np.broadcast_to(scoped.get("value", np.zeros(1, np.float32)).reshape(()), scoped.ints(0))
    if node.op == "Identity":
        return scoped.host(0)
    from onnx.reference import ReferenceEvaluator  # Slow to load, and many models never need it.

    feeds = {name: scoped.scope.values[name] for name in node.inputs if name}
    inputs, outputs = (list(map(onnx.helper.make_empty_tensor_value_info, each)) for each in (feeds, node.proto.output))
    opset = max(node.opset, _LEAST_OPSETS.get(node.op, 0))
    evaluator = ReferenceEvaluator(onnx.helper.make_graph([node.proto], "fold", inputs, outputs), {"": opset})
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in evaluator.run(None, feeds)]
