import numpy as np
import pytest

from tests.kernels.window_cases import assert_result, awkward_values, geometries, guarded, output_like, square
from tests.reference import windows as reference
from xpusim.kernels import windows
from xpusim.kernels.windows import convolution, vectorised


@pytest.fixture(params=["chosen", "staged", "plain"])
def each_path(request, monkeypatch):
    if request.param != "chosen":
        for module in (convolution, vectorised):
            monkeypatch.setattr(module, "suits_strips", lambda *_: False)
    if request.param == "plain":
        monkeypatch.setattr(vectorised, "staged_layout", lambda *_: None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_depthwise_matches_the_reference(each_path, dtype):
    rng = np.random.default_rng(3)
    for case in geometries():
        size, outputs, window = case
        batch, channels, multiplier = rng.integers(1, 4, 3)
        relu_input = rng.random() < 0.5
        x = rng.standard_normal((batch, channels, *size), dtype)
        weight = rng.standard_normal((channels * multiplier, *window.size), dtype)
        x[0, 0] = awkward_values(rng, size, dtype)
        with np.errstate(invalid="ignore"):
            expected = reference.depthwise(x, weight, outputs, window, relu_input)
        y = output_like(expected)
        windows.depthwise(guarded(x), weight, y, window, relu_input)
        assert_result(y, expected, case)


def test_relu_applies_to_the_input_and_filters_share_a_channel_in_runs(each_path):
    x = np.array([[[[1, -2]], [[-3, 4]]]], np.float32)
    weight, y = np.array([1, -1, 10, -10], np.float32).reshape(4, 1, 1), np.empty((1, 4, 1, 2), np.float32)
    windows.depthwise(x, weight, y, square(1), True)
    assert y.reshape(4, 2).tolist() == [[1, 0], [-1, 0], [0, 40], [0, -40]]
