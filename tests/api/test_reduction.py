import itertools

import ml_dtypes
import numpy as np
import pytest
import torch

import xpusim
from tests.support import assert_close, normal, ok
from xpusim import to_device, xdnn

pytestmark = pytest.mark.filterwarnings("error")

REFERENCES = {
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "prod": np.prod,
    "L2": lambda x, axes: np.sqrt(np.sum(x * x, axes)),
}
LINES = [((1,), 0), ((5, 37), -1), ((3, 64), 1), ((3, 7, 5), 1), ((4, 1, 3), -2), ((9, 4200), 0), ((2, 50, 1), 1)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def result(function, ctx, x, like, *arguments):
    y = to_device(np.zeros_like(like))
    ok(function(ctx, to_device(x), y, *arguments))
    return y.numpy()


def reduced(ctx, name, x, axes):
    like = np.zeros(x.sum(tuple(axes), bool).shape or 1, x.dtype)
    return result(getattr(xdnn, f"reduce_{name}"), ctx, x, like, x.shape, axes)


def with_specials(rng, x):
    x = x.copy()
    x.flat[rng.integers(0, x.size, 6)] = [np.nan, np.nan, np.inf, np.inf, -np.inf, -0.0]
    return x


@pytest.mark.parametrize("name", REFERENCES)
def test_reductions_over_every_set_of_axes(ctx, rng, name):
    plain = normal(rng, 3, 5, 1, 2, 19)
    for x, count in itertools.product([plain, with_specials(rng, plain)], range(6)):
        for axes in itertools.combinations([-1, 0, 3, -4, 2], count):
            with np.errstate(all="ignore"):
                want = REFERENCES[name](x.astype(np.float64), axes).astype(np.float32)
            np.testing.assert_allclose(reduced(ctx, name, x, axes), want, rtol=2e-7)


@pytest.mark.parametrize("name", ["sum", "max", "L2"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 140_001), 1), ((2, 1100, 130), 1), ((600, 4100), 0)])
def test_axes_of_several_chunks_and_tiles(ctx, rng, name, shape, axis):
    x = normal(rng, *shape)
    np.testing.assert_allclose(reduced(ctx, name, x, [axis]), REFERENCES[name](x.astype(float), axis), rtol=2e-7)


@pytest.mark.parametrize("shape", [(1 << 24, 1), (1 << 23, 2)])
def test_a_long_sum_is_accurate(ctx, shape):
    assert (reduced(ctx, "sum", np.full(shape, 0.1, np.float32), [0]) == np.float32(0.1) * shape[0]).all()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("name", ["sum", "min", "prod"])
def test_integers_are_exact_and_wrap(ctx, rng, name, dtype):
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (5, 21), dtype) | 1
    for axis in (0, 1):
        np.testing.assert_array_equal(reduced(ctx, name, x, [axis]), REFERENCES[name](x, axis).astype(dtype))


def test_integer_means_and_norms_round_towards_zero(ctx):
    x = np.array([[-3, -4], [1, 2], [2**31 - 1, 2**31 - 1]], np.int32)
    assert reduced(ctx, "mean", x, [1]).tolist() == [-3, 1, 2**31 - 1]
    assert reduced(ctx, "L2", x, [1]).tolist() == [5, 2, 2**31 - 1]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_types_round_once(dtype):
    with xpusim.simulate("p800"):
        assert reduced(xdnn.Context(), "sum", np.ones(4096, dtype), [0]) == 4096


@pytest.mark.parametrize("axis", [0, 1])
def test_all_and_any_take_any_byte_as_true(ctx, rng, axis):
    stored = rng.integers(1, 256, (20, 35), np.uint8)
    for name, reference, x in [("all", np.all, stored * (stored > 9)), ("any", np.any, stored * (stored > 246))]:
        np.testing.assert_array_equal(reduced(ctx, name, x.view(bool), [axis]).view(np.uint8), reference(x, axis))


@pytest.mark.parametrize(("shape", "axis"), LINES)
@pytest.mark.parametrize(("dtype", "index_type"), [(np.float32, np.int64), (np.int64, np.int32)])
def test_argmax_takes_the_first_of_ties(ctx, rng, shape, axis, dtype, index_type):
    x = rng.integers(-3, 3, shape).astype(dtype)
    x = with_specials(rng, x) if dtype is np.float32 else x
    want = np.apply_along_axis(lambda line: max(range(len(line)), key=rank_in(line)), axis, x)
    got = result(xdnn.argmax, ctx, x, np.atleast_1d(want).astype(index_type), shape, axis)
    np.testing.assert_array_equal(got, want)


def rank_in(line):
    return lambda position: (1, 0) if line[position] != line[position] else (0, line[position])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("k", [1, 4, 13])
def test_top_k_is_a_stable_sort(ctx, rng, dtype, largest, k):
    x = rng.integers(-3, 3, (3, 13)).astype(dtype)
    x = x if dtype is np.int64 else with_specials(rng, x)
    want = np.array([sorted(range(13), key=rank_in(row), reverse=largest)[:k] for row in x])
    index = to_device(np.zeros((3, k), np.int32))
    for pointer in (index, None):
        got = result(xdnn.sorted_topk, ctx, x, x[:, :k], pointer, 3, 13, k, largest)
        np.testing.assert_array_equal(got, np.take_along_axis(x, want, 1))
    np.testing.assert_array_equal(index.numpy(), want)


@pytest.mark.parametrize("k", [3, 100])
def test_top_k_of_long_rows_with_ties(ctx, rng, k):
    x = np.stack([rng.integers(-200, 200, 1000), np.arange(1000) // 3, np.zeros(1000)]).astype(np.float32)
    index = to_device(np.zeros((3, k), np.int32))
    result(xdnn.sorted_topk, ctx, x, x[:, :k], index, 3, 1000, k, True)
    np.testing.assert_array_equal(index.numpy(), np.argsort(-x, kind="stable")[:, :k])


@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_softmax_and_its_gradient_in_place(ctx, rng, shape, axis):
    x, dy = normal(rng, *shape) * 3 + 1000, normal(rng, *shape)
    peer_x = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    peer_y = peer_x.softmax(axis)
    peer_y.backward(torch.tensor(dy))
    y, gradient = to_device(x), to_device(dy)
    ok(xdnn.softmax(ctx, y, y, shape, axis))
    ok(xdnn.softmax_grad(ctx, y, gradient, gradient, shape, axis))
    np.testing.assert_allclose(y.numpy(), peer_y.detach().numpy(), rtol=1e-6)
    assert_close(gradient.numpy(), peer_x.grad.numpy())


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_masked_and_special_values(ctx, rng, axis):
    x = with_specials(rng, normal(rng, 19, 21))
    x[4], x[:, 7], x[9, 9] = -np.inf, -np.inf, -1e30
    want = torch.tensor(x).softmax(axis).numpy()
    np.testing.assert_allclose(result(xdnn.softmax, ctx, x, x, x.shape, axis), want, rtol=2e-6)


def test_results_do_not_depend_on_the_thread_count(rng):
    x = normal(rng, 1100, 900)

    def results(threads):
        with xpusim.simulate(threads=threads):
            ctx = xdnn.Context()
            return [
                *(reduced(ctx, "sum", x, axes) for axes in ([0], [1], [0, 1])),
                *(result(xdnn.softmax, ctx, x, x, x.shape, axis) for axis in (0, 1)),
                result(xdnn.argmax, ctx, x, np.zeros(1100, np.int64), x.shape, 1),
                result(xdnn.batch_norm, ctx, x, x, 1100, 900, 1, 1, 1e-5, 0.9, *[None] * 6, False),
            ]

    np.testing.assert_equal(results(1), results(3))


@pytest.mark.parametrize(
    ("name", "pointers", "arguments", "code", "phrase"),
    [
        ("reduce_sum", 2, ([2, 3], [2]), 1, "rdims[0] is 2"),
        ("reduce_max", 2, ([2, 3], [1, -1]), 1, "twice"),
        ("softmax", 2, ([2, 3], -3), 1, "axis is -3"),
        ("softmax_grad", 3, ([2, 3], 1, 0.5), 4, "input_scale"),
        ("sorted_topk", 3, (2, 3, 4), 1, "k is 4"),
        ("sorted_topk", 3, (2, 3, 1, True, True), 4, "precision"),
    ],
)
def test_refusals(ctx, name, pointers, arguments, code, phrase):
    buffers = [to_device(np.zeros(8, np.float32)) for _ in range(pointers)]
    assert getattr(xdnn, name)(ctx, *(buffer.ptr for buffer in buffers), *arguments) == code
    assert phrase in xpusim.last_error()


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("name", ["all", "any", "sum"])
def test_int8_reductions(ctx, name, axes):
    x = np.int8([[0, 0, 0], [0, -128, 2], [0, -1, 127], [4, -7, 100]])
    want = getattr(np, name)(x, axes).astype(np.int8).reshape(-1)
    y = xpusim.empty(want.shape, np.int8)
    ok(getattr(xdnn, f"reduce_{name}")(ctx, to_device(x), y, x.shape, axes))
    np.testing.assert_array_equal(y.numpy(), want)
