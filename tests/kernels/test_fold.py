import numpy as np
import pytest

from tests.kernels.window_cases import assert_result, geometries, guarded, output_like, square
from tests.reference import windows as reference
from xpusim.kernels import windows


@pytest.fixture(params=["chosen", "plain"])
def either_path(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(windows.columns, "staged_layout", lambda *_: None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fold_and_unfold_match_the_reference(either_path, dtype):
    rng = np.random.default_rng(4)
    for case in geometries():
        size, outputs, window = case
        image, columns = rng.standard_normal((3, *size), dtype), rng.standard_normal((3, *window.size, *outputs), dtype)
        unfolded, folded = output_like(columns), output_like(image)
        windows.unfold(guarded(image), unfolded, window)
        assert_result(unfolded, reference.unfold(image, outputs, window), case)
        windows.fold(guarded(columns), folded, window)
        assert_result(folded, reference.fold(columns, size, window), case)


def test_folding_ones_counts_the_windows_over_each_element(either_path):
    image = np.empty((1, 3, 3), np.float32)
    windows.fold(np.ones((1, 2, 2, 2, 2), np.float32), image, square(2))
    assert image[0].tolist() == [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
