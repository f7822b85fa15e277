"""The types, strides and activations of the matrix products."""

import itertools
import math

import numpy as np
import pytest

import xpusim
from tests.reference import products
from tests.support import download, kinds, max_pointer, normal, ok, ones
from xpusim import empty, runtime, to_device, xdnn
from xpusim.xdnn import Activation_t

F32, F16, I8, I16 = np.float32, np.float16, np.int8, np.int16
LIMITS = {I8: 127, I16: 32767, np.int32: 2**30 - 1, xdnn.int_with_ll_t: 2**30 - 1}
rng = np.random.default_rng(0)


def stored_as(dtype, values, maximum):
    return (
        products.quantise(values, LIMITS[dtype], F32(maximum))[0].astype(dtype)
        if dtype in LIMITS
        else values.astype(dtype)
    )


def as_factor(values, maximum, tgemm):
    if values.dtype.kind == "i" and values.dtype.type is not tgemm:
        return values * (F32(maximum) / F32(LIMITS[values.dtype.type]))
    return values if values.dtype.kind == "i" else values.astype(F32)


@pytest.mark.parametrize("tgemm", LIMITS)
@pytest.mark.parametrize(("tx", "tw", "ty"), list(itertools.product([F32, F16, I8, I16], repeat=3))[::3])
def test_integer_tgemms_to_the_bit_for_any_stored_types(sim, ctx, tx, tw, ty, tgemm):
    x, w, y = stored_as(tx, normal(rng, 5, 33), 4), stored_as(tw, normal(rng, 33, 7), 3), empty((5, 7), ty)
    maxima = [max_pointer(ctx, value) for value in (4, 3, 15)]
    ok(xdnn.fc[tx, tw, ty, tgemm](ctx, to_device(x), to_device(w), y, 5, 7, 33, False, False, *maxima))
    factors = as_factor(x, 4, tgemm), as_factor(w, 3, tgemm)
    want = stored_as(
        ty, products.quantised(products.matmul, *factors, limit=LIMITS[tgemm], maxima=(F32(4), F32(3))), 15
    )
    np.testing.assert_array_equal(y.numpy(), want)
    assert (maxima[2].numpy() == (15 if ty in LIMITS else np.abs(want).max())).all()
    assert sim.findings == []


@pytest.mark.parametrize(
    ("tgemm", "kept"), [("tfloat32", 1 + 2**-9), ("float16", 1 + 2**-9), ("bfloat16", 1), ("float32", 1 + 7 * 2**-12)]
)
def test_float_tgemms_round_their_factors(sim, ctx, tgemm, kept):
    y, fc = empty(1), xdnn.fc[F32, F32, F32, getattr(xdnn, tgemm, F32)]
    ok(fc(ctx, to_device(F32([1 + 7 * 2**-12])), ones(1), y, 1, 1, 1, False, False, None, None, None))
    assert y.numpy()[0] == kept


def test_tfloat32_rounds_to_nearest_even(sim, ctx):
    x = products.TFLOAT32_CASES
    y, fc = empty(x.shape), xdnn.fc[F32, F32, F32, xdnn.tfloat32]
    ok(fc(ctx, to_device(x), ones(1), y, x.size, 1, 1, False, False, None, None, None))
    np.testing.assert_array_equal(y.numpy(), products.as_tfloat32(x))


def test_a_long_tfloat32_product_loses_about_what_a_card_does(sim, ctx):
    """A card's worst error was 0.014. Truncating the factors gives over 0.025."""
    x, w = np.random.default_rng(0).uniform(-0.6, 0.6, (2, 256, 4096)).astype(F32)
    y, fc = empty((256, 256)), xdnn.fc[F32, F32, F32, xdnn.tfloat32]
    ok(fc(ctx, to_device(x), to_device(w), y, 256, 256, 4096, False, True, None, None, None))
    assert 0.007 < np.abs(y.numpy() - x.astype(np.float64) @ w.T).max() < 0.014


def test_activations_are_equal_in_the_parameter_that_their_kind_has():
    for kind in Activation_t.act_enum:
        has_one = kind.name in ("LEAKY_RELU", "ELU", "HARD_SIGMOID", "LIMIT_EXP")
        assert Activation_t(kind, 2) == Activation_t(kind, 2) != Activation_t(kind + 1, 2)
        assert (Activation_t(kind, 2) == Activation_t(kind, 3)) == (Activation_t(kind, 2) == kind) == (not has_one)
    assert len({Activation_t(Activation_t.LIMIT_EXP, count) for count in (2, 2.5, 3)}) == 2


def test_what_a_generation_lacks_or_a_type_needs():
    with xpusim.simulate("k200"):
        ctx = xdnn.Context()
        keep = [ones(1), empty(1)]

        def fc(*types):
            return xdnn.fc[types](ctx, keep[0].ptr, keep[0].ptr, keep[1].ptr, 1, 1, 1, False, False, None, None, None)

        assert fc(F32, F32, F32, xdnn.tfloat32) == fc(xdnn.bfloat16, F32, F32, F32) == xdnn.NOT_IMPLEMENT
        assert fc(I8, F32, F32, I8) == 1 and "x_max must give its scale" in xpusim.last_error()
        assert fc(F32, F32, I8, I8) == 1 and "y_max must give its scale" in xpusim.last_error()
        assert fc(F16, F16, F16, F16) == 0


def padded_rows(values, pitch):
    """On the device with unwritten gaps, and no room after the last row."""
    tensor = empty((len(values) - 1) * pitch + values.shape[1])
    for index, row in enumerate(values):
        ok(runtime.xpu_memcpy(tensor.ptr + 4 * pitch * index, row, row.nbytes, runtime.XPU_HOST_TO_DEVICE))
    return tensor


@pytest.mark.parametrize(
    ("x_trans", "w_trans", "beta"), list(itertools.product([False, True], [False, True], [0, 0.5]))
)
def test_fc_fusion_leaves_the_gaps_between_rows_alone(sim, ctx, x_trans, w_trans, beta):
    m, n, k = 3, 5, 4
    x, w = normal(rng, *((k, m) if x_trans else (m, k))), normal(rng, *((n, k) if w_trans else (k, n)))
    before, bias, scale = normal(rng, m, n), normal(rng, n), normal(rng, n)
    y = padded_rows(before, 8) if beta else empty(2 * 8 + n)
    sizes = (m, n, k, x_trans, w_trans, None, None, None, 6, 7, 8, 2, beta)
    ok(
        xdnn.fc_fusion(
            ctx, padded_rows(x, 6), padded_rows(w, 7), y, *sizes, to_device(bias), Activation_t.RELU, to_device(scale)
        )
    )
    product = products.quantised(products.matmul, x, w, x_trans, w_trans)
    want = np.maximum(product * scale * F32(2) + F32(beta) * before + bias, 0)
    np.testing.assert_array_equal([download(y.ptr + 32 * row, n) for row in range(m)], want)
    assert sim.findings == []
    assert xdnn.relu(ctx, y, y, n + 1) == 1 and kinds(sim) == ["uninitialized-read"]


def test_two_streams_write_interleaved_columns_without_a_race(sim, ctx):
    x, y, other = ones(4), empty((4, 6)), xdnn.Context()
    _, other.xpu_stream = runtime.xpu_stream_create()
    for context, column, found in ((ctx, 0, []), (other, 3, []), (other, 2, ["race"])):
        sizes = (4, 3, 1, False, False, None, None, None, 1, 3, 6, 1, 0, None, Activation_t.LINEAR)
        ok(xdnn.fc_fusion(context, x, x, y.ptr + 4 * column, *sizes))
        assert kinds(sim) == found


@pytest.mark.parametrize(
    ("act", "function"),
    [
        (Activation_t.SIGMOID, lambda x: 1 / (1 + math.exp(-x))),
        (Activation_t.TANH, math.tanh),
        (Activation_t.GELU, lambda x: x * math.erfc(-x / 2**0.5) / 2),
        (Activation_t.LEAKY_RELU, lambda x: max(x, 0)),
        (Activation_t(Activation_t.ELU, 2), lambda x: x if x > 0 else 2 * math.expm1(x)),
        (Activation_t.EXP, math.exp),
        (Activation_t(Activation_t.EXP, 2), math.exp),
        (Activation_t.HARD_SWISH, lambda x: x * min(max(x + 3, 0), 6) / 6),
        (Activation_t(Activation_t.HARD_SIGMOID, 0.2), lambda x: min(max(0.2 * x + 0.5, 0), 1)),
        (16, lambda x: x / (1 + math.exp(-x))),
        (Activation_t.RELU6, lambda x: min(max(x, 0), 6)),
        (
            Activation_t.APPROXIMATE_GELU,
            lambda x: x * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        ),
        (Activation_t.QUICK_GELU, lambda x: x / (1 + math.exp(-1.702 * x))),
        (Activation_t.MISH, lambda x: x * math.tanh(math.log1p(math.exp(x)))),
    ],
)
def test_fused_activations(sim, ctx, act, function):
    x, y = F32([-4, -1, 0, 0.5, 2, 7]), empty(6)
    fused = xdnn.fc_fusion[F32, F32, F32, F32]
    ok(fused(ctx, ones(1), to_device(x), y, 1, 6, 1, False, False, None, None, None, 1, 6, 6, 1, 0, None, act))
    np.testing.assert_allclose(y.numpy(), [function(float(value)) for value in x], rtol=2e-6)


def test_options_with_no_known_meaning_are_not_implemented(sim, ctx):
    def fused(ldx, *last):
        return xdnn.fc_fusion(
            ctx, ones(4), ones(4), empty(4), 2, 2, 2, 0, 0, None, None, None, ldx, 2, 2, 1, 0, None, *last
        )

    assert fused(2, Activation_t.SWISH_GLU) == fused(2, 0, None, ones(2)) == xdnn.NOT_IMPLEMENT
    assert fused(2, Activation_t(Activation_t.LIMIT_EXP, 2)) == xdnn.NOT_IMPLEMENT
    assert fused(2, 99) == fused(1, 0) == xdnn.INVALID_PARAM


@pytest.mark.parametrize(("share_x", "share_w", "w_trans"), list(itertools.product([False, True], repeat=3)))
def test_fc_batched(sim, ctx, share_x, share_w, w_trans):
    batch, m, n, k = 3, 2, 5, 7
    x, w = (
        normal(rng, 1 if share_x else batch, m, k),
        normal(rng, 1 if share_w else batch, *((n, k) if w_trans else (k, n))),
    )
    before = normal(rng, batch, m, n)
    y, on_device = padded_rows(before.reshape(batch, -1), 11), padded_rows(x.reshape(len(x), -1), 20)
    strides = 0 if share_x else 20, 0 if share_w else k * n
    ok(
        xdnn.fc_batched(
            ctx,
            batch,
            False,
            w_trans,
            m,
            n,
            k,
            2,
            on_device,
            strides[0],
            to_device(w),
            strides[1],
            -1,
            y,
            11,
            None,
            None,
        )
    )
    maxima = np.abs(x).max(), np.abs(w).max()
    for item in range(batch):
        product = products.quantised(products.matmul, x[item % len(x)], w[item % len(w)], False, w_trans, maxima=maxima)
        np.testing.assert_array_equal(download(y.ptr + 44 * item, (m, n)), 2 * product - before[item])
    assert sim.findings == []


@pytest.mark.parametrize("dtype", [I8, I16])
def test_quantization_and_back(sim, ctx, dtype):
    limit = LIMITS[dtype]
    x = F32([0.5, 1.5, 2.5, -2.5, np.nan, -np.inf, 1e-40, 2 * limit])
    integers, back, maximum = empty(8, dtype), empty(8), max_pointer(ctx, limit)
    ok(xdnn.quantization(ctx, to_device(x), integers, 8, maximum))
    assert list(integers.numpy()) == [0, 2, 2, -2, limit, -limit, 0, limit]
    assert kinds(sim) == ["bad-max"]
    ok(xdnn.dequantization(ctx, integers, back, 8, max_pointer(ctx, 3)))
    np.testing.assert_array_equal(back.numpy(), integers.numpy() * (F32(3) / F32(limit)))
