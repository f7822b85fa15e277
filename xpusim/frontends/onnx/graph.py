"""A model's graph as plain data."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner

from xpusim.schema.arguments import expect
from xpusim.schema.errors import InvalidArgument, XpuError

UNNAMED = "?"
_MALFORMED = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, AssertionError, RuntimeError, MemoryError),
    onnx.checker.ValidationError,
)
"""What a malformed model can trip in ONNX, NumPy or a lowering."""


class Unsupported(InvalidArgument):
    """The device cannot run a node, though the host may."""


def supports(condition: object, feature: str) -> None:
    if not condition:
        raise Unsupported(f"{feature} is not supported")


class Deferred(NamedTuple):
    """A constant that is worked out only when it is uploaded, which a timing-only run never needs."""

    shape: tuple[int, ...]
    dtype: np.dtype
    compute: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Node:
    op: str
    name: str
    inputs: list[str]
    """An optional one that is left out is "". What its subgraphs read from outside comes last."""
    outputs: list[str]
    attributes: dict[str, Any]
    proto: onnx.NodeProto
    opset: int

    def schema(self, opset: int | None = None) -> Any:
        """Its `OpSchema`, whose stubs lack the function bodies. None unless the operator is a standard one."""
        try:
            return onnx.defs.get_schema(self.op, opset or self.opset)
        except onnx.defs.SchemaError:
            return None


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple[int | str, ...] | None
    """A dynamic dimension has its name, or `UNNAMED`. None if even the rank is open."""

    def checked(self, array: np.ndarray) -> np.ndarray:
        expect(array.dtype == self.dtype, f"input {self.name!r} is {array.dtype}, but the model takes {self.dtype}")
        if self.shape is not None:
            fits = all(isinstance(wanted, str) or wanted == size for wanted, size in zip(self.shape, array.shape))
            expect(
                fits and array.ndim == len(self.shape),
                f"input {self.name!r} has shape {list(array.shape)}, but the model takes {list(self.shape)}",
            )
        return array


class Graph(NamedTuple):
    nodes: list[Node]
    inputs: list[Input]
    outputs: list[str]
    initializers: dict[str, np.ndarray]
    opset: int
    domains: dict[str, int]
    """The version of each other set of operators."""


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Name the part of the model at fault."""
    try:
        yield
    except XpuError as error:
        raise type(error)(f"{subject}: {error}", error.code) from None
    except _MALFORMED as error:
        raise InvalidArgument(f"{subject}: {' '.join(str(error).split())}") from error


def read_graph(model: onnx.ModelProto) -> Graph:
    expect(isinstance(model, onnx.ModelProto), f"the model is a {type(model).__name__}: read a file with onnx.load")
    expect(model.graph.output, "the model has no outputs")
    domains = {each.domain: each.version for each in model.opset_import}
    opset = max(domains.pop("", 1), domains.pop("ai.onnx", 1))
    with blaming("the model is malformed"):
        graph = (onnx.inliner.inline_local_functions(model) if model.functions else model).graph
        initializers = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        nodes = [read_node(proto, opset, index) for index, proto in enumerate(graph.node)]
    with blaming("the model's inputs"):
        inputs = [_input(each) for each in graph.input if each.name not in initializers]
    outputs = [each.name for each in graph.output]
    defined = {"", *initializers, *(each.name for each in inputs)}
    for node in nodes:
        for name in node.inputs:
            expect(name in defined, f"node {node.name!r} reads {name!r}, which nothing before it makes")
        defined.update(node.outputs)
    for name in outputs:
        expect(name and name in defined, f"nothing makes the model's output {name!r}")
    return Graph(nodes, inputs, outputs, initializers, opset, domains)


def read_node(proto: onnx.NodeProto, opset: int, index: int = 0) -> Node:
    op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
    attributes = {each.name: _attribute(each) for each in proto.attribute}
    return Node(op, proto.name or f"{op}_{index}", _reads(proto), list(proto.output), attributes, proto, opset)


def subgraphs(proto: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in proto.attribute if each.HasField("g")]


def _reads(proto: onnx.NodeProto) -> list[str]:
    outer = []
    for graph in subgraphs(proto):
        own = {each.name for each in graph.input} | {each.name for each in graph.initializer}
        own.update([""], *(node.output for node in graph.node))
        read = [*(name for node in graph.node for name in _reads(node)), *(each.name for each in graph.output)]
        outer += [name for name in read if name not in own]
    return [*proto.input, *dict.fromkeys(outer)]


def contributing(nodes: list[Node], outputs: Iterable[str]) -> list[Node]:
    """Those that the outputs depend on, with their other results left out."""
    needed, kept = set(filter(None, outputs)), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(filter(None, node.inputs))
            kept.append(replace(node, outputs=[name if name in needed else "" for name in node.outputs]))
    return kept[::-1]


def typed(name: str, value: Any) -> onnx.ValueInfoProto:
    """The declaration of an array or a tensor."""
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def model_of(node: Node, values: Mapping[str, Any], domains: Mapping[str, int] | None = None) -> onnx.ModelProto:
    """A model of this node alone."""
    inputs = [typed(name, values[name]) for name in dict.fromkeys(node.inputs) if name]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.proto.output if name]
    opsets = [onnx.helper.make_opsetid(*each) for each in {"": node.opset, **(domains or {})}.items()]
    graph = onnx.helper.make_graph([node.proto], node.name, inputs, outputs)
    return onnx.helper.make_model(
        graph, opset_imports=opsets, ir_version=onnx.helper.find_min_ir_version_for(opsets[:1])
    )


def new_constant(values: dict[str, Any], value: np.ndarray | Deferred) -> str:
    name = f"\0constant {len(values)}"
    values[name] = value
    return name


def _attribute(proto: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def _input(proto: onnx.ValueInfoProto) -> Input:
    expect(proto.type.HasField("tensor_type"), f"{proto.name!r} is not a tensor")
    tensor = proto.type.tensor_type
    shape = tuple(
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param or UNNAMED
        for each in tensor.shape.dim
    )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return Input(proto.name, dtype, shape if tensor.HasField("shape") else None)
