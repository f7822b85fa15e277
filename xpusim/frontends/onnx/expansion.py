"""Nodes that stand for other nodes: a branch, a standard function's body, or the newest form of an old operator."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import onnx
import onnx.inliner
import onnx.version_converter
from onnx.helper import make_node

from xpusim.frontends.onnx.graph import Node, Unsupported, model_of, read_node, subgraphs, typed
from xpusim.frontends.onnx.operators import LOWERINGS
from xpusim.frontends.onnx.operators.scope import ScopedNode
from xpusim.schema.arguments import expect

_NEWEST_OPSET = onnx.defs.onnx_opset_version()
_OWN_DOMAIN = "expanded"


def expansion_of(node: Node, is_constant: bool) -> Callable[[ScopedNode], list[Node]] | None:
    """`is_constant` says that the host could fold the node."""
    if is_constant:
        # ONNX's evaluator mostly knows only the newest form of an operator.
        is_known = node.op in LOWERINGS or node.op in ("Constant", "Shape", "Size")
        return None if is_known or _signature(node) == _signature(node, _NEWEST_OPSET) else _upgraded
    if node.op in EXPANSIONS and not (node.op == "NonZero" and node.attributes):
        return EXPANSIONS[node.op]
    if node.op in LOWERINGS or not node.schema():
        return None
    return _function_body if _has_body(node) else _upgraded if _has_body(node, _NEWEST_OPSET) else None


def _has_body(node: Node, opset: int | None = None) -> bool:
    schema = node.schema(opset)
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def _signature(node: Node, opset: int | None = None) -> object:
    schema = node.schema(opset)
    return schema and (
        [each.name for each in schema.inputs],
        {k: v.default_value for k, v in schema.attributes.items()},
    )


def _upgraded(node: ScopedNode) -> list[Node]:
    try:
        graph = onnx.version_converter.convert_version(model_of(node.plain, node.scope.values), _NEWEST_OPSET).graph
    except (RuntimeError, onnx.version_converter.ConvertError):
        raise Unsupported(f"its form in opset {node.opset} is not supported") from None
    return _inside(node.plain, _with_constants(graph), _NEWEST_OPSET)


def _function_body(node: ScopedNode) -> list[Node]:
    schema, call = node.plain.schema(), copy.deepcopy(node.plain.proto)
    assert schema
    call.attribute.extend(
        each.default_value
        for name, each in schema.attributes.items()
        if each.default_value.name and node.get(name) is None
    )
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    version = max((each for each in versions if each <= node.opset), default=min(versions))
    if schema.has_function:
        body = schema.get_function_with_opset_version(version)
    else:
        types = [typed(name, node.scope.values[name]).type if name else onnx.TypeProto() for name in node.inputs]
        encoded = [each.SerializeToString() for each in types]
        body = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), encoded)
    if not body:
        raise Unsupported("ONNX has no function body for these types and attributes")
    function = onnx.FunctionProto.FromString(body)
    opset = next((each.version for each in function.opset_import if not each.domain), version)
    function.domain = call.domain = _OWN_DOMAIN
    model = model_of(replace(node.plain, proto=call, opset=opset), node.scope.values, {_OWN_DOMAIN: 1})
    model.functions.append(function)
    return _inside(node.plain, onnx.inliner.inline_local_functions(model).graph.node, opset)


def _branch(node: ScopedNode) -> list[Node]:
    graph, outputs = node.get("then_branch" if node.setting(0) else "else_branch"), node.plain.proto.output
    expect(graph and len(graph.output) == len(outputs), f"each branch must have {len(outputs)} output(s)")
    protos = _with_constants(graph)
    names = _local_names(node.plain, protos)
    results = [
        make_node("Identity", [names.get(own.name, own.name)], [name]) for own, name in zip(graph.output, outputs)
    ]
    protos = [*(_renamed(each, names) for each in protos), *results]
    return [replace(read_node(each, node.opset), name=each.name or node.plain.name) for each in protos]


def _counted_first(node: ScopedNode) -> list[Node]:
    count, plain = f"{node.outputs[0]}/count", replace(node.plain, attributes={"expanded": True})
    return [replace(plain, outputs=[count]), replace(plain, inputs=[*node.inputs, count])]


def _between_quantisers(node: ScopedNode) -> list[Node]:
    """QLinearMatMul and QLinearConv, in the form that is recognised as a product of integers."""
    is_conv, names, (out,) = node.op == "QLinearConv", node.inputs, node.outputs
    x, w, y, step, bias = (f"{out}/{each}" for each in ("x", "w", "y", "step", "bias"))
    product = make_node(node.op.removeprefix("QLinear"), [x, w, *[bias] * node.has(8)], [y])
    product.attribute.extend(node.plain.proto.attribute)
    protos = [
        make_node("DequantizeLinear", names[:3], [x], axis=-2),
        make_node("DequantizeLinear", names[3:6], [w], axis=0 if is_conv else -1),
        make_node("Mul", [names[1], names[4]], [step]),
        *[make_node("DequantizeLinear", [names[-1], step], [bias], axis=0)] * node.has(8),
        product,
        make_node("QuantizeLinear", [y, *names[6:8]], [out], axis=-2),
    ]
    return _inside(node.plain, protos, node.opset)


def _with_constants(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [*(make_node("Constant", [], [each.name], value=each) for each in graph.initializer), *graph.node]


def _inside(node: Node, protos: Iterable[onnx.NodeProto], opset: int) -> list[Node]:
    """Nodes that write the outputs of `node` and go by its name."""
    names = {old: new for old, new in _local_names(node, protos).items() if old not in node.proto.output}
    return [replace(read_node(_renamed(each, names), opset), name=node.name) for each in protos]


def _local_names(node: Node, protos: Iterable[onnx.NodeProto]) -> dict[str, str]:
    prefix = next(filter(None, node.outputs))
    return {name: f"{prefix}/\1{name}" for proto in protos for name in proto.output if name}


def _renamed(proto: onnx.NodeProto, names: Mapping[str, str]) -> onnx.NodeProto:
    def rename(node: onnx.NodeProto) -> None:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for graph in subgraphs(node):
            for inner in graph.node:
                rename(inner)
            for value in (*graph.input, *graph.output, *graph.initializer):
                value.name = names.get(value.name, value.name)

    rename(proto := copy.deepcopy(proto))
    return proto


EXPANSIONS = {
    "If": _branch,
    "NonZero": _counted_first,
    "QLinearConv": _between_quantisers,
    "QLinearMatMul": _between_quantisers,
}
