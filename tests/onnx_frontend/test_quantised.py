"""Quantised models, against onnxruntime."""

import json

import numpy as np
import onnx
import pytest

import xpusim
from tests.onnx_frontend.models import Builder, assert_agrees, launched, reference
from xpusim.frontends.onnx import run_model
from xpusim.frontends.onnx.host import run_on_host


@pytest.fixture
def products(tmp_path):
    """Checks a model, and returns the arithmetic of its products and the names of all its launches."""

    def check(model, feeds):
        with xpusim.simulate(trace=tmp_path / "run.jsonl") as sim:
            assert_agrees(model, feeds)
        assert not sim.findings
        records = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())
        return [tgemm for each in records if (tgemm := each.get("work", {}).get("tgemm"))], launched(sim)

    return check


def integers(net, dtype, *shape):
    return net.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def requantised(net, x, zero):
    return net.DequantizeLinear(net.QuantizeLinear(x, 0.004, zero), 0.004, zero)


def weights(net, shape, axis, zero):
    scales, zeros = np.abs(net.normal(shape[axis], scale=0.01)), np.full(shape[axis], zero)
    return net.DequantizeLinear(integers(net, zero.dtype, *shape), scales, zeros, axis=axis)


LAYERS = {
    "MatMul": lambda net, x, zero: net.Add(net.MatMul(x, weights(net, (6, 3), 1, zero)), net.normal(3)),
    "Gemm": lambda net, x, zero: net.Gemm(
        requantised(net, net.Flatten(x), np.uint8(99)), weights(net, (3, 120), 0, zero), net.normal(3), transB=1
    ),
    "Conv": lambda net, x, zero: net.Add(
        net.Conv(x, weights(net, (4, 2, 3, 3), 0, zero), net.normal(4), pads=[1] * 4, group=2), x
    ),
}


@pytest.mark.parametrize("x_zero", [np.int8(0), np.int8(-9), np.uint8(77)], ids=repr)
@pytest.mark.parametrize(("w_zero", "tgemm"), [(np.int8(0), "int8"), (np.uint8(128), "int8"), (np.uint8(3), "int16")])
@pytest.mark.parametrize("layer", LAYERS)
def test_qdq_layers_multiply_integers(products, layer, w_zero, tgemm, x_zero):
    net = Builder(13)
    x = requantised(net, net.fed(net.normal(2, 4, 5, 6)), x_zero)
    tgemms, launches = products(net.model(net.Relu(LAYERS[layer](net, x, w_zero))), net.feeds)
    assert tgemms == [tgemm] and launches[-1].endswith("_fusion")


@pytest.mark.parametrize(("zero", "tgemm"), [(np.uint8(128), "int8"), (np.int8(5), "int16")])
def test_a_product_of_two_activations(products, zero, tgemm):
    net = Builder(13)
    x, y = (requantised(net, net.fed(net.normal(*shape)), zero) for shape in ((2, 3, 4, 5), (3, 5, 2)))
    assert products(net.model(net.MatMul(x, y)), net.feeds)[0] == [tgemm]


def test_scales_along_the_sum_stay_in_floats(products):
    net = Builder(13)
    x = requantised(net, net.fed(net.normal(4, 4)), np.int8(0))
    assert products(net.model(net.MatMul(x, weights(net, (4, 4), 0, np.int8(0)))), net.feeds)[0] == ["float32"]


@pytest.mark.parametrize("shows_bytes", [False, True])
@pytest.mark.parametrize("spread", [0, 1])
def test_dynamic_quantisation(products, spread, shows_bytes):
    net = Builder(11)
    q, scale, zero = net.DynamicQuantizeLinear(net.fed(net.normal(2, 5, 600, scale=spread)), outputs=3)
    sums = net.Cast(net.MatMulInteger(q, integers(net, np.int8, 600, 3), zero), to=onnx.TensorProto.FLOAT)
    y = net.Add(net.normal(3), net.Mul(sums, net.Mul(scale, net.normal(3))))
    tgemms, launches = products(net.model(y, *[q, zero] * shows_bytes), net.feeds)
    assert tgemms == ["int16" if shows_bytes else "int8"] and launches[-1] == "fc_fusion"


def test_the_run_on_the_host_does_not_saturate():
    pytest.importorskip("onnxruntime")
    net = Builder(11)
    sums = net.MatMulInteger(net.fed(np.full((5, 64), 255, np.uint8)), np.full((64, 4), 127, np.int8))
    (result,) = run_on_host(net.model(sums), net.feeds).values()
    assert (result == 255 * 127 * 64).all()


@pytest.mark.parametrize("pads", [0, 1])
def test_a_dynamic_convolution(products, pads):
    net = Builder(11)
    q, scale, zero = net.DynamicQuantizeLinear(net.fed(net.normal(1, 3, 9)), outputs=3)
    sums = net.ConvInteger(q, integers(net, np.uint8, 2, 3, 3), zero, np.uint8(128), pads=[pads] * 2)
    model = net.model(net.Mul(net.Cast(sums, to=onnx.TensorProto.FLOAT), scale))
    assert products(model, net.feeds)[0] == ["int16" if pads else "int8"]


def test_integer_sums_are_exact_beyond_float32(products):
    net = Builder(11)
    x, w = (integers(net, np.uint8, *shape) | 0xE0 for shape in ((2, 80, 3, 3), (4, 40, 3, 3)))
    flat = net.MatMulInteger(net.fed(x.reshape(2, -1)), w.reshape(-1, 2), np.uint8(1))
    model = net.model(flat, net.ConvInteger(net.fed(x), w, np.uint8(1), group=2))
    assert min(each.min() for each in reference(model, net.feeds)) > 2**24
    products(model, net.feeds)


@pytest.mark.download
def test_a_published_encoder_agrees_with_onnxruntime(sim):
    """A value at the edge of a step may fall either way, so the yardstick is what quantisation itself changes."""
    download = pytest.importorskip("huggingface_hub").hf_hub_download
    try:
        paths = [download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx") for name in ("model_quantized", "model")]
    except OSError:
        pytest.skip("no model hub answers")
    model, exact = map(onnx.load, paths)
    ids = np.array([[101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102]])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    (got,), (want,), (unquantised,) = (
        run_model(model, feeds, tgemm="float32"),
        *(reference(m, feeds) for m in (model, exact)),
    )
    assert np.linalg.norm(got - want) < np.linalg.norm(unquantised - want) / 2
    assert (launched(sim).count("fc_fusion"), launched(sim).count("layer_norm")) == (36, 13)
    assert not sim.findings
