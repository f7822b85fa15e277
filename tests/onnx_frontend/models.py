"""Small models with random weights."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support import assert_close
from xpusim.frontends.onnx import run_model


class Builder:
    """`builder.Conv(x, weights, pads=...)` adds a node and returns its output's name. An array is an initializer."""

    def __init__(self, opset=17):
        self.opset, self.nodes, self.initializers, self.inputs = opset, [], [], []
        self.feeds = {}
        self.rng = np.random.default_rng(0)

    def input(self, name, *shape, dtype=onnx.TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def fed(self, array):
        """An input that `feeds` gives this value."""
        name = f"input{len(self.inputs)}"
        self.feeds[name] = array = np.asarray(array)
        return self.input(name, *array.shape, dtype=helper.np_dtype_to_tensor_dtype(array.dtype))

    def normal(self, *shape, scale=0.3):
        return self.rng.standard_normal(shape, np.float32) * np.float32(scale)

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            name = f"{op.lower()}{len(self.nodes)}"
            names = [name, *(f"{name}_{index}" for index in range(1, outputs))]
            self.nodes.append(helper.make_node(op, list(map(self._named, inputs)), names, name, **attributes))
            return names if outputs > 1 else name

        return add

    def _named(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.initializers.append(onnx.numpy_helper.from_array(array, f"constant{len(self.initializers)}"))
        return self.initializers[-1].name

    def norm(self, x, channels):
        scale, bias, mean = (self.normal(channels) for _ in range(3))
        return self.BatchNormalization(x, scale + 1, bias, mean, np.abs(self.normal(channels)) + 0.5)

    def dense(self, x, inputs, outputs):
        return self.Add(self.MatMul(x, self.normal(inputs, outputs)), self.normal(outputs))

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)


def cnn():
    net = Builder()
    x = net.Conv(net.input("images", "batch", 3, 16, 16), net.normal(8, 3, 3, 3), net.normal(8), pads=[1] * 4)
    x = net.MaxPool(net.Relu(net.norm(x, 8)), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    y = net.Clip(net.norm(net.Conv(x, net.normal(8, 1, 3, 3), group=8, pads=[1] * 4), 8), 0.0, 6.0)
    y = net.norm(net.Conv(y, net.normal(12, 8, 1, 1)), 12)
    x = net.Relu(net.Add(y, net.Conv(x, net.normal(12, 8, 1, 1))))
    x = net.Flatten(net.GlobalAveragePool(x))
    return net.model(net.norm(net.Gemm(x, net.normal(10, 12), net.normal(10), transB=1, alpha=0.5, beta=2.0), 10))


def encoder():
    net, width = Builder(), 16
    ids = net.input("ids", "batch", "length", dtype=onnx.TensorProto.INT64)
    mask = net.Cast(net.input("mask", "batch", "length", dtype=onnx.TensorProto.INT64), to=onnx.TensorProto.FLOAT)
    mask = net.Mul(net.Sub(1.0, net.Unsqueeze(mask, [1, 2])), -1e4)
    positions = net.Gather(net.normal(32, width), net.Range(0, net.Gather(net.Shape(ids), 1), 1))
    x = net.Add(net.Gather(net.normal(50, width, scale=1), ids), positions)
    by_head = net.Concat(net.Shape(ids), [2, -1], axis=0)
    for _ in range(2):
        query, key, value = (
            net.Transpose(net.Reshape(net.dense(x, width, width), by_head), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        attention = net.Softmax(net.Add(net.Div(net.MatMul(query, key), 8**0.5), mask))
        mixed = net.Reshape(net.Transpose(net.MatMul(attention, value), perm=[0, 2, 1, 3]), [0, 0, width])
        x = net.LayerNormalization(net.Add(net.dense(mixed, width, width), x), net.normal(width) + 1, net.normal(width))
        y = net.dense(x, width, 4 * width)
        y = net.Mul(net.Mul(y, net.Add(net.Erf(net.Div(y, 2**0.5)), 1.0)), 0.5)
        x = net.LayerNormalization(net.Add(x, net.dense(y, 4 * width, width)), net.normal(width) + 1)
    return net.model(x, net.Tanh(net.dense(net.Gather(x, 0, axis=1), width, 4)))


def images(batch=2):
    return {"images": np.random.default_rng(1).standard_normal((batch, 3, 16, 16), np.float32)}


def tokens(length=7):
    return {"ids": np.random.default_rng(1).integers(0, 50, (2, length)), "mask": 1 * (np.arange(length) < [[4], [99]])}


def launched(sim):
    """The names of the launches, less those that prepare weights."""
    return [launch.name for launch in sim.launches if launch.name not in ("findmax", "quantization")]


def assert_agrees(model, feeds, tolerance=1e-5, **options):
    """With onnxruntime, and exactly for integers."""
    results = run_model(model, feeds, **{"tgemm": "float32", **options})
    for got, want in zip(results, reference(model, feeds), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f" and want.size:
            assert_close(got, want, tolerance)
        else:
            np.testing.assert_array_equal(got, want)


def reference(model, feeds):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if any(node.op_type == "MatMulInteger" for node in model.graph.node):
        # Its sums of uint8 by int8 saturate on a CPU without VNNI, unless this rewrite is on.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
