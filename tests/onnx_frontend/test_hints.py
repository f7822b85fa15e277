import numpy as np
import onnx.parser
import pytest

import xpusim
from xpusim.analysis.analyse import analyse
from xpusim.device.current import current_state
from xpusim.frontends.onnx import prepare
from xpusim.schema.records import CostedRecord
from xpusim.trace.file import read_trace

HEADER = '<ir_version: 8, opset_import: ["": 17]>'


def test_a_hint_names_a_setting_of_the_model(tmp_path):
    model = onnx.parser.parse_model(HEADER + "g (float[512, 512] x) => (float[512, 512] y) { y = MatMul(x, x) }")

    def elapsed_us(tgemm, **settings):
        with xpusim.simulate("r200", timing_only=True, suppress="no-data", **settings) as simulation:
            prepare(model, tgemm=tgemm).run({"x": np.zeros((512, 512), np.float32)})
        return simulation.elapsed_us

    saving_us = elapsed_us("int32", trace=tmp_path / "run.jsonl") - elapsed_us("float16")
    (hint,) = analyse(read_trace(tmp_path / "run.jsonl")).hints
    assert "--tgemm float16" in hint.advice and hint.saving_us == pytest.approx(saving_us, rel=0.05)


def test_a_timing_only_run_keeps_small_constants():
    graph = "g (int64[2] x) => (int64[2] y) <int64[2] c = {10, 20}> { y = Add(x, c) }"
    with xpusim.simulate(timing_only=True) as simulation:
        (y,) = prepare(onnx.parser.parse_model(HEADER + graph)).run({"x": np.int64([1, 2])})
    assert y.tolist() == [11, 22] and simulation.findings == []


def test_a_models_commands_are_marked_and_the_programs_own_are_not(sim):
    graph = "g (float[4, 4] x) => (float[4, 4] y) { y = Relu(x) }"
    (y,) = prepare(onnx.parser.parse_model(HEADER + graph)).run({"x": np.ones((4, 4), np.float32)})
    xpusim.to_device(y)
    commands = [each for each in current_state().trace.records() if isinstance(each, CostedRecord)]
    assert [each.frontend for each in commands] == ["onnx", "onnx", "onnx", ""]
