"""Results computed by PaddlePaddle on the CPU."""

import json

import numpy as np
import pytest

import xpusim
from xpusim import ops

OPERATORS = [name for name in ops.__all__ if name != "conv2d_transpose_shape"]


@pytest.mark.parametrize("name", OPERATORS)
def test_results_match_paddle(name, shared, sim):
    data = np.load(shared / "data" / "paddle-cases.npz")
    index = json.loads(str(data["index"]))
    assert {case["op"] for case in index} == set(OPERATORS)
    for case in (case for case in index if case["op"] == name):
        results = getattr(ops, name)(*(xpusim.to_device(data[key]) for key in case["inputs"]), **case["attrs"])
        results = results if isinstance(results, tuple) else (results,)
        for result, key in zip(results, case["outputs"], strict=True):
            got, want = result.numpy(), data[key]
            tolerance = 2e-3 if "transpose" in name else 1e-12 if want.dtype == np.float64 else 1e-5
            assert (got.shape, got.dtype) == (want.shape, want.dtype), case
            assert np.abs(got - want).max() <= tolerance * np.abs(want).max(), case
    assert sim.findings == []
