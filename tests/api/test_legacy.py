import numpy as np
import pytest

import xpusim
from tests.reference import products, windows
from tests.support import assert_close, normal, ok
from xpusim import empty, to_device, xdnn
from xpusim.kernels.base.window import Window
from xpusim.xdnn import Pooling_t


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("kind", list(Pooling_t)[:4])
def test_pooling_forward_and_backward(sim, ctx, seed, kind):
    rng = np.random.default_rng(seed)
    left, right, up, down = pads = rng.integers(0, 3, 4)
    size, stride = tuple(rng.integers(1, 5, 2)), tuple(rng.integers(1, 4, 2))
    window = Window(size, stride, (up, left), (down, right), (1, 1))
    x = np.round(normal(rng, 3, *rng.integers(4, 20, 2)))  # Rounded, so that there are ties.
    floor, ceiling = (windows.output_size(x.shape[1:], window, ceil) for ceil in (False, True))
    output = (floor[0], ceiling[1]) if seed % 2 else ceiling
    dy, before = normal(rng, 3, *output), normal(rng, *x.shape)

    y, dx = empty(dy.shape), to_device(before)
    index = empty(dy.shape, np.int32) if kind == Pooling_t.MAX_WITH_INDEX else None
    sizes = (kind, *x.shape, *pads, *size, *stride, *output)
    ok(xdnn.pooling_forward[np.float32, np.float32](ctx, to_device(x), y, index, *sizes))
    needed = (to_device(x), y) if kind == Pooling_t.MAX_WITHOUT_INDEX else (None, None)
    ok(xdnn.pooling_backward(ctx, *needed, index, to_device(dy), dx, *sizes))

    if "MAX" in kind.name:
        want, positions = windows.max_pool(x, output, window)
        np.testing.assert_array_equal(y.numpy(), want)
        assert index is None or (index.numpy() == positions).all()
        assert_close(dx.numpy(), windows.max_pool_backward(positions, dy, before))
    else:
        with_pad = kind == Pooling_t.AVG_WITH_PAD
        assert_close(y.numpy(), windows.average_pool(x, output, window, with_pad))
        assert_close(dx.numpy(), windows.average_pool_backward(dy, before, window, with_pad))


def test_pooling_refusals(sim, ctx):
    x, y = to_device(np.ones(25, np.float32)), empty(25)

    def forward(kind, *output):
        return xdnn.pooling_forward(ctx, x, y, None, kind, 1, 5, 5, 0, 0, 0, 0, 2, 2, 2, 2, *output)

    assert forward(Pooling_t.AVG_WITH_PAD, 4, 2) == 1
    assert "gives 2x2, or 3x3 rounding up" in xpusim.last_error()
    assert (forward(Pooling_t.SUM, 2, 2), forward(77, 2, 2)) == (4, 1)
    sizes = (Pooling_t.MAX_WITHOUT_INDEX, 1, 5, 5, 0, 0, 0, 0, 2, 2, 2, 2, 2, 2)
    assert xdnn.pooling_backward(ctx, None, x, None, x, y, *sizes) == 1
    assert "x is null" in xpusim.last_error()


def test_memset_fills_bytes_at_any_alignment(sim, ctx):
    tensor = to_device(np.zeros(2, np.int32))
    ok(xdnn.memset(ctx, tensor.ptr + 1, 0x1AB, 5))
    assert tensor.numpy().tobytes() == b"\0" + b"\xab" * 5 + b"\0\0"


@pytest.mark.parametrize("transposed", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("name", ["fc_int8", "fc_int16", "fc_int16/float", "fc_int16/half"])
def test_products_with_maxima_on_the_host(sim, ctx, name, transposed):
    rng, limit = np.random.default_rng(0), 127 if name == "fc_int8" else 32767
    a, b, c, bias = normal(rng, 5, 33), normal(rng, 33, 7), normal(rng, 5, 7), normal(rng, 7)
    a_max, b_max = np.float32([4, 3])
    whole, function = np.int8 if name == "fc_int8" else np.int16, name.partition("/")[0]

    def integers(values, maximum):
        return products.quantise(values, limit, maximum)[0].astype(whole)

    def call(a, b, c, arguments):
        a, b = (to_device(each.T.copy() if swapped else each) for each, swapped in zip((a, b), transposed))
        c = to_device(c)
        ok(getattr(xdnn, function)(ctx, *transposed, 5, 7, 33, *arguments(a, b, c)))
        return c.numpy()

    if name in ("fc_int8", "fc_int16"):
        act = [xdnn.Activation_t.RELU] * (name == "fc_int16")
        a, b = integers(a, a_max), integers(b, b_max)
        got = call(a, b, c.astype(whole), lambda a, b, c: (a, a_max, b, b_max, c, 9, *act))
        product = products.quantised(products.matmul, a, b, limit=limit, maxima=(a_max, b_max))
        want = integers(product.clip(0) if act else product, np.float32(9))
    else:
        is_half = name == "fc_int16/half"
        if is_half:
            a, b, c = a.astype(np.float16), integers(b, b_max), c.astype(np.float16)
        last = to_device(bias), xdnn.Activation_t.RELU
        got = call(a, b, c, lambda a, b, c: (2, a, b, *[b_max] * is_half, 0.5, c, *last))
        product = products.quantised(
            products.matmul, a.astype(np.float32), b, maxima=(None, b_max if is_half else None)
        )
        want = (2 * product + 0.5 * c.astype(np.float32) + bias).clip(0).astype(c.dtype)
    np.testing.assert_array_equal(got, want)
    assert [launch.name for launch in sim.launches] == [function] and sim.findings == []


def test_the_precision_report_measures_a_product_by_quantised_weights():
    with xpusim.simulate(precision=True) as sim:
        a, b, c = to_device(np.float16([1000, 0.01])), to_device(np.int16([0, 32767])), empty(1, np.float16)
        ok(xdnn.fc_int16(xdnn.Context(), False, False, 1, 1, 2, 1, a, b, 2, 0, c, None, xdnn.Activation_t.LINEAR))
    assert sim.precision[0].max_error == pytest.approx(0.02, rel=1e-3)
