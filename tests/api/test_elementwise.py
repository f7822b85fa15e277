import itertools

import numpy as np
import pytest
import torch

import xpusim
from tests.reference.floats import DENSE, EVERY_SIZE, SPECIAL, assert_within_4_ulp
from tests.support import download, normal, ok, run, upload
from xpusim import xdnn
from xpusim.device_api.dtypes import ALL_TYPES, storage_type
from xpusim.kernels import elementwise

functional = torch.nn.functional

WIDE = torch.from_numpy(DENSE).double()


def gated(share):
    return lambda x: torch.where(x == -np.inf, 0, x * share(x))


FUNCTIONS = {
    **{name: getattr(torch, name) for name in ("abs", "neg", "square", "floor", "ceil", "reciprocal", "sqrt", "rsqrt")},
    **{name: getattr(torch, name) for name in ("exp", "log", "erf", "sin", "cos", "tan", "arcsin", "arccos", "arctan")},
    **{name: getattr(torch, name) for name in ("sinh", "cosh", "asinh", "acosh", "atanh", "relu", "sigmoid", "tanh")},
    "sign": lambda x: np.sign(x.numpy()),
    "relu6": functional.relu6,
    "fast_sigmoid": torch.sigmoid,
    "fast_tanh": torch.tanh,
    "gelu": gated(lambda x: torch.erfc(-x / 2**0.5) / 2),
    "approximate_gelu": gated(lambda x: torch.sigmoid(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "quick_gelu": gated(lambda x: torch.sigmoid(1.702 * x)),
    "swish": gated(torch.sigmoid),
    "hard_swish": gated(lambda x: functional.relu6(x + 3) / 6),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_within_4_ulp_everywhere(ctx, name):
    assert_within_4_ulp(run(ctx, getattr(xdnn, name), [DENSE], DENSE.size), FUNCTIONS[name](WIDE))


def test_activations_with_a_parameter(ctx):
    assert_within_4_ulp(run(ctx, xdnn.leaky_relu, [DENSE], DENSE.size, 1.5), functional.leaky_relu(WIDE, 1.5))
    exact = (WIDE * float(np.float32(0.2)) + 0.5).clamp(0, 1)
    assert_within_4_ulp(run(ctx, xdnn.hard_sigmoid, [DENSE], DENSE.size, 0.2), exact)


def test_activations_that_are_only_fused():
    elu, mish = DENSE.copy(), DENSE.copy()
    elementwise.finish(elu.reshape(1, 1, -1), None, None, "elu", np.float32(1.5))
    elementwise.finish(mish.reshape(1, 1, -1), None, None, "mish")
    assert_within_4_ulp(elu, functional.elu(WIDE, 1.5))
    assert_within_4_ulp(mish, gated(lambda x: functional.softplus(x).tanh())(WIDE))


@pytest.mark.parametrize("name", ["sin", "tan", "tanh", "sinh", "erf"])
def test_odd_functions_keep_the_sign_of_zero(ctx, name):
    assert np.signbit(run(ctx, getattr(xdnn, name), [SPECIAL[:2]], 2)).tolist() == [False, True]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_activation_runs_in_place_and_writes_its_max(ctx, dtype):
    values = normal(np.random.default_rng(0), 37).astype(dtype)
    x, y_max = xpusim.to_device(values), xpusim.empty([ctx.max_ptr_size()])
    ok(xdnn.tanh(ctx, x, x, 37, None, y_max))
    got = download(x.ptr, 37, dtype)
    np.testing.assert_allclose(got, np.tanh(values.astype(float)), rtol=np.finfo(dtype).eps)
    assert download(y_max.ptr, 1) == np.abs(got).max()


@pytest.mark.parametrize("name", ["relu", "relu6", "sigmoid", "tanh", "gelu", "swish"])
def test_activation_gradients_match_autograd(ctx, name):
    x, dy = normal(np.random.default_rng(1), 2, 1001) * 4
    x[:2] = 0, 6
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    y = getattr(functional, name.replace("swish", "silu"))(leaf)
    y.backward(torch.tensor(dy).double())
    inputs = [x, dy] if name == "swish" else [x, y.detach().float().numpy(), dy]
    np.testing.assert_allclose(run(ctx, getattr(xdnn, f"{name}_grad"), inputs, 1001), leaf.grad, rtol=1e-6, atol=1e-6)


def test_a_gradient_needs_only_what_it_reads(ctx):
    x, dy = upload([-1, 2]), upload([5, 7])
    ok(xdnn.relu_grad(ctx, x, None, dy, dy, 2))
    ok(xdnn.sub_grad(ctx, None, None, None, dy, None, dy, 2))
    assert download(dy, 2).tolist() == [0, -7]
    assert xdnn.tanh_grad(ctx, x, None, dy, dy, 2) == 1 and "y is null" in xpusim.last_error()
    assert xdnn.mul_grad(ctx, None, x, None, dy, None, dy, 2) == 1 and "x is null" in xpusim.last_error()


ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
}
COMPARISONS = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
}


def every_pair(ctx, name, values, dtype=None):
    count = len(values)
    function = getattr(xdnn, f"broadcast_{name}")
    return run(ctx, function, [values, values], [count, 1], [count], shape=(count, count), dtype=dtype)


@pytest.mark.parametrize("name", ARITHMETIC | COMPARISONS)
def test_float_pairs_match_numpy(ctx, name):
    values = np.concatenate([SPECIAL, normal(np.random.default_rng(2), 30)])
    with np.errstate(all="ignore"):
        expected = (ARITHMETIC | COMPARISONS)[name](values[:, None], values)
    np.testing.assert_array_equal(every_pair(ctx, name, values, expected.dtype), expected)
    if name in ARITHMETIC and name != "mod":
        np.testing.assert_array_equal(run(ctx, getattr(xdnn, name), [values, values], 47), expected.diagonal())


@pytest.mark.parametrize("name", ["floordiv", "mod"])
@pytest.mark.parametrize("values", [np.float32([1, -1, 2, -2, 0.5, -6]), SPECIAL], ids=["vectorised", "general"])
def test_a_zero_quotient_or_remainder_has_numpys_sign(ctx, name, values):
    with np.errstate(all="ignore"):
        expected = ARITHMETIC[name](values[:, None], values)
    signs = np.signbit(every_pair(ctx, name, values)[expected == 0])
    np.testing.assert_array_equal(signs, np.signbit(expected[expected == 0]))


def test_pow_is_within_4_ulp(ctx):
    spread = normal(np.random.default_rng(3), 200)
    values = np.concatenate([SPECIAL, EVERY_SIZE[::5003], spread * 9, 1 + spread / 1e4, spread * 1e5])
    with np.errstate(all="ignore"):
        exact = np.power(*np.meshgrid(values.astype(float), values.astype(float), indexing="ij"))
    assert_within_4_ulp(every_pair(ctx, "pow", values), exact)


INTEGER_ARITHMETIC = {
    "mul": lambda x, y: x * y,
    "max": max,
    "div": lambda x, y: y and abs(x) // abs(y) * (1 if x * y > 0 else -1),
    "floordiv": lambda x, y: y and x // y,
    "mod": lambda x, y: y and x % y,
    "pow": lambda x, y: pow(x, abs(y), 1 << 64) if y >= 0 or abs(x) == 1 else 0,
}


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("name", INTEGER_ARITHMETIC)
def test_integers_wrap_and_never_trap(ctx, name, dtype):
    values = [np.iinfo(dtype).min, -7, -2, -1, 0, 1, 2, 7, np.iinfo(dtype).max]
    expected = np.uint64([[INTEGER_ARITHMETIC[name](x, y) % (1 << 64) for y in values] for x in values])
    np.testing.assert_array_equal(every_pair(ctx, name, dtype(values)), expected.astype(dtype))


@pytest.mark.parametrize(
    ("name", "reference"), {"abs": np.abs, "neg": np.negative, "square": np.square, "sign": np.sign}.items()
)
def test_integer_functions(ctx, name, reference):
    values = np.int64([-(2**63), -3, 0, 2**53 + 1])
    np.testing.assert_array_equal(run(ctx, getattr(xdnn, name), [values], 4), reference(values))


def test_any_byte_but_zero_is_true(ctx):
    x, y = (np.uint8(values).view(bool) for values in ([0, 0, 2, 4], [0, 255, 0, 1]))
    results = [
        run(ctx, xdnn.logical_and, [x, y], 4),
        run(ctx, xdnn.logical_or, [x, y], 4),
        run(ctx, xdnn.logical_xor, [x, y], 4),
        run(ctx, xdnn.logical_not, [x], 4),
        run(ctx, xdnn.broadcast_less_than, [x, y], [4], [4]),
        run(ctx, xdnn.cast, [x], 4, dtype=np.uint8),
    ]
    got = ["".join(map(str, result.view(np.uint8))) for result in results]
    assert got == ["0001", "0111", "0110", "1100", "0100", "0011"]


@pytest.mark.parametrize("shapes", [([37], [37]), ([2, 1, 5], [3, 1]), ([1], [4, 3]), ([4, 3], [3])])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
def test_arithmetic_gradients_match_autograd_in_place(ctx, name, shapes):
    rng = np.random.default_rng(4)
    x, y = (torch.tensor(normal(rng, *shape), requires_grad=True) for shape in shapes)
    z = getattr(torch, name)(x, y)
    dz = normal(rng, *z.shape)
    z.backward(torch.tensor(dz))
    for pairwise in {False, shapes[0] == shapes[1]}:
        dx, dy = upload(x.detach().numpy()), upload(y.detach().numpy())
        if pairwise:
            ok(getattr(xdnn, f"{name}_grad")(ctx, dx, dy, None, upload(dz), dx, dy, dz.size))
        else:
            ok(getattr(xdnn, f"broadcast_{name}_grad")(ctx, dx, dy, None, upload(dz), dy, dx, *shapes))
        np.testing.assert_allclose(download(dx, shapes[0]), x.grad, rtol=1e-5)
        np.testing.assert_allclose(download(dy, shapes[1]), y.grad, rtol=1e-5)


def test_shapes_that_do_not_broadcast_are_refused(ctx):
    x = upload(np.ones(6))
    assert xdnn.broadcast_mul(ctx, x, x, x, [2, 3], [2]) == 1
    assert "do not broadcast" in xpusim.last_error()


def test_cast_between_all_types():
    with xpusim.simulate("p800"):
        ctx = xdnn.Context()
        for source, target in itertools.product(map(storage_type, ALL_TYPES), repeat=2):
            values = np.float32([0, 0.75, 1, 2.5, 127]).astype(source)
            got = run(ctx, xdnn.cast, [values], 5, dtype=target)
            assert got.tobytes() == values.astype(float).astype(target).tobytes(), (source, target)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.int64])
def test_cast_saturates_floats(ctx, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    got = run(ctx, xdnn.cast_v2, [np.float32([np.nan, -np.inf, 1e30, high + 1, -1.9])], 5, dtype=dtype)
    assert got.tolist() == [0, low, high, high, max(low, -1)]


def test_scale_clip_and_loss(ctx):
    x = np.float32([-3, 0.5, 4])
    assert run(ctx, xdnn.scale, [x], 3, True, 2, 1).tolist() == [-5, 2, 9]
    assert run(ctx, xdnn.scale, [x], 3, False, 2, 1).tolist() == [-4, 3, 10]
    assert run(ctx, xdnn.scale, [np.int32([-3, 2**24 + 1, 2**31 - 1])], 3, True, 1.5, 0).tolist() == [
        -4,
        25165825,
        2**31 - 1,
    ]
    np.testing.assert_array_equal(run(ctx, xdnn.clip, [SPECIAL], SPECIAL.size, -1, 2), SPECIAL.clip(-1, 2))
    assert run(ctx, xdnn.clip_v2, [np.int8([-128, 3, 127])], 3, -5, 9).tolist() == [-5, 3, 9]


def test_mse_loss_is_the_mean_unless_asked(ctx):
    inputs = [np.float32([1, 2, 3, 4]), np.zeros(4, np.float32)]
    assert run(ctx, xdnn.mse_loss, inputs, 4, shape=(1,)).tolist() == [7.5]
    x, y = map(xpusim.to_device, inputs)
    assert xdnn.mse_loss(ctx, x, y, x, 4, 3) == xdnn.INVALID_PARAM and "reduction is 3" in xpusim.last_error()
    ok(xdnn.mse_loss(ctx, x, y, x, 4, 0))
    assert x.numpy().tolist() == [1, 4, 9, 16]


@pytest.mark.parametrize(("reduction", "name"), [(0, "none"), (1, "mean"), (2, "sum")])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float16, 1e-3)])
@pytest.mark.parametrize("size", [1, 20_001])
def test_mse_loss(ctx, reduction, name, dtype, tolerance, size):
    inputs = normal(np.random.default_rng(0), 2, size).astype(dtype)
    want = functional.mse_loss(*torch.from_numpy(inputs).double(), reduction=name).numpy().reshape(-1)
    got = run(ctx, xdnn.mse_loss, inputs, size, reduction, shape=want.shape)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=np.finfo(dtype).smallest_subnormal)


def test_the_product_of_bools_is_true_where_both_are(ctx):
    x, y = np.uint8([[0], [1], [2]]).view(bool), np.uint8([0, 1, 4]).view(bool)
    product = run(ctx, xdnn.broadcast_mul, [x, y], [3, 1], [3], shape=(3, 3))
    assert product.view(np.uint8).tolist() == [[0, 0, 0], [0, 1, 1], [0, 1, 1]]
    assert run(ctx, xdnn.mul, [y, y[::-1].copy()], 3).view(np.uint8).tolist() == [0, 1, 0]


@pytest.mark.parametrize(("dtype", "value"), [("float32", 0.5), ("float16", 0.5), ("int64", 2**60 + 1)])
def test_constant_and_range(ctx, dtype, value):
    assert run(ctx, xdnn.constant, [], 3, value, shape=[3], dtype=dtype).tolist() == [value] * 3
    assert run(ctx, xdnn.range, [], value, -2, 3, shape=[3], dtype=dtype).tolist() == [value, value - 2, value - 4]


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_every_half_value_and_every_tie_converts_as_numpy_does(sim, ctx, half):
    dtype = getattr(xdnn, half)
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    wide = xpusim.empty(halves.shape)
    ok(xdnn.cast(ctx, xpusim.to_device(halves), wide, wide.size))
    with np.errstate(all="ignore"):
        want = halves.astype(np.float32)
        np.testing.assert_array_equal(wide.numpy().view(np.uint32)[want == want], want.view(np.uint32)[want == want])
        assert np.isnan(wide.numpy()[want != want]).all()

        ties = (want[:-1] / 2 + want[1:] / 2).astype(np.float32)
        values = np.concatenate(
            [want, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), [65520, 1e30, 3.4e38]], dtype=np.float32
        )
        narrow = xpusim.empty(values.shape, dtype)
        ok(xdnn.cast(ctx, xpusim.to_device(values), narrow, narrow.size))
        np.testing.assert_array_equal(narrow.numpy().astype(np.float32), values.astype(dtype).astype(np.float32))
