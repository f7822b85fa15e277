"""Activations, their gradients and single element-wise calls, against NumPy in float64."""

import numpy as np
import pytest
import torch

import xpusim
from tests.reference.floats import DENSE, SPECIAL, assert_within_4_ulp
from tests.support import assert_close, download, max_pointer, normal, ok, run
from xpusim import xdnn
from xpusim.xdnn import Activation_t

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
PAIRS = [each.ravel() for each in np.meshgrid(SPECIAL, SPECIAL)]


def softplus(x, beta=1, threshold=np.inf):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def mish(x, threshold):
    return np.where(x == -np.inf, 0, x * np.tanh(softplus(x, 1, threshold)))


def elu(x, alpha):
    return np.where(x < 0, alpha * np.expm1(x), x)


def logit(x, eps):
    return np.log(x.clip(eps, 1 - eps) / (1 - x.clip(eps, 1 - eps)))


FUNCTIONS = {
    "elu": elu,
    "celu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x / alpha), x),
    "selu": lambda x, scale, alpha: scale * elu(x, alpha),
    "softplus": softplus,
    "mish": mish,
    "logit": logit,
    "softsign": lambda x: x / (1 + abs(x)),
    "log_sigmoid": lambda x: -softplus(-x),
    "leaky_relu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "hard_sigmoid": lambda x, slope: (slope * x + 0.5).clip(0, 1),
    "hard_swish": lambda x: x * (x + 3).clip(0, 6) / 6,
    "fast_swish": lambda x: np.where(x == -np.inf, 0, x / (1 + np.exp(-x))),
    "approximate_gelu": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "rsqrt": lambda x: x**-0.5,
    "pow": np.power,
    "clamp": np.clip,
}


def reference(name):
    return FUNCTIONS.get(name) or getattr(np, name)


def cases(*entries):
    listed = [(each, []) if isinstance(each, str) else (each[0], list(each[1:])) for each in entries]
    return pytest.mark.parametrize(("name", "parameters"), listed, ids=map(str, entries))


@cases(
    *("log1p", "exp2", "softsign", "log_sigmoid", "fast_swish", ("elu", 1.5), ("celu", 0.75), ("selu", 1.25, 1.5)),
    *(("softplus", 1, 20), ("softplus", 2.5, 1), ("softplus", -2, 20), ("mish", 20), ("mish", 0.5)),
    *(("logit", 2**-20), ("logit", 0), ("clamp", -1, 2)),
)
def test_functions_are_within_4_ulp_everywhere(ctx, name, parameters):
    got = run(ctx, getattr(xdnn, name), [DENSE], DENSE.size, *parameters)
    assert_within_4_ulp(got, reference(name)(DENSE.astype(float), *parameters))


@cases(
    *("abs", "square", "exp", "sqrt", "rsqrt", "reciprocal", "sin", "cos", "softsign", "log_sigmoid", "hard_swish"),
    *("fast_swish", "approximate_gelu", ("leaky_relu", -0.25), ("hard_sigmoid", 0.25), ("elu", 1.5), ("celu", 0.75)),
    *(("selu", 1.25, 1.5), ("softplus", 2.5, 1), ("mish", 20), ("mish", 0.5), ("clamp", -1, 2)),
    *(("pow", 2.5), ("pow", 3), ("pow", -1), ("pow", 0)),
)
def test_gradients_match_finite_differences_in_place(ctx, name, parameters):
    x, dy = normal(np.random.default_rng(0), 2, 1001) * 3
    x = abs(x) if name.endswith("sqrt") or parameters == [2.5] else x

    def at(factor):
        return reference(name)(x.astype(float) * factor, *parameters)

    function, gradient = getattr(xdnn, f"{name}_grad"), xpusim.to_device(dy)
    sources = [xpusim.to_device(x)]
    if "y" in function.__signature__.parameters:
        uses_y = name in ("exp", "sqrt", "rsqrt", "reciprocal", "hard_sigmoid")
        sources = [None, xpusim.to_device(np.float32(at(1)))] if uses_y else [*sources, gradient]
    ok(function(ctx, *sources, gradient, gradient, x.size, *parameters))
    want = dy * (at(1 + 1e-6) - at(1 - 1e-6)) / (2e-6 * x.astype(float))
    np.testing.assert_allclose(gradient.numpy(), want, rtol=2e-6, atol=2e-6)


def test_gradients_at_corners_and_limits(ctx):
    def gradient(function, x, *parameters):
        sources = [np.float32(x)] * (1 + ("y" in function.__signature__.parameters))
        return run(ctx, function, [*sources, np.ones(len(x), np.float32)], len(x), *parameters).tolist()

    assert gradient(xdnn.clamp_grad, [-2, -1, 1, 2], -1, 1) == [0, 1, 1, 0]
    assert gradient(xdnn.hard_swish_grad, [-3, 3]) == gradient(xdnn.abs_grad, [0, 1]) == [0, 1]
    assert gradient(xdnn.mish_grad, [-np.inf, np.inf]) == gradient(xdnn.softplus_grad, [-np.inf, np.inf]) == [0, 1]
    assert gradient(xdnn.pow_grad, [0], 0) == gradient(xdnn.pow_grad, [0], 2) == [0]
    assert gradient(xdnn.pow_grad, [0], 1) == [1]


def test_the_gradients_that_stop_outside_a_range(ctx):
    x, dy = np.float32([-2, -1, 0, 1, 2, np.nan]), np.float32([np.inf, 2, 3, 4, 5, 6])
    assert run(ctx, xdnn.plugin.threshold_grad, [x, dy], 6, -1, 1).tolist() == [0, 0, 3, 0, 0, 6]
    assert run(ctx, xdnn.clip_grad, [x[:5], dy[:5]], 5, -1, 1).tolist() == [0, 2, 3, 4, 0]


@pytest.mark.parametrize("approximate", [False, True])
def test_the_precise_gelu_gradient_is_torchs(ctx, approximate):
    x, dy = normal(np.random.default_rng(0), 2, 1001) * 3
    wide = [torch.from_numpy(each).double() for each in (dy, x)]
    want = torch.ops.aten.gelu_backward(*wide, approximate="tanh" if approximate else "none")
    got = run(ctx, xdnn.gelu_grad_nvidia_highprecision, [x, dy], x.size, approximate)
    np.testing.assert_allclose(got, want, rtol=2e-6, atol=2e-6)


def test_pow_takes_its_elements_in_pairs(ctx):
    x, y = normal(np.random.default_rng(0), 2, 1001)
    assert_within_4_ulp(run(ctx, xdnn.pow, [abs(x), y], x.size), np.power(abs(x).astype(float), y))


def test_arctan2_and_the_remainders(ctx):
    rng = np.random.default_rng(1)
    x, y = (np.concatenate([each, rng.permutation(DENSE), normal(rng, 9999)]) for each in PAIRS)
    angles, exact = run(ctx, xdnn.arctan2, [x, y], x.size), np.arctan2(x.astype(float), y.astype(float))
    assert_within_4_ulp(angles, exact)
    assert (np.signbit(angles) == np.signbit(exact))[exact == exact].all()
    integers = [each.ravel() for each in np.meshgrid(*[np.int32([-(2**31), -7, -3, -1, 0, 1, 3, 6, 2**31 - 1])] * 2)]
    for name in ("fmod", "remainder"):
        for pair in ([x, y], integers):
            np.testing.assert_array_equal(run(ctx, getattr(xdnn, name), pair, pair[0].size), getattr(np, name)(*pair))


@pytest.mark.parametrize("decimals", [0, 2, -1])
def test_round_takes_ties_to_even(ctx, decimals):
    x = np.concatenate([DENSE, np.arange(-99, 99, dtype=np.float32) / 8, np.float32([15, 25])])
    want = np.round(x, decimals)
    np.testing.assert_array_equal(run(ctx, xdnn.round, [x], x.size, decimals), np.where(np.isinf(want), x, want))
    assert xdnn.round(ctx, *[xpusim.to_device(x)] * 2, 1, 39) == 1 and "decimals is 39" in xpusim.last_error()


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite"])
def test_predicates(ctx, name):
    for x, dtype in ((SPECIAL, bool), (SPECIAL.astype(np.float16), np.int8), (np.int64([0, -(2**63)]), bool)):
        np.testing.assert_array_equal(run(ctx, getattr(xdnn, name), [x], x.size, dtype=dtype), getattr(np, name)(x))


def test_replacing_values(ctx):
    got = run(ctx, xdnn.nan_to_num, [SPECIAL], SPECIAL.size, 7, 8, 9)
    np.testing.assert_array_equal(got, np.nan_to_num(SPECIAL, nan=7, posinf=8, neginf=9))
    got = run(ctx, xdnn.greater_filter_fusion, [SPECIAL], 1, SPECIAL.size)
    np.testing.assert_array_equal(got, np.where(SPECIAL > 1, SPECIAL, 0))


@pytest.mark.parametrize("name", ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"])
def test_flat_comparisons(ctx, name):
    got = run(ctx, getattr(xdnn, name), PAIRS, PAIRS[0].size, dtype=bool)
    np.testing.assert_array_equal(got, getattr(np, name.removesuffix("_than"))(*PAIRS))


@pytest.mark.parametrize("dtype", ["int64", "uint8"])
def test_bitwise_and_broadcasts(ctx, dtype):
    x, y = np.random.default_rng(2).integers(-(2**62), 2**62, (2, 7)).astype(dtype)
    np.testing.assert_array_equal(run(ctx, xdnn.bitwise_and_tensor, [x, y], [7, 1], [7], shape=(7, 7)), x[:, None] & y)


@pytest.mark.parametrize(("first", "last", "count"), [(-3, 10, 1), (-3, 10, 2), (10, -30, 12), (1, 2**30, 1001)])
def test_linspace(ctx, first, last, count):
    want = np.linspace(first, last, count)
    assert_within_4_ulp(run(ctx, xdnn.linspace, [], first, last, count, shape=[count], dtype=np.float32), want)
    got = run(ctx, xdnn.linspace, [], first, last, count, shape=[count], dtype=np.int32)
    np.testing.assert_array_equal(got, want.astype(np.int32))


def test_addcmul_addcdiv_and_lerp(ctx):
    w, x, y = inputs = normal(np.random.default_rng(3), 3, 5, 7)
    assert_close(run(ctx, xdnn.addcmul, inputs, 0.5, 35), w + 0.5 * x * y)
    assert_close(run(ctx, xdnn.addcdiv, inputs, 0.5, 35), w + 0.5 * x / y)
    for start, weight in ((x, w), (x, w[0, :1]), (x[:, :1], w[0])):
        got = run(ctx, xdnn.lerp, [start, y, weight], start.shape, y.shape, weight.shape, shape=y.shape)
        assert_close(got, start + weight * (y - start))


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 9])
def test_sum_adds_from_the_left_into_any_of_its_inputs(ctx, count):
    terms = normal(np.random.default_rng(count), count, 67)
    for target in range(count):
        tensors = list(map(xpusim.to_device, terms))
        ok(xdnn.sum(ctx, tensors, tensors[target], 67))
        np.testing.assert_array_equal(tensors[target].numpy(), sum(terms))


def test_expand_grad(ctx):
    dy = normal(np.random.default_rng(4), 3, 4, 5)
    assert_close(run(ctx, xdnn.expand_grad, [dy], dy.shape, [1, 4, 1], shape=[4]), dy.sum((0, 2)))
    assert xdnn.expand_grad(ctx, *map(xpusim.to_device, (dy, dy)), [1, 4], [3, 4]) == 1
    assert "larger than dy_shape" in xpusim.last_error()


def test_prelu_in_both_forms(ctx):
    rng = np.random.default_rng(5)
    x, slope = normal(rng, 2, 3, 5), normal(rng, 3, 1)
    want = np.where(x < 0, x * slope, x)
    np.testing.assert_array_equal(run(ctx, xdnn.prelu, [x, slope], 2, 3, 5), want)
    np.testing.assert_array_equal(run(ctx, xdnn.prelu, [x, slope], x.shape, slope.shape), want)


@pytest.mark.parametrize(("name", "combine"), [("add", np.add), ("mul", np.multiply)])
def test_fused_activations_on_floats_and_on_int8(ctx, name, combine):
    function, rng = getattr(xdnn, f"{name}_activation_fusion"), np.random.default_rng(6)
    x, y = normal(rng, 2, 9, 7)
    z_max = xpusim.empty([ctx.max_ptr_size()])
    got = run(ctx, function, [x, y], x.size, None, None, z_max, Activation_t(Activation_t.ELU, 1.5))
    assert_close(got, elu(combine(x, y), 1.5))
    assert download(z_max.ptr, 1) == abs(got).max()

    x, y = rng.integers(-127, 128, (2, 9, 7), np.int8)
    maxima = [max_pointer(ctx, each) for each in (2, 3, 4)]
    got = run(ctx, function, [x, y[0]], x.shape, [7], *maxima, Activation_t.RELU)
    assert abs(got - combine(x * (2 / 127), y[0] * (3 / 127)).clip(0, 4) * 127 / 4).max() <= 0.5001


def test_aliases_compute_what_their_originals_do(ctx):
    table, ids = normal(np.random.default_rng(7), 4, 3), np.int64([3, 0])
    np.testing.assert_array_equal(run(ctx, xdnn.paddle_gather, [table, ids], [4, 3], 2, 0, shape=(2, 3)), table[ids])
    np.testing.assert_array_equal(run(ctx, xdnn.paddle_embedding, [table, ids], 4, 3, 2, -1, shape=(2, 3)), table[ids])
    got = run(ctx, xdnn.where, [table > 0, table, -table], [4, 3], [4, 3], dtype=np.float32)
    np.testing.assert_array_equal(got, abs(table))
    want = np.argwhere(table > 0)
    np.testing.assert_array_equal(
        run(ctx, xdnn.where, [table > 0], [4, 3], len(want), shape=want.shape, dtype="i8"), want
    )
