import json

import numpy as np
import pytest

import xpusim
from tests.onnx_frontend.models import Builder, cnn, encoder, images, tokens
from xpusim.frontends.onnx import prepare


@pytest.fixture
def traced(tmp_path):
    """The records before the first inference, and from there on."""

    def run(model, feeds, runs=1, **settings):
        with xpusim.simulate(trace=tmp_path / "run.jsonl", timing_only=True, suppress="no-data", **settings):
            prepared = prepare(model)
            for _ in range(runs):
                prepared.run(feeds)
        records = list(map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines()[1:]))
        start = [record.get("name") for record in records].index("inference")
        return records[:start], records[start:]

    return run


def of_type(records, kind, field):
    return [record[field] for record in records if record["type"] == kind]


def test_a_cnn_is_a_launch_for_each_layer(traced):
    convolution = ["conv2d_fusion"]
    expected = [*convolution, "max_pool2d", *convolution * 3, "reduce_mean", "fc_fusion"]
    assert of_type(traced(cnn(), images())[1], "launch", "name") == expected


def test_an_encoder_fuses_bias_gelu_and_residual(traced):
    launches = of_type(traced(encoder(), tokens())[1], "launch", "name")
    first_norm = launches.index("layer_norm")
    assert launches[first_norm - 1 : first_norm + 4] == [
        "fc_fusion",
        "layer_norm",
        "fc_fusion",
        "fc_fusion",
        "layer_norm",
    ]


def test_only_the_first_layer_scans_for_a_max(traced):
    scanned = [work.get("scanned", []) for work in of_type(traced(cnn(), images())[1], "launch", "work")]
    assert scanned == [["x"], *[[]] * 6]


def test_weights_load_once_and_outside_the_inference(traced):
    loading, running = traced(cnn(), images(), runs=2)
    assert of_type(loading, "launch", "name") == ["findmax", "quantization"] * 5
    assert of_type(running, "copy", "bytes") == [images()["images"].nbytes, 2 * 10 * 4] * 2


def test_nodes_name_their_spans(traced):
    names = of_type(traced(cnn(), images())[1], "span_begin", "name")
    assert names == ["inference", "conv0", "maxpool3", "conv4", "conv9", "conv7", "globalaveragepool12", "gemm14"]


@pytest.mark.parametrize(("mebibytes", "in_l3", "in_main"), [(1, 2, 0), (40, 1, 1), (100, 0, 2)])
def test_a_chain_holds_two_buffers_and_prefers_l3(mebibytes, in_l3, in_main):
    net = Builder()
    x = net.input("x", mebibytes << 18)
    for _ in range(6):
        x = net.Neg(x)
    with xpusim.simulate("r200", timing_only=True, suppress="no-data") as sim:
        prepare(net.model(x)).run(np.zeros(mebibytes << 18, np.float32))
        stats = [sim.memory_stats(memory=memory) for memory in ("l3", "main")]
    assert [(each.peak, each.used) for each in stats] == [(count * mebibytes << 20, 0) for count in (in_l3, in_main)]
