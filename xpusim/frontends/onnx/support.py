"""What can be refused before a model's inputs are known."""

import importlib.util
from collections.abc import Iterator

import onnx

from xpusim.frontends.onnx.expansion import expansion_of
from xpusim.frontends.onnx.folding import folds
from xpusim.frontends.onnx.graph import Graph, Node, blaming, read_node, subgraphs
from xpusim.frontends.onnx.operators import LOWERINGS
from xpusim.schema.arguments import expect
from xpusim.schema.text import printable

OLDEST_OPSET = 7
FALLBACK_ADVICE = "--cpu-fallback, or cpu_fallback=True, runs such nodes on the CPU"


def refuse_unsupported(graph: Graph, cpu_fallback: bool) -> None:
    if cpu_fallback:
        expect(importlib.util.find_spec("onnxruntime"), "the CPU fallback needs onnxruntime: pip install onnxruntime")
    elif lacking := sorted(set(_lacking(graph.nodes, {"", *graph.initializers}))):
        expect(False, printable(f"the model has unsupported operators: {', '.join(lacking)}. {FALLBACK_ADVICE}"))
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": graph.opset}
    for node in graph.nodes:
        # The checker refuses what a later opset has deprecated, and cannot see what a subgraph reads from outside.
        if (schema := node.schema()) and not schema.deprecated and not subgraphs(node.proto):
            with blaming(f"node {node.name!r}"):
                onnx.checker.check_node(node.proto, context)


def is_too_old(node: Node) -> bool:
    own, oldest = node.schema(), node.schema(OLDEST_OPSET)
    return node.opset < OLDEST_OPSET and (own and own.since_version) != (oldest and oldest.since_version)


def _lacking(nodes: list[Node], constants: set[str]) -> Iterator[str]:
    """Any standard operator will do where the host folds it."""
    for node in nodes:
        if folds(node, constants.issuperset(node.inputs)):
            constants.update(node.outputs)
        elif node.op not in LOWERINGS and not expansion_of(node, is_constant=False):
            yield node.op
        elif is_too_old(node):
            yield f"{node.op} of opset {node.opset} (the oldest is {OLDEST_OPSET})"
        else:
            for branch in subgraphs(node.proto):
                inner = [read_node(proto, node.opset) for proto in branch.node]
                yield from _lacking(inner, constants | {each.name for each in branch.initializer})
