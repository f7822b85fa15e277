"""A model's graph as plain data."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
    """An optional one that is left out is ""."""
    outputs: list[str]
    attributes: dict[str, Any]
    proto: onnx.NodeProto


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
    with blaming("the model is malformed"):
        graph = (onnx.inliner.inline_local_functions(model) if model.functions else model).graph
        initializers = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        nodes = [_node(proto, index) for index, proto in enumerate(graph.node)]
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
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=1)
    return Graph(nodes, inputs, outputs, initializers, opset)


def _node(proto: onnx.NodeProto, index: int) -> Node:
    op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
    attributes = {each.name: _attribute(each) for each in proto.attribute}
    return Node(op, proto.name or f"{op}_{index}", list(proto.input), list(proto.output), attributes, proto)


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
