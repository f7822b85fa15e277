"""ONNX's own backend tests: every case that is one node of a claimed operator."""

import collections
import functools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import xpusim
from tests.onnx_frontend.models import reference
from tests.support import assert_close
from xpusim.frontends.onnx import prepare
from xpusim.frontends.onnx.expansion import EXPANSIONS
from xpusim.frontends.onnx.operators import LOWERINGS

OWN = sorted({*LOWERINGS, *EXPANSIONS, "Constant", "Shape", "Size"})
FUNCTIONS = [
    *("AffineGrid", "Attention", "BlackmanWindow", "CausalConvWithState", "CenterCropPad", "GeGLU", "GroupedMatMul"),
    *("HammingWindow", "HannWindow", "MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "ReduceL1"),
    *("ReduceLogSum", "ReduceSumSquare", "RotaryEmbedding", "Shrink", "SoftmaxCrossEntropyLoss", "SwiGLU"),
    "ThresholdedRelu",
]
CLAIMED = OWN + FUNCTIONS
DEVICE_TYPES = {
    getattr(onnx.TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "BFLOAT16", "INT64", "INT32", "INT16", "INT8", "UINT8", "BOOL")
}
OTHER_TYPE = "A type that the device lacks"
EXCLUDED_BY_NAME = {
    "Training mode": r"test_(batchnorm_.*_training_mode|training_dropout(_default)?(_mask)?)$",
    "Antialiased or cropping `Resize`": r"test_resize_.*(antialias|tf_crop_and_resize)",
    "`LSTM` with peepholes": r"test_lstm_with_peepholes",
    "`ScatterND` with a reduction other than `add`": r"test_scatternd_(multiply|max|min|mean)",
}
DISPUTED = "The expected values differ from onnxruntime's"
ROUNDED = "Outside the tolerance"
DOC = (Path(__file__).parents[2] / "docs/onnx.md").read_text()


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        single = [case for case in load_model_tests(kind="node") if len(case.model.graph.node) == 1]
    return [case for case in single if operator_of(case) in CLAIMED and not case.model.graph.node[0].domain]


def operator_of(case):
    return case.model.graph.node[0].op_type


def exclusion(case):
    graph = case.model.graph
    if any(each.type.tensor_type.elem_type not in DEVICE_TYPES for each in (*graph.input, *graph.output)):
        return OTHER_TYPE
    if any((each.name, each.i) == ("softmax_precision", onnx.TensorProto.DOUBLE) for each in graph.node[0].attribute):
        return OTHER_TYPE
    if case.name == "test_attention_4d_causal_fp16":
        return ROUNDED
    if case.name == "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True":
        return DISPUTED
    return next((reason for reason, pattern in EXCLUDED_BY_NAME.items() if re.match(pattern, case.name)), None)


def arrays(values):
    return [onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values]


def check(case):
    for inputs, expected in case.data_sets:
        for got, want in zip(prepare(case.model, tgemm="float32").run(arrays(inputs)), arrays(expected), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), case.name
            # ONNX's runner allows bfloat16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(np.float64(got), np.float64(want), rtol, case.atol, err_msg=case.name)


@pytest.mark.parametrize("operator", CLAIMED)
def test_operator(sim, operator):
    included = [case for case in cases() if operator_of(case) == operator and not exclusion(case)]
    assert included
    for case in included:
        check(case)
    assert not sim.findings


@pytest.mark.parametrize("reason", EXCLUDED_BY_NAME)
def test_an_excluded_feature_is_refused(sim, reason):
    for case in cases():
        if exclusion(case) == reason:
            with pytest.raises(xpusim.InvalidArgument, match="not supported"):
                check(case)


def test_the_disputed_case_matches_onnxruntime(sim):
    (case,) = (case for case in cases() if exclusion(case) == DISPUTED)
    feeds = {"x": case.data_sets[0][0][0]}
    assert_close(prepare(case.model).run(feeds)[0], reference(case.model, feeds)[0])


def test_the_case_outside_the_tolerance_is_two_units_in_the_last_place_off(sim):
    for case in cases():
        if exclusion(case) == ROUNDED:
            ((inputs, (want,)),) = case.data_sets
            np.testing.assert_array_max_ulp(prepare(case.model, tgemm="float32").run(arrays(inputs))[0], want, 2)


def test_the_doc_lists_the_operators():
    own, _, functions = DOC.split("## Operators")[1].split("\n\n")[1:4]
    assert (re.findall(r"`(\w+)`", own), re.findall(r"`(\w+)`", functions)) == (OWN, FUNCTIONS)


def test_the_doc_has_the_counts():
    if f"onnx {onnx.__version__.rpartition('.')[0]}" in DOC:
        for reason, count in collections.Counter(map(exclusion, cases())).items():
            assert f"| {reason or 'Pass'} | {count} |" in DOC
