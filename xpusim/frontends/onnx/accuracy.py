"""Compares each node's result with that of the same model in float32 on the CPU."""

import copy
from collections.abc import Mapping

import numpy as np
import onnx

from xpusim.checks.layer_errors import LayerLog, peek
from xpusim.device.current import current_state
from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import HALVES
from xpusim.frontends.onnx.graph import Graph, subgraphs, typed
from xpusim.frontends.onnx.host import run_on_host
from xpusim.frontends.onnx.schedule import Observer
from xpusim.schema.errors import InvalidArgument

_HALF_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def comparing_with_float32(graph: Graph, feeds: Mapping[str, np.ndarray]) -> Observer | None:
    """None unless the precision report is on."""
    state = current_state()
    if not state.settings.precision:
        return None
    feeds = {name: _widened(array) for name, array in feeds.items()}
    try:
        exact = run_on_host(_in_float32(graph, feeds), feeds)
    except InvalidArgument as error:
        state.notes[__name__] = f"No errors by layer, as there is no float32 run of the model: {error}"
        return None

    def observe(layer: str, name: str, result: Tensor) -> None:
        if name in exact and result.dtype.kind not in "biu":
            found = peek(state, result.ptr, result.nbytes).view(result.dtype).reshape(result.shape)
            state.part(LayerLog).add(layer, found, exact[name])

    return observe


def _in_float32(graph: Graph, feeds: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """With every node's first result as an output."""
    whole = onnx.helper.make_graph(
        [copy.deepcopy(node.proto) for node in graph.nodes],
        "float32",
        [typed(name, array) for name, array in feeds.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for node in graph.nodes for name in node.outputs[:1] if name],
        [onnx.numpy_helper.from_array(array, name) for name, array in graph.initializers.items()],
    )
    _widen(whole)
    opsets = [onnx.helper.make_opsetid(*each) for each in {"": graph.opset, **graph.domains}.items()]
    version = max(onnx.helper.find_min_ir_version_for(opsets[:1]), 4)  # Before 4, initializers had to be inputs.
    return onnx.helper.make_model(whole, opset_imports=opsets, ir_version=version)


def _widen(graph: onnx.GraphProto) -> None:
    attributes = [each for node in graph.node for each in node.attribute]
    for tensor in (*graph.initializer, *(each.t for each in attributes if each.HasField("t"))):
        if tensor.data_type in _HALF_TYPES:
            tensor.CopyFrom(onnx.numpy_helper.from_array(_widened(onnx.numpy_helper.to_array(tensor)), tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype", "output_dtype") and attribute.i in _HALF_TYPES:
            attribute.i = onnx.TensorProto.FLOAT
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type in _HALF_TYPES:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for node in graph.node:
        for inner in subgraphs(node):
            _widen(inner)


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.dtype.name in HALVES else array
