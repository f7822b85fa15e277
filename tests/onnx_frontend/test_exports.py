"""What exporters write beyond plain layers, each against onnxruntime."""

import numpy as np
import onnx
import onnx.parser
import pytest

import xpusim
from tests.onnx_frontend.models import Builder, assert_agrees, launched, reference
from tests.support import assert_close
from xpusim.frontends.onnx import prepare, run_model


def group_norm(net, x):
    return net.GroupNormalization(x, net.normal(2), net.normal(2), num_groups=2)


def resized(**attributes):
    return lambda net, x: net.Resize(x, "", "", [2, 4, 10, 18], **attributes)


def power(base, exponent):
    return lambda net, x: net.Pow(net.fed(base), np.asarray(exponent))


# Each has its opset, and takes a tensor of shape [2, 4, 5, 6].
MODELS = {
    "old Hardmax of a constant": (11, lambda net, x: net.Add(x, net.Hardmax(net.normal(2, 4, 5, 6)))),
    "old Hardmax": (11, lambda net, x: net.Hardmax(x, axis=2)),
    "old RoiAlign of constants": (
        10,
        lambda net, x: net.RoiAlign(net.normal(1, 1, 6, 6), np.float32([[1, 1, 4, 4]]), [0], output_width=2),
    ),
    "a whole power of a large integer": (17, power([16777217, -3], np.float32(1))),
    "a power that grows large": (17, power(np.int32([4099, -7]), np.float32([2, 9]))),
    "a root of a large integer": (17, power([16777217**2, 2], np.float32(0.5))),
    "an odd power in half precision": (17, power(np.float16([-1]), 2049)),
    "opset 7": (7, lambda net, x: net.Upsample(net.norm(net.Max(x, net.Neg(x)), 4), scales=[1.0, 1.0, 2.0, 3.0])),
    "opset 8": (
        8,
        lambda net, x: net.Gemm(net.Flatten(net.PRelu(x, net.normal(6))), net.normal(120, 3), net.normal(3)),
    ),
    "GroupNormalization by group": (18, group_norm),
    "a function with no body in its opset": (13, lambda net, x: net.ReduceL1(x, axes=[1, -1], keepdims=0)),
    "one function twice": (17, lambda net, x: net.Shrink(net.Shrink(x, lambd=0.1, bias=-0.2))),
    "CumSum": (14, lambda net, x: net.CumSum(x, -2, reverse=1, exclusive=1)),
    "GatherND": (13, lambda net, x: net.GatherND(x, net.fed([[[-1, 2]], [[0, -5]]]), batch_dims=1)),
    "ScatterND of what is read again": (
        16,
        lambda net, x: net.Sub(net.ScatterND(x, net.fed([[1, -1], [1, 3]]), net.normal(2, 5, 6), reduction="add"), x),
    ),
    "OneHot": (11, lambda net, x: net.OneHot(net.fed([[-1, 9], [0, -9]]), 3, np.float32([2, 5]), axis=1)),
    "NonZero": (13, lambda net, x: net.GatherND(x, net.Transpose(net.NonZero(net.Relu(x))))),
    "NonZero of zeros": (13, lambda net, x: net.NonZero(net.Sub(x, x))),
    "a shape from values": (13, lambda net, x: net.Slice(x, [0], net.ArgMax(net.fed(np.float32([0, 1, 7]))), [3])),
    "bilinear": (13, resized(mode="linear")),
    "bilinear by corners": (13, resized(mode="linear", coordinate_transformation_mode="align_corners")),
    "nearest": (13, resized()),
    "nearest upwards": (13, resized(nearest_mode="ceil", coordinate_transformation_mode="asymmetric")),
    "reflection": (13, lambda net, x: net.Pad(x, [0, 0, 1, 2, 0, 0, 3, 0], mode="reflect")),
}
ONE_LAUNCH = "GroupNormalization by group", "CumSum", "bilinear", "bilinear by corners", "nearest", "reflection"


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees(sim, name):
    net = Builder(MODELS[name][0])
    assert_agrees(net.model(MODELS[name][1](net, net.fed(net.normal(2, 4, 5, 6)))), net.feeds)
    assert not sim.findings
    assert name not in ONE_LAUNCH or len(sim.launches) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("order", [0, 1])
def test_a_max_pool_window_may_lie_wholly_in_padding(sim, dtype, order):
    net = Builder()
    x = net.fed(net.normal(1, 2, 2, 5, scale=30).astype(dtype))
    outputs = net.MaxPool(x, kernel_shape=[2, 2], dilations=[3, 2], pads=[1] * 4, storage_order=order, outputs=2)
    assert_agrees(net.model(*outputs), net.feeds, 0)
    assert not sim.findings


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("window", [{"dilations": [3, 1], "pads": [1, 0, 1, 0]}, {"pads": [2] * 4, "storage_order": 1}])
def test_an_empty_window_is_no_finding_in_what_follows(sim, dtype, window):
    net = Builder()
    pooled, indices = net.MaxPool(net.fed(np.ones((1, 1, 2, 2), dtype)), kernel_shape=[2, 2], outputs=2, **window)
    results = run_model(net.model(pooled, indices, net.Conv(pooled, np.ones((1, 1, 1, 1), dtype))), net.feeds)
    assert results[0].flat[0] <= np.finfo(dtype).min and results[1].flat[0] < 0
    assert not sim.findings


@pytest.mark.parametrize("opset", [7, 9])
def test_a_batch_norm_that_trains_is_refused_or_runs_on_the_cpu(sim, opset):
    net = Builder(opset)
    y, *_ = net.BatchNormalization(net.fed(net.normal(2, 3, 4)), *np.abs(net.normal(4, 3)), outputs=5)
    with pytest.raises(xpusim.InvalidArgument, match=r"BatchNormalization.*training mode"):
        run_model(net.model(y), net.feeds)
    assert_agrees(net.model(y), net.feeds, cpu_fallback=True)


@pytest.mark.parametrize(("axes", "is_fused"), [([-1], True), ([1, 2], True), ([1], False)])
def test_a_spelled_out_layer_norm_is_one_launch(sim, axes, is_fused):
    net = Builder(11)
    x, shape = net.fed(net.normal(2, 3, 4) + 1), (3, 4)[-len(axes) :]
    centred = net.Sub(x, net.ReduceMean(x, axes=axes))
    normed = net.Div(centred, net.Sqrt(net.Add(0.01, net.ReduceMean(net.Pow(centred, 2.0), axes=axes))))
    assert_agrees(net.model(net.Add(net.normal(*shape), net.Mul(normed, net.normal(*shape)))), net.feeds)
    assert (launched(sim) == ["layer_norm"]) == is_fused


@pytest.mark.parametrize("lengths", [None, [4, 0, 2]])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "options"), [("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})])
def test_recurrent_layers(sim, op, options, direction, lengths):
    net, sides, (gates, states) = Builder(), 1 + (direction == "bidirectional"), {"LSTM": (4, 2), "GRU": (3, 1)}[op]
    weights = net.normal(sides, gates * 5, 2), net.normal(sides, gates * 5, 5), net.normal(sides, gates * 10)
    initial = [net.fed(net.normal(sides, 3, 5)) for _ in range(states)]
    inputs = net.fed(net.normal(4, 3, 2, scale=2)), *weights, net.fed(np.int32(lengths)) if lengths else "", *initial
    model = net.model(*getattr(net, op)(*inputs, hidden_size=5, direction=direction, outputs=1 + states, **options))
    assert_agrees(model, net.feeds)
    assert_agrees(model, net.feeds, 1e-3, tgemm="int16")
    assert not sim.findings


BRANCHING = """
    <ir_version: 8, opset_import: ["" : 17]>
    branching (float[2, 2] x) => (float[2, 2] y) <float zero = {0}, float[2, 2] w = {1, 2, 3, 4}> {
        h = Neg(x)
        total = ReduceSum<keepdims = 0>(h)
        is_positive = Greater(total, zero)
        chosen = If(is_positive) <
            then_branch = yes () => (float[2, 2] out) { t = MatMul(h, w)  out = Add(t, h) },
            else_branch = no () => (float[2, 2] out) <float limit = {-9}> {
                t = Less(total, limit)
                out = If(t) <
                    then_branch = far () => (float[2, 2] inner) { inner = Abs(h) },
                    else_branch = near () => (float[2, 2] inner) { inner = Mul(h, limit) }
                >
            }
        >
        y = Sub(chosen, h)
    }
"""


def test_each_run_takes_its_own_branch(sim):
    model = onnx.parser.parse_model(BRANCHING)
    prepared = prepare(model, tgemm="float32")
    for factor in -1, -2, 5, 0.1, -1:
        feeds = {"x": np.float32([[1, 2], [0, 4]]) * np.float32(factor)}
        assert_close(prepared.run(feeds)[0], reference(model, feeds)[0])
    assert not sim.findings


def test_a_timing_only_run_takes_every_element_as_not_zero():
    net = Builder()
    with xpusim.simulate(timing_only=True, suppress="no-data"):
        assert run_model(net.model(net.NonZero(net.Relu(net.fed(net.normal(3, 4))))), net.feeds)[0].shape == (2, 12)


def test_the_cpu_runs_what_the_device_lacks_and_weights_load_once(sim):
    net = Builder()
    h = net.dense(net.fed(net.normal(4, 4)), 4, 4)
    best, _ = net.TopK(h, [2], outputs=2)
    doubled = net.Cast(best, to=onnx.TensorProto.DOUBLE)
    model = net.model(net.Add(net.dense(net.Cast(net.Sqrt(net.Abs(doubled)), to=onnx.TensorProto.FLOAT), 2, 4), h))
    prepared = prepare(model, cpu_fallback=True)
    for _ in range(2):
        feeds = dict.fromkeys(net.feeds, net.normal(4, 4))
        assert_close(prepared.run(feeds)[0], reference(model, feeds)[0], 1e-3)
    assert "TopK: 2 call(s)" in sim.summary() and "Sqrt: 2 call(s)" in sim.summary()
    assert [launch.name for launch in sim.launches].count("findmax") == 2
    assert not sim.findings


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_error_builds_up_from_layer_to_layer(dtype):
    net, names = Builder(), []
    x = net.fed(net.normal(8, 16).astype(dtype))
    weights = [net.normal(16, 16).astype(dtype) for _ in range(6)]
    for each in weights:
        names.append(x := net.MatMul(x, each))
    pytest.importorskip("onnxruntime")
    times = []
    for precision in False, True:
        with xpusim.simulate(precision=precision) as sim:
            (got,) = run_model(net.model(x), net.feeds, tgemm="int8")
            times.append(sim.elapsed_us)
    want = np.linalg.multi_dot([np.float64(each) for each in (*net.feeds.values(), *weights)])
    assert [row.layer for row in sim.layer_errors] == names
    assert sim.layer_errors[-1].relative_error == pytest.approx(np.linalg.norm(got - want) / np.linalg.norm(want), 1e-3)
    assert sim.layer_errors[-1].relative_error > 1.5 * sim.precision[0].relative_error
    assert times[0] == times[1]
