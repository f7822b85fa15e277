import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.kernels.window_cases import HUGE, assert_result, awkward_values, geometries, guarded, output_like, square
from tests.reference import windows as reference
from xpusim.kernels import windows
from xpusim.kernels.base.target import INSTRUCTION_SETS, instruction_set
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows import average, vectorised

LOWEST = np.finfo(np.float32).min


@pytest.fixture(params=["chosen", "staged", "plain"])
def each_path(request, monkeypatch):
    if request.param != "chosen":
        monkeypatch.setattr(vectorised, "suits_strips", lambda *_: False)
    if request.param == "plain":
        for module in (average, vectorised):
            monkeypatch.setattr(module, "staged_layout", lambda *_: None)


@pytest.mark.parametrize("with_indices", [True, False])
def test_max_pool_and_its_gradient_match_the_reference(each_path, with_indices):
    rng = np.random.default_rng(1)
    for case in geometries():
        size, outputs, window = case
        x = np.stack([rng.standard_normal(size, np.float32), *awkward_values(rng, (2, *size))])
        expected, winners = reference.max_pool(x, outputs, window)
        y, indices = output_like(expected), output_like(winners) if with_indices else None
        windows.max_pool(guarded(x), y, indices, window)
        assert_result(y, expected, case)
        if with_indices:
            assert_result(indices, winners, case)

        dy, before = rng.standard_normal(y.shape, np.float32), rng.standard_normal(x.shape, np.float32)
        dx = guarded(before)
        windows.max_pool_backward(None if with_indices else x, indices, dy, dx, window)
        assert_result(dx, reference.max_pool_backward(winners, dy, before), case)


@pytest.mark.parametrize("include_padding", [True, False])
def test_average_pool_and_its_gradient_match_the_reference(each_path, include_padding):
    rng = np.random.default_rng(2)
    for case in geometries():
        size, outputs, window = case
        x, dy = rng.standard_normal((3, *size), np.float32), rng.standard_normal((3, *outputs), np.float32)
        y, dx = output_like(dy), guarded(x)
        windows.average_pool(guarded(x), y, window, include_padding)
        assert_result(y, reference.average_pool(x, outputs, window, include_padding), case)
        windows.average_pool_backward(guarded(dy), dx, window, include_padding)
        assert_result(dx, reference.average_pool_backward(dy, x, window, include_padding), case)


@pytest.mark.parametrize("size", [(1, 3), (2, 2), (7, 7), (2, 3), (5, 3)])
@pytest.mark.parametrize("planes", [3, 16, 37])
def test_a_global_average_sums_each_plane_in_order(size, planes):
    x = np.random.default_rng(4).standard_normal((planes, *size), np.float32)
    window = square(1)._replace(size=size)
    expected = reference.average_pool(x, (1, 1), window, False)
    y = output_like(expected)
    windows.average_pool(guarded(x), y, window, False)
    assert_result(y, expected)


def test_padding_never_wins_and_an_empty_window_has_no_winner(each_path):
    x = np.array([[[-np.inf, -3, -3, np.nan, np.nan, -1]]], np.float32)
    y, indices = np.empty((1, 1, 5), np.float32), np.empty((1, 1, 5), np.int32)
    windows.max_pool(x, y, indices, Window((1, 2), (1, 2), (0, 1), (0, 3), (1, 1)))
    np.testing.assert_array_equal(y.ravel(), [-np.inf, -3, np.nan, -1, LOWEST])
    assert indices.ravel().tolist() == [0, 1, 3, 5, -1]


@pytest.mark.parametrize(("include_padding", "expected"), [(True, [2, 6, 9]), (False, [3, 6, 9])])
def test_average_divides_by_the_window_clipped_to_the_padded_input(each_path, include_padding, expected):
    x, y = np.array([[[2, 4, 6, 8, 10]]], np.float32), np.empty((1, 1, 3), np.float32)
    window = Window((1, 3), (1, 2), (0, 1), (0, 0), (1, 1))
    windows.average_pool(x, y, window, include_padding)
    assert y.ravel().tolist() == expected


def test_indices_outside_the_plane_are_skipped():
    indices = np.array([[[-1, 4, 3]], [[HUGE, -HUGE, 0]]], np.int32)
    dx = guarded(np.zeros((2, 2, 2), np.float32))
    windows.max_pool_backward(None, indices, np.ones(indices.shape, np.float32), dx, square(1))
    assert_result(dx, np.array([[[0, 0], [0, 1]], [[1, 0], [0, 0]]], np.float32))


def test_a_huge_window_costs_only_its_real_elements():
    window = square(HUGE, 1, HUGE // 2)
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    y, indices, dx = output_like(x), output_like(x.astype(np.int32)), guarded(np.zeros_like(x))
    windows.max_pool(x, y, indices, window)
    assert_result(y, np.full_like(x, 5))
    assert_result(indices, np.full(x.shape, 5, np.int32))
    windows.average_pool(x, y, window, False)
    assert_result(y, np.full_like(x, 2.5))
    windows.average_pool_backward(np.full_like(x, 6), dx, window, False)
    assert_result(dx, np.full_like(x, 6))


def test_max_gradient_without_indices_covers_every_plane_of_a_large_input():
    rng, window = np.random.default_rng(3), square(3, 2, 1)
    x, dy = rng.standard_normal((75, 96, 96), np.float32), rng.standard_normal((75, 48, 48), np.float32)
    dx = guarded(x)
    windows.max_pool_backward(x, None, dy, dx, window)
    assert_result(dx, reference.max_pool_backward(reference.max_pool(x, (48, 48), window)[1], dy, x))


def digest():
    """Of the pools whose shuffles differ with the width of a vector."""
    x = np.random.default_rng(5).standard_normal((19, 9, 71), np.float32)
    strided, whole = np.empty((19, 5, 36), np.float32), np.empty((19, 1, 1), np.float32)
    windows.average_pool(x, strided, square(3, 2, 1), False)
    windows.average_pool(x, whole, square(1)._replace(size=(9, 71)), False)
    return hashlib.sha256(strided.tobytes() + whole.tobytes()).hexdigest()


@pytest.mark.parametrize("other", [name for name in INSTRUCTION_SETS if name != instruction_set()])
def test_results_do_not_depend_on_the_instruction_set(other):
    script = "from tests.kernels.test_pooling import digest; print(digest())"
    environment = {**os.environ, "XPUSIM_ISA": other}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[2])
    assert printed.decode().strip() == digest()
