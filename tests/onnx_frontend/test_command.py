import json
import re
import zipfile

import numpy as np
import onnx
import pytest

from tests.onnx_frontend.models import Builder, cnn, encoder, images, reference, tokens
from tests.support import assert_close, command
from xpusim import InvalidArgument
from xpusim.frontends.onnx import files, prepare
from xpusim.trace.file import read_trace


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(cnn(), "cnn.onnx")
    np.save("images.npy", images()["images"])
    np.save("doubles.npy", np.zeros((1, 3, 16, 16)))
    np.save("small.npy", np.zeros((1, 3, 8, 8), np.float32))
    np.savez("tokens.npz", **tokens())
    (tmp_path / "text.onnx").write_text("not a model")


def test_flags_work_on_both_sides_of_the_model():
    pytest.importorskip("onnxruntime")
    done = command("run", "--tgemm", "float32", "--compare", "cnn.onnx", "--input", "images.npy", "--output", "y.npz")
    assert done.returncode == 0, done.stderr
    assert_close(np.load("y.npz")["batchnormalization15"], reference(cnn(), images())[0])
    assert float(re.search(r"\((\S+) of the largest value", done.stdout)[1]) < 1e-5
    assert "conv2d_fusion" in done.stderr


def test_node_names_and_the_inference_reach_the_report():
    done = command("run", "cnn.onnx", "--dim", "batch=4", "--timing-only", "--trace", "run.jsonl")
    assert (done.returncode, done.stdout) == (0, "batchnormalization15: float32 [4, 10]\n"), done.stderr
    spans = json.loads(command("report", "run.jsonl", "--json").stdout)["spans"]
    assert {"conv0", "gemm14"} < set(spans)
    assert f"Inference: {spans['inference']['elapsed_us']:.1f} us" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("text.onnx", "as an ONNX model"),
        ("cnn.onnx", "--dim batch=N"),
        ("cnn.onnx --tgemm int4", "tgemm is 'int4'"),
        ("cnn.onnx --timing-only --output y.npz", "timing-only"),
        ("cnn.onnx images.npy", "see --input"),
        ("--seed 1 images.npy", "for an .onnx model"),
    ],
)
def test_bad_usage_is_one_line(arguments, cause):
    done = command("run", *arguments.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr


def test_every_call_is_placed_in_the_model_and_not_in_xpusim(tmp_path):
    assert (
        command("run", "cnn.onnx", "--timing-only", "--trace", tmp_path / "t", "--input", "images.npy").returncode == 0
    )
    sites = {record.site for record in read_trace(tmp_path / "t").records() if hasattr(record, "site")}
    assert all(site.startswith("cnn.onnx") for site in sites) and len(sites) > 3


@pytest.mark.parametrize(
    ("inputs", "dimensions", "cause"),
    [
        (["missing.npy"], [], "cannot read the input missing.npy"),
        (["text.onnx"], [], "cannot read the input text.onnx"),
        (["doubles.npy"], [], "is float64, but the model takes float32"),
        (["small.npy"], [], r"has shape \[1, 3, 8, 8\]"),
        (["tokens.npz"], [], "no input 'ids'"),
        (["images.npy", "images=images.npy"], [], "given twice"),
        (["images.npy"], ["batch=3"], "batch = 2, but it is 3"),
        ([], ["batch=-1"], "1 or more"),
        ([], ["size=1"], "no dynamic dimension 'size'"),
        ([], [f"batch={10**12}"], "is over"),
    ],
)
def test_bad_inputs_are_refused(inputs, dimensions, cause):
    with pytest.raises(InvalidArgument, match=cause):
        files.gather_inputs(prepare(cnn()).graph.inputs, inputs, dimensions, 0)


@pytest.mark.parametrize("damage", ["text", "huge", "scrambled"])
def test_a_damaged_archive_is_refused(damage):
    with zipfile.ZipFile("bad.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("images.npy", "w") as member:
        if damage == "huge":
            np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (10**17,)})
        else:
            member.write(b"text" * 99)
    if damage == "scrambled":
        with open("bad.npz", "r+b") as file:
            file.seek(40)
            file.write(b"\xff" * 4)
    with pytest.raises(InvalidArgument, match="input"):
        files.gather_inputs(prepare(cnn()).graph.inputs, ["bad.npz"], [], 0)


def test_an_input_that_is_left_out_takes_its_sizes_from_the_others():
    feeds = files.gather_inputs(prepare(encoder()).graph.inputs, ["ids=tokens.npz"], [], 0)
    assert np.array_equal(feeds["ids"], tokens()["ids"])
    assert feeds["mask"].shape == (2, 7)


def test_the_seed_decides_random_inputs():
    net = Builder()
    declared = prepare(net.model(net.Neg(net.input("x", None)))).graph.inputs
    first, again, other = (files.gather_inputs(declared, [], ["?=5"], seed)["x"].tolist() for seed in (1, 1, 2))
    assert first == again != other


def shapes_for(*dimensions):
    net = Builder()
    model = net.model(net.Neg(net.input("x", -1, 3, -1, None)), net.Neg(net.input("y", "n")))
    feeds = files.gather_inputs(prepare(model).graph.inputs, [], dimensions, 0)
    return [list(array.shape) for array in feeds.values()]


def test_unnamed_dimensions_take_their_sizes_in_order():
    assert shapes_for("?=1", "n=2", "?=48", "?=192") == [[1, 3, 48, 192], [2]]
    assert shapes_for("?=4", "n=2", "n=2") == [[4, 3, 4, 4], [2]]


@pytest.mark.parametrize(
    ("dimensions", "cause"),
    [
        ("", r"give --dim \?=N --dim \?=N --dim \?=N --dim n=N, or"),
        ("?=1 ?=2 n=1", "2 sizes, but .* have 3 dimension"),
        ("?=1 n=1 n=2", "'n' both 1 and 2"),
    ],
)
def test_dimensions_that_do_not_add_up_are_refused(dimensions, cause):
    with pytest.raises(InvalidArgument, match=cause):
        shapes_for(*dimensions.split())


def test_the_fallback_and_the_errors_by_layer_reach_the_summary():
    pytest.importorskip("onnxruntime")
    net = Builder()
    onnx.save(net.model(net.Det(net.dense(net.input("x", 3, 3), 3, 3))), "det.onnx")
    done = command("run", "det.onnx", "--cpu-fallback", "--precision")
    assert done.returncode == 0, done.stderr
    assert "Det: 1 call(s)" in done.stderr
    assert re.search(r"Error built up.*\n.*\n.*\nmatmul0 +1 +\d\.\de-0[45]", done.stderr)
