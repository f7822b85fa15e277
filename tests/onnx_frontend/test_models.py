from pathlib import Path

import numpy as np
import onnx
import pytest

import xpusim
from benchmarks.timings import light_model
from tests.onnx_frontend.models import Builder, assert_agrees, cnn, encoder, images, reference, tokens
from tests.support import assert_close
from xpusim.frontends import onnx as backend
from xpusim.schema.profile_files import load_profile

LIGHT_MODELS = Path(onnx.__file__).parent / "backend/test/data/light"


@pytest.mark.parametrize(("tgemm", "tolerance"), [("float32", 1e-5), (np.int16, 1e-3)])
@pytest.mark.parametrize(("build", "feeds"), [(cnn, images), (encoder, tokens)])
def test_models_match_onnxruntime(sim, build, feeds, tgemm, tolerance):
    assert_agrees(build(), feeds(), tolerance, tgemm=tgemm)
    assert not sim.findings


TAILS = {
    "leaky": lambda net, y, x: net.LeakyRelu(y, alpha=0.3),
    "hard sigmoid": lambda net, y, x: net.HardSigmoid(y, alpha=0.4),
    "hard swish": lambda net, y, x: net.HardSwish(y),
    "sigmoid": lambda net, y, x: net.Sigmoid(y),
    "swish": lambda net, y, x: net.Mul(net.Sigmoid(y), y),
    "gelu": lambda net, y, x: net.Mul(net.Mul(0.5, y), net.Add(1.0, net.Erf(net.Mul(y, 0.5**0.5)))),
    "almost gelu": lambda net, y, x: net.Mul(net.Mul(0.5, y), net.Add(1.0, net.Erf(net.Mul(y, 0.7)))),
    "other clip": lambda net, y, x: net.Clip(y, "", 0.5),
    "by channel": lambda net, y, x: net.Add(net.Mul(y, net.normal(4, 1, 1)), net.normal(1, 4, 1, 1)),
    "by column": lambda net, y, x: net.Add(net.Mul(y, net.normal(4)), net.normal(4)),
    "norm": lambda net, y, x: net.norm(net.Mul(y, 3.0), 4),
    "norm after activation": lambda net, y, x: net.norm(net.Relu(y), 4),
    "norm after residual": lambda net, y, x: net.norm(net.Add(y, x), 4),
    "residual": lambda net, y, x: net.Relu(net.Add(x, y)),
    "residual used again": lambda net, y, x: net.Sub(net.Add(x, y), x),
    "constant residual": lambda net, y, x: net.Add(y, net.normal(2, 4, 4, 4)),
    "broadcast residual": lambda net, y, x: net.Add(y, net.GlobalAveragePool(x)),
    "read twice": lambda net, y, x: net.Add(net.Relu(y), y),
    "doubled": lambda net, y, x: net.Add(y, y),
}
HEADS = {
    "conv": lambda net, x: net.Conv(x, net.normal(4, 4, 1, 1), net.normal(4)),
    "matmul": lambda net, x: net.MatMul(x, net.normal(4, 4)),
    "norm": lambda net, x: net.norm(x, 4),
}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("head", HEADS)
def test_fusion_keeps_the_result_run_after_run(sim, head, tail):
    net = Builder()
    x = net.input("x", 2, 4, 4, 4)
    model = net.model(TAILS[tail](net, HEADS[head](net, net.Neg(x)), x))
    prepared = backend.prepare(model, tgemm="float32")
    for _ in range(2):
        feeds = {"x": net.normal(2, 4, 4, 4, scale=3)}
        assert_close(prepared.run(feeds)[0], reference(model, feeds)[0])
    assert not sim.findings


def test_an_output_in_the_middle_of_a_chain_is_not_fused_away(sim):
    net = Builder()
    y = net.Conv(net.input("images", 2, 3, 16, 16), net.normal(4, 3, 1, 1))
    assert_agrees(net.model(y, net.Relu(y)), images())


def test_one_prepared_model_serves_other_shapes_and_simulations():
    prepared = backend.prepare(encoder(), tgemm="float32")
    for lengths in (7, 5), (5,):
        with xpusim.simulate() as sim:
            for length in lengths:
                assert_close(prepared.run(tokens(length))[0], reference(encoder(), tokens(length))[0])
        assert not sim.findings


def test_one_prepared_model_serves_cards_with_other_max_pointers():
    prepared = backend.prepare(cnn())
    for profile in ("r200", "p800"):
        with xpusim.simulate(profile) as sim:
            np.testing.assert_array_equal(prepared.run(images())[0], backend.prepare(cnn()).run(images())[0])
        assert not sim.findings


def test_an_input_that_is_a_shape_may_change(sim):
    net = Builder()
    prepared = backend.prepare(
        net.model(net.Reshape(net.input("x", 6), net.input("to", 2, dtype=onnx.TensorProto.INT64)))
    )
    for shape in (2, 3), (3, 2):
        assert prepared.run([np.zeros(6, np.float32), np.array(shape)])["reshape0"].shape == shape


def test_run_node(sim):
    (result,) = backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [np.float32([1, -2])])
    assert result.tolist() == [-1, 2]


def test_unsupported_operators_are_listed_together_unless_they_fold(sim):
    net = Builder()
    x = net.Add(net.input("x", 2, 2), net.Det(np.eye(2, dtype=np.float32) * 2))
    assert backend.run_model(net.model(x), [np.ones((2, 2), np.float32)])[0].tolist() == [[5, 5], [5, 5]]
    model = net.model(net.Det(net.Mine(net.Det(net.EyeLike(x)), domain="example")))
    assert not backend.is_compatible(model)
    with pytest.raises(xpusim.InvalidArgument, match=r"operators: Det, EyeLike, example\.Mine\. --cpu-fallback"):
        backend.prepare(model)


def test_a_faulty_node_is_named_before_anything_runs(sim):
    net = Builder()
    model = net.model(net.MatMul(net.Relu(net.input("x", 2, 3)), net.normal(4, 5)))
    with pytest.raises(xpusim.InvalidArgument, match=r"matmul1.*2x3 and 4x5"):
        backend.run_model(model, [net.normal(2, 3)])
    assert not sim.launches


def resize(scales, opset=13, **attributes):
    def build(net, x):
        net.opset = opset
        return net.Resize(x, *[np.float32([])] * (opset > 10), np.float32([1, 1, *scales]), **attributes)

    return build


def second_half(net, x):
    net.nodes.append(onnx.helper.make_node("Split", [net.dense(x, 9, 4)], ["unused", "half"], axis=-1))
    return "half"


def of_constants(layer):
    def build(net, x):
        net.opset = 11
        return net.Add(x, layer(net, net.normal(2, 3, 10, 9)))

    return build


# Each takes a tensor of shape [2, 3, 10, 9].
ODD_MODELS = {
    "a size that rounding decides": resize([0.7, 1.3], mode="linear"),
    "a neighbour that rounding decides": resize([0.6, 1 / 3], nearest_mode="floor"),
    "shrinking in opset 10": resize([0.6, 2], opset=10),
    "a batch norm of constants": of_constants(lambda net, constant: net.norm(constant, 3)),
    "a softmax of constants": of_constants(lambda net, constant: net.Softmax(constant)),
    "an unused first output": second_half,
    "a layer norm with a scale for each row": lambda net, x: net.LayerNormalization(x, net.normal(2, 1, 10, 9)),
    "a layer norm with leading ones": lambda net, x: net.LayerNormalization(x, net.normal(1, 1, 9), net.normal(9)),
    "the max of no bytes": lambda net, x: net.ReduceMax(net.Cast(net.Slice(x, [0], [0]), to=onnx.TensorProto.INT8)),
}


@pytest.mark.parametrize("name", ODD_MODELS)
def test_an_odd_model_matches_onnxruntime(sim, name):
    net = Builder()
    model = net.model(ODD_MODELS[name](net, net.input("x", 2, 3, 10, 9)))
    assert_agrees(model, {"x": net.normal(2, 3, 10, 9)})
    assert not sim.findings


@pytest.mark.parametrize("part", ["split", "slice", "gather"])
def test_a_small_part_of_a_large_tensor_keeps_its_digits(sim, part):
    net = Builder()
    x = net.Relu(net.input("x", 2, 4))
    net.nodes.append(onnx.helper.make_node("Split", [x], ["large", "small"]))
    small = {"split": "small", "slice": net.Slice(x, [1], [2]), "gather": net.Gather(x, [1])}[part]
    feeds = {"x": np.float32([[1e5] * 4, [0.1, 0.2, 0.3, 0.4]])}
    assert_agrees(net.model(net.MatMul(small, net.normal(4, 4))), feeds, 1e-3, tgemm="int16")


FAULTS = {
    "cannot be float64": lambda net, x: net.Relu(net.Cast(x, to=onnx.TensorProto.DOUBLE)),
    "cannot be int32": lambda net, x: net.MatMul(net.Cast(x, to=onnx.TensorProto.INT32), np.eye(4, dtype=np.int32)),
    "where float32 is needed": lambda net, x: net.Add(x, [1]),
    "auto_pad is 'SAME'": lambda net, x: net.Conv(x, net.normal(1, 4, 3, 3), auto_pad="SAME"),
    "kernel_shape": lambda net, x: net.Conv(x, net.normal(1, 4, 3, 3), kernel_shape=[2, 2]),
    "mode is 'mean'": lambda net, x: net.Pad(x, [1] * 8, mode="mean"),
    "mode is 'dcr'": lambda net, x: net.DepthToSpace(x, blocksize=2, mode="dcr"),
    "axis 5": lambda net, x: net.Flatten(x, axis=5),
    "outside an axis": lambda net, x: net.GatherElements(x, [[[[4]]]], axis=3),
    "allocate": lambda net, x: net.Add(x, net.Range(0.0, 1e17, 1.0)),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_type_or_attribute_is_refused_before_anything_runs(sim, cause):
    net = Builder()
    model = net.model(FAULTS[cause](net, net.Relu(net.input("x", 1, 4, 4, 4))))
    with pytest.raises(xpusim.InvalidArgument, match=f"^node .*{cause}"):
        backend.run_model(model, [net.normal(1, 4, 4, 4)])
    assert not sim.launches


def test_a_gathered_element_is_checked_against_its_own_axis(sim):
    node = onnx.helper.make_node("GatherElements", ["x", "index"], ["y"], axis=1)
    with pytest.raises(xpusim.XpuError, match="outside the 2 positions"):
        backend.run_node(node, [np.eye(2, dtype=np.float32), np.array([[2]])])


@pytest.mark.parametrize(
    "name",
    [
        "bvlc_alexnet",
        "densenet121",
        "inception_v1",
        "inception_v2",
        "resnet50",
        "shufflenet",
        "squeezenet",
        "vgg19",
        "zfnet512",
    ],
)
def test_light_models_give_their_published_output(sim, name):
    ramp = np.linspace(0, 1, 3 * 224 * 224, endpoint=False, dtype=np.float32).reshape(1, 3, 224, 224)
    (got,) = backend.run_model(onnx.load(LIGHT_MODELS / f"light_{name}.onnx"), [ramp])
    want = onnx.numpy_helper.to_array(onnx.load_tensor(LIGHT_MODELS / f"light_{name}_output_0.pb"))
    assert_close(got, want, 2e-3)
    assert not sim.findings


# github.com/PaddlePaddle/Paddle-Lite, docs/demo_guides/kunlunxin_xpu.md
@pytest.mark.parametrize(("name", "published_us"), [("resnet50", 909), ("vgg19", 1517), ("densenet121", 3491)])
def test_r200_gives_the_published_latency(name, published_us):
    assert light_model(name, published_us).predict(load_profile("r200")) == pytest.approx(published_us, rel=0.05)
