import itertools

import numpy as np
import pytest

from tests.kernels.window_cases import assert_result, awkward_values, guarded, output_like
from xpusim.kernels import elementwise
from xpusim.kernels.elementwise import functions


def relu(x):
    return np.where(x < 0, 0, x)


@pytest.mark.parametrize("size", [1, 7, 64, 1001])
def test_relu_keeps_nan_and_runs_in_place(size):
    values = awkward_values(np.random.default_rng(size), size)
    x, y = guarded(values), output_like(values)
    elementwise.unary("relu", x, y)
    assert_result(y, relu(values))
    elementwise.unary("relu", x, x)
    assert_result(x, relu(values))


def test_a_new_table_entry_gets_its_parameters(monkeypatch):
    monkeypatch.setitem(functions.UNARY, "test_clip", lambda x, low, high: min(max(x, low), high))
    x, y = np.arange(5, dtype=np.float32), np.empty(5, np.float32)
    elementwise.unary("test_clip", x, y, 1.0, 3.0)
    assert y.tolist() == [1, 1, 2, 3, 3]
    elementwise.finish(x.reshape(1, 1, 5), np.ones(1, np.float32), None, "test_clip", 2.0, 4.0)
    assert x.tolist() == [2, 2, 3, 4, 4]


@pytest.mark.parametrize("shape", [(), (1,), (70,), (3, 1, 41), (2, 3, 4, 5)])
def test_add_broadcasts_every_combination_of_axes(shape):
    rng = np.random.default_rng(5)
    operand_shapes = sorted(set(itertools.product(*((1, extent) for extent in shape))))
    for case in itertools.product(operand_shapes, repeat=2):
        x, y = (rng.standard_normal(operand_shape, np.float32) for operand_shape in case)
        expected = np.broadcast_to(x + y, shape)
        z = output_like(expected)
        elementwise.binary("add", x, y, z)
        assert_result(z, expected, case)


@pytest.mark.parametrize("other_shape", [(3, 70), (3, 1), (1, 70)])
def test_add_runs_in_place_on_either_operand(other_shape):
    rng = np.random.default_rng(6)
    values, other = rng.standard_normal((3, 70), np.float32), rng.standard_normal(other_shape, np.float32)
    x, y = guarded(values), guarded(values)
    elementwise.binary("add", x, other, x)
    elementwise.binary("add", other, y, y)
    assert_result(x, values + other)
    assert_result(y, values + other)


def test_add_wraps_integers():
    x, z = np.array([2**31 - 1, 5], np.int32), np.empty(2, np.int32)
    elementwise.binary("add", x, np.ones(1, np.int32), z)
    assert z.tolist() == [-(2**31), 6]


@pytest.mark.parametrize("activation", [None, "relu"])
@pytest.mark.parametrize("with_branch", [False, True])
@pytest.mark.parametrize("with_bias", [False, True])
def test_finish_adds_bias_then_branch_then_activates(with_bias, with_branch, activation):
    rng = np.random.default_rng(7)
    for shape in [(2, 3, 45), (3, 45, 1), (1, 1, 1)]:
        values, branch = rng.standard_normal((2, *shape), np.float32)
        bias = rng.standard_normal(shape[1], np.float32)
        expected = values + (bias[:, None] if with_bias else 0) + (branch if with_branch else 0)
        y = guarded(values)
        elementwise.finish(y, bias if with_bias else None, branch if with_branch else None, activation)
        assert_result(y, relu(expected) if activation else expected, shape)


@pytest.mark.parametrize("size", [1, 1000, 8_000_001])
def test_fill_reaches_every_byte(size):
    destination = output_like(np.empty(size, np.uint8))
    elementwise.fill(destination, 0x1AB)
    assert_result(destination, np.full(size, 0xAB, np.uint8))
