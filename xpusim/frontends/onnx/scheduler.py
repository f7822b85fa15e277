"""Turns a graph and the shapes of its inputs into a schedule."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from xpusim.device.tensor import Tensor
from xpusim.frontends.onnx.fusion import fuse
from xpusim.frontends.onnx.graph import Graph, Node, blaming
from xpusim.frontends.onnx.operators import LOWERINGS, NEVER_FOLDED
from xpusim.frontends.onnx.operators.scope import Scope, ScopedNode
from xpusim.frontends.onnx.patterns import as_one_activation
from xpusim.frontends.onnx.schedule import Recorder, Schedule
from xpusim.schema.arguments import expect
from xpusim.schema.text import printable

OLDEST_OPSET = 9
_OF_SHAPES = ("Shape", "Size")
_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")


class Specialised(NamedTuple):
    schedule: Schedule
    shapes: dict[str, tuple[int, ...]]
    settings: dict[str, np.ndarray]
    """The inputs whose values shaped the schedule, such as a Reshape's target."""

    def serves(self, feeds: Mapping[str, np.ndarray]) -> bool:
        return all(feeds[name].shape == shape for name, shape in self.shapes.items()) and all(
            np.array_equal(feeds[name], value) for name, value in self.settings.items()
        )


def refuse_unsupported(graph: Graph) -> None:
    """Any standard operator will do where the host folds it."""
    known, unsupported = {"", *graph.initializers}, set()
    for node in graph.nodes:
        if _folds(node, graph.opset, known.issuperset(node.inputs)):
            known.update(node.outputs)
        elif node.op not in LOWERINGS:
            unsupported.add(node.op)
        elif graph.opset < OLDEST_OPSET and _version(node.op, graph.opset) != _version(node.op, OLDEST_OPSET):
            unsupported.add(f"{node.op} of opset {graph.opset} (the oldest is {OLDEST_OPSET})")
    expect(not unsupported, printable(f"the model has unsupported operators: {', '.join(sorted(unsupported))}"))
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": graph.opset}
    for node in graph.nodes:
        with blaming(f"node {node.name!r}"):
            onnx.checker.check_node(node.proto, context)


def specialise(graph: Graph, feeds: Mapping[str, np.ndarray], tgemm: Any) -> Specialised:
    """A first pass folds the constants and finds every shape, which fusion needs. A second records what is left."""
    first = Scope(Recorder(tgemm), graph.opset, feeds, graph.initializers)
    on_device = [node for node in _contributing(graph.nodes, graph.outputs) if not _evaluate(node, first)]
    makers = {node.outputs[0]: node for node in on_device}
    nodes = _contributing([as_one_activation(node, makers, first.values) for node in on_device], graph.outputs)
    nodes = fuse(nodes, first.values, graph.outputs)
    constants = {name: value for name, value in first.values.items() if not isinstance(value, Tensor)}
    second = Scope(Recorder(tgemm), graph.opset, feeds, constants)
    for node in nodes:
        _evaluate(node, second)
    inputs = {name: second.values[name] for name in feeds}
    schedule = Schedule(second.target, inputs, [second.values[name] for name in graph.outputs])
    return Specialised(schedule, {name: array.shape for name, array in feeds.items()}, first.settings)


def _evaluate(node: Node, scope: Scope) -> bool:
    """Returns whether the node was folded."""
    scoped = ScopedNode(node, scope)
    scope.target.node = node.name
    with blaming(f"node {node.name!r} ({node.op})"):
        folds = _folds(node, scope.opset, not any(isinstance(scope.values.get(name), Tensor) for name in node.inputs))
        results = _fold(scoped) if folds else LOWERINGS[node.op](scoped)
        results = results if isinstance(results, list | tuple) else [results]
        expect(not any(node.outputs[len(results) :]), f"only its first {len(results)} output(s) are supported")
    scope.values.update((name, result) for name, result in zip(node.outputs, results) if name)
    return folds


def _fold(scoped: ScopedNode) -> Any:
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
    evaluator = ReferenceEvaluator(onnx.helper.make_graph([node.proto], "fold", inputs, outputs), {"": scoped.opset})
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in evaluator.run(None, feeds)]


def _contributing(nodes: list[Node], outputs: list[str]) -> list[Node]:
    """Those that the outputs depend on, with their other results left out."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(filter(None, node.inputs))
            kept.append(replace(node, outputs=[name if name in needed else "" for name in node.outputs]))
    return kept[::-1]


def _folds(node: Node, opset: int, has_constant_inputs: bool) -> bool:
    if node.op in _OF_SHAPES:
        return True
    if not has_constant_inputs or node.op in _RANDOM or node.op in NEVER_FOLDED:
        return False
    has_subgraph = any(isinstance(value, onnx.GraphProto) for value in node.attributes.values())
    return _version(node.op, opset) is not None and not has_subgraph


def _version(op: str, opset: int) -> int | None:
    try:
        return onnx.defs.get_schema(op, opset).since_version
    except onnx.defs.SchemaError:
        return None
