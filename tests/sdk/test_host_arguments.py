"""Host arrays, strings, structs, overloads and host variables give the right values from C++."""

import math

import numpy as np

from tests.api import probes
from tests.api.test_selection import excited
from tests.sdk.building import PROGRAMS, build
from tests.support import python
from tools.generate import ROOT
from xpusim.device_api.declare.registry import DECLARED
from xpusim.device_api.native.headers import render

PROBES = {each.key: each for each in (probes.HOST_DATA, probes.STRUCTS, probes.POSITIVES)}
HOST = """
import ctypes, sys
from tests.api import probes
from xpusim.device_api.declare.registry import DECLARED
DECLARED |= {each.key: each for each in (probes.HOST_DATA, probes.STRUCTS, probes.POSITIVES)}
ctypes.CDLL(sys.argv[1]).run()
"""


def tanh_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def expected():
    x = np.float64([[1, -2], [0, 4], [5, 6]])
    flat, gelu = x.ravel(), x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
    image = x.reshape(1, 2, 3, 1)
    return {
        "scatter": [x[0], x[1], x[0] + x[1]],
        "gather_nd": x[0, 1],
        "gather_nd_rows": x[:2],
        "set_value": [x[0]] * 3,
        "sequence_pad": [x[0], [9, 9], x[1], x[2]],
        "pad2d": np.pad(x, [(2, 0), (0, 1)], "reflect"),
        "gelu": gelu,
        "gelu_false": gelu,
        "gelu_true": tanh_gelu(x),
        "gelu_grad": x * tanh_gelu(x + 1e-20j).imag / 1e-20,
        "masked_select": flat[[0, 3, 4]],
        "nonzero_compute": np.argwhere(x),
        "embedding": [x[0], [0, 0]],
        "embedding_grad": [x[1], [0, 0]],
        "split": x[:, 1],
        "constant": [0.1] * 2,
        "cast": [0.1] * 2,
        "squeeze_excitation_block": excited(image, x[:1].T, x[:1], flat[4], x[0], image),
        "host_data": [1, 2, 3, 4, 5, 4, 5, 0.5, 15, 0.1, -1],
        "with_lod": [0, 4, 2, 1.5, 0, 1, 0, 2, -1, 2, 4, 0, 0.25, 2, 1, 7],
        "with_mask": [4, 5, 0, 1, 0, 2, 3, 2, 1, 0, 0, 1, 1],
    }


def test_values_match_numpy(sdk, tmp_path, monkeypatch):
    for key, function in PROBES.items():
        monkeypatch.setitem(DECLARED, key, function)
    (tmp_path / "probes.h").write_text(render("flash_api.h.in").replace("../xpu/", "xpu/"))
    library = build(sdk, PROGRAMS / "host_arguments.cc", tmp_path / "host.so", "-shared", "-fPIC", f"-I{tmp_path}")
    result = python("-c", HOST, library, cwd=ROOT)
    got = {name: np.float64(values) for name, *values in map(str.split, result.stdout.splitlines())}
    assert got.keys() == expected().keys(), result.stderr
    for name, want in expected().items():
        np.testing.assert_allclose(got[name], np.ravel(want), 1e-6, err_msg=name)
    assert got["constant"][0] == got["host_data"][-2] == 0.1
