"""GEMM and convolution through the C-style API, held to plain NumPy: int16 to the bit."""

import numpy as np
import pytest
import torch

import xpusim
from tests.reference import products
from tests.support import assert_close, kinds, max_pointer, normal, ok
from xpusim import empty, to_device, xdnn
from xpusim.kernels.base.window import Window

F32 = np.float32
seeds = pytest.mark.parametrize("seed", range(12))
tgemms = pytest.mark.parametrize("tgemm", [np.int16, F32])


def expected(tgemm, product, left, right, *arguments, maxima=(None, None)):
    if tgemm is F32:
        return product(left, right, *arguments).astype(F32)
    return products.quantised(product, left, right, *arguments, maxima=maxima)


def assert_matches(tgemm, got, want):
    assert_close(got, want, 1e-5 if tgemm is F32 else 0)


class RandomLayer:
    """x is the image, y has a value for each window."""

    def __init__(self, seed, rank=2, slack=True):
        self.rng = rng = np.random.default_rng(seed)
        draw = lambda low, high: tuple(map(int, rng.integers(low, high, rank)))  # noqa: E731
        size, stride, dilation, output = draw(1, 4), draw(1, 4), draw(1, 3), draw(3, 7)
        self.window = Window(size, stride, draw(0, 2), draw(0, 2), dilation)
        image = [
            (count - 1) * step + (k - 1) * gap + 1 - before - after + int(slack and rng.integers(step))
            for count, k, step, before, after, gap in zip(output, *self.window)
        ]
        n, self.group, channels, filters = map(int, rng.integers(1, 4, 4))
        self.x = normal(rng, n, channels * self.group, *image)
        self.y = normal(rng, n, filters * self.group, *output)
        self.w = normal(rng, filters * self.group, channels, *size)
        pad = [side for pair in zip(self.window.pad_before, self.window.pad_after) for side in pair]
        self.attributes = (size, stride, pad, dilation, self.group)
        self.channels_first = bool(seed % 2)

    def put(self, values):
        return to_device(values if self.channels_first else np.moveaxis(values, 1, -1))

    def get(self, tensor):
        return tensor.numpy() if self.channels_first else np.moveaxis(tensor.numpy(), -1, 1)


@seeds
@tgemms
def test_conv2d(sim, ctx, seed, tgemm):
    layer = RandomLayer(seed)
    y, y_max = layer.put(layer.y), empty(ctx.max_ptr_size())
    sizes = (*layer.x.shape, layer.y.shape[1], *layer.attributes)
    conv2d = xdnn.conv2d[F32, F32, F32, tgemm]
    ok(conv2d(ctx, layer.put(layer.x), layer.put(layer.w), y, *sizes, None, None, y_max, layer.channels_first))
    want = expected(tgemm, products.convolve, layer.x, layer.w, layer.y.shape, layer.window, layer.group)
    assert_matches(tgemm, layer.get(y), want)
    assert (y_max.numpy() == np.abs(y.numpy()).max()).all()


@seeds
@tgemms
@pytest.mark.parametrize("name", ["transpose", "transpose_v2", "transpose_fusion", "transpose_fusion_v2"])
def test_conv2d_transpose(sim, ctx, seed, tgemm, name):
    layer = RandomLayer(seed, slack="v2" in name)
    x, channels = layer.put(layer.x), layer.x.shape[1]
    size = (layer.x if "v2" in name else layer.y).shape[2:]
    want = expected(tgemm, products.convolve_transposed, layer.y, layer.w, layer.x.shape, layer.window, layer.group)
    last = [layer.channels_first]
    if "fusion" in name:
        bias, scale = normal(layer.rng, 2, channels)
        last = [to_device(bias), xdnn.Activation_t.RELU, layer.channels_first, to_device(scale)]
        want = np.maximum(want * scale[:, None, None] + bias[:, None, None], 0)
    function = getattr(xdnn, f"conv2d_{name}")[F32, F32, F32, tgemm]
    sizes = (*layer.y.shape[:2], *size, channels, *layer.attributes)
    ok(function(ctx, layer.put(layer.y), layer.put(layer.w), x, *sizes, None, None, None, *last))
    assert_matches(tgemm, layer.get(x), want)


@seeds
@tgemms
def test_conv3d_transpose_whose_flag_means_channels_last(sim, ctx, seed, tgemm):
    layer = RandomLayer(seed, rank=3, slack=False)
    x, sizes = layer.put(layer.x), (*layer.y.shape, layer.x.shape[1], *layer.attributes)
    function = xdnn.conv3d_transpose[F32, F32, F32, tgemm]
    ok(function(ctx, layer.put(layer.y), layer.put(layer.w), x, *sizes, None, None, None, not layer.channels_first))
    want = expected(tgemm, products.convolve_transposed, layer.y, layer.w, layer.x.shape, layer.window, layer.group)
    assert_matches(tgemm, layer.get(x), want)


@seeds
@tgemms
@pytest.mark.parametrize("wanted", ["both", "dy", "dw"])
def test_conv2d_transpose_grad_with_all_five_maxima(sim, ctx, seed, tgemm, wanted):
    layer = RandomLayer(seed)
    dy, dw = (None if wanted == other else layer.put(like) for other, like in (("dw", layer.y), ("dy", layer.w)))
    y_max, w_max, dx_max = (F32(1.5 * np.abs(values).max()) for values in (layer.y, layer.w, layer.x))
    maxima = [max_pointer(ctx, value) for value in (y_max, w_max, dx_max, -1, -1)]
    inputs = map(layer.put, (layer.y, layer.w, layer.x))
    sizes = (*layer.y.shape, *layer.x.shape[1:], *layer.attributes)
    ok(xdnn.conv2d_transpose_grad[F32, F32, F32, tgemm](ctx, *inputs, dy, dw, *sizes, *maxima, layer.channels_first))

    geometry = (layer.window, layer.group)
    want_dy = expected(tgemm, products.convolve, layer.x, layer.w, layer.y.shape, *geometry, maxima=(dx_max, w_max))
    want_dw = expected(
        tgemm, products.filter_gradient, layer.x, layer.y, layer.w.shape, *geometry, maxima=(dx_max, y_max)
    )
    for gradient, want, written_max in ((dy, want_dy, maxima[3]), (dw, want_dw, maxima[4])):
        if gradient:
            assert_matches(tgemm, layer.get(gradient), want)
        assert (written_max.numpy() == (np.abs(gradient.numpy()).max() if gradient else -1)).all()
    assert sim.findings == []


@seeds
@tgemms
def test_fc(sim, ctx, seed, tgemm):
    rng = np.random.default_rng(seed)
    m, n, k = map(int, rng.integers(1, 70, 3))
    x_trans, w_trans = bool(seed & 1), bool(seed & 2)
    x, w, y = (
        normal(rng, *((k, m) if x_trans else (m, k))),
        normal(rng, *((n, k) if w_trans else (k, n))),
        empty((m, n)),
    )
    ok(xdnn.fc[F32, F32, F32, tgemm](ctx, to_device(x), to_device(w), y, m, n, k, x_trans, w_trans, None, None, None))
    assert_matches(tgemm, y.numpy(), expected(tgemm, products.matmul, x, w, x_trans, w_trans))


@pytest.mark.parametrize(
    ("maximum", "found"), [(3.0, []), (1.0, ["bad-max"]), (-4.0, ["bad-max"]), (np.nan, ["bad-max"])]
)
def test_a_small_max_saturates_and_a_far_too_small_one_is_a_warning(sim, ctx, maximum, found):
    x, w, y = F32([[4, -1]]), F32([[1], [1]]), empty((1, 1))
    ok(xdnn.fc(ctx, to_device(x), to_device(w), y, 1, 1, 2, False, False, max_pointer(ctx, maximum), None, None))
    np.testing.assert_array_equal(y.numpy(), products.quantised(products.matmul, x, w, maxima=(F32(maximum), None)))
    assert kinds(sim) == found


@pytest.mark.parametrize(("device", "slots"), [("k200", 4), ("r200", 6), ("p800", 12)])
def test_findmax_fills_every_slot(device, slots):
    with xpusim.simulate(device):
        ctx, maxima = xdnn.Context(), to_device(np.zeros(13, F32))
        ok(xdnn.findmax(ctx, to_device(F32([1, -7, 3])), maxima, 3))
        assert list(maxima.numpy()) == [7] * slots + [0] * (13 - slots)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"group": 3}, "3 groups do not divide"),
        ({"xh": 9}, "gives a 8x3 y, not 3x3"),
        ({"ksize": [2, 2, 2]}, "ksize has 3 values"),
        ({"pad": [0, 0, 0]}, "it needs 1, 2 or 4"),
        ({"pad": [-1, 0]}, "pad holds -1"),
        ({"stride": [1, 0]}, "stride holds 0"),
        ({"dilation": [9, 9]}, "does not fit"),
    ],
)
def test_impossible_geometry_is_explained(sim, ctx, change, reason):
    data = to_device(np.zeros(256, F32))
    arguments = dict(n=1, yc=2, yh=3, yw=3, xc=2, xh=4, xw=4, ksize=[2], stride=[1], pad=[0], dilation=[1], group=1)
    nulls = dict.fromkeys(["y_max", "w_max", "dx_max", "dy_max", "dw_max"])
    code = xdnn.conv2d_transpose_grad(
        ctx, data, data, data, empty(256), None, **arguments | change, **nulls, is_nchw=True
    )
    assert code == 1 and reason in xpusim.last_error()


@seeds
@tgemms
@pytest.mark.parametrize("rank", [2, 3])
def test_fusion_adds_bias_and_a_branch_that_may_be_the_output(sim, ctx, seed, tgemm, rank):
    layer = RandomLayer(seed, rank)
    bias, y = normal(layer.rng, layer.y.shape[1]), layer.put(layer.y)
    branch = y if seed % 3 else layer.put(layer.y)
    sizes = (*layer.x.shape, layer.y.shape[1], *layer.attributes, None, None, None, layer.channels_first)
    act = xdnn.Activation_t(xdnn.Activation_t.LEAKY_RELU, 0.25)
    function = getattr(xdnn, f"conv{rank}d_fusion")[F32, F32, F32, tgemm]
    ok(function(ctx, layer.put(layer.x), layer.put(layer.w), y, *sizes, to_device(bias), branch, act))
    product = expected(tgemm, products.convolve, layer.x, layer.w, layer.y.shape, layer.window, layer.group)
    total = product + bias.reshape(-1, *[1] * rank) + layer.y
    assert_matches(tgemm, layer.get(y), np.where(total < 0, total * F32(0.25), total))


@seeds
@pytest.mark.parametrize(("act", "activate"), [("RELU", lambda y: y.clip(0)), ("RELU6", lambda y: y.clip(0, 6))])
def test_a_fused_results_max_is_taken_after_its_activation(sim, ctx, seed, act, activate):
    layer = RandomLayer(seed)
    bias, y, y_max = 20 * normal(layer.rng, layer.y.shape[1]), layer.put(layer.y), empty(ctx.max_ptr_size())
    sizes = (*layer.x.shape, layer.y.shape[1], *layer.attributes, None, None, y_max, layer.channels_first)
    fusion = to_device(bias), y, getattr(xdnn.Activation_t, act)
    ok(xdnn.conv2d_fusion[F32, F32, F32, np.int16](ctx, layer.put(layer.x), layer.put(layer.w), y, *sizes, *fusion))
    product = expected(np.int16, products.convolve, layer.x, layer.w, layer.y.shape, layer.window, layer.group)
    want = activate(product + bias[:, None, None] + layer.y)
    assert_matches(np.int16, layer.get(y), want)
    assert (y_max.numpy() == want.max()).all()


@seeds
@pytest.mark.parametrize("name", ["conv2d", "conv3d", "conv3d_transpose"])
def test_gradients_match_autograd(sim, ctx, seed, name):
    transposed, rank = "transpose" in name, int(name[4])
    layer = RandomLayer(seed, rank, slack=not transposed)
    x, w, y = (torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in (layer.x, layer.w, layer.y))
    window = layer.window
    padded = torch.nn.functional.pad(
        x, [side for pair in zip(window.pad_before, window.pad_after) for side in pair[::-1]][::-1]
    )
    out = getattr(torch, f"conv{rank}d")(padded, w, None, window.stride, 0, window.dilation, layer.group)
    (out * y).sum().backward()  # A transposed convolution is the adjoint, so this one sum gives its gradients too.

    source, incoming, want = (layer.y, layer.x, y.grad) if transposed else (layer.x, layer.y, x.grad)
    source_grad, w_grad = layer.put(source), layer.put(layer.w)
    sizes = (*source.shape, incoming.shape[1], *layer.attributes, *[None] * 5, layer.channels_first)
    function = getattr(xdnn, f"{name}_grad")[F32, F32, F32, F32]
    ok(function(ctx, *map(layer.put, (source, layer.w, incoming)), source_grad, w_grad, *sizes))
    assert_close(layer.get(source_grad), want.numpy())
    assert_close(layer.get(w_grad), w.grad.numpy())


@seeds
def test_conv3d(sim, ctx, seed):
    layer = RandomLayer(seed, rank=3)
    y, sizes = layer.put(layer.y), (*layer.x.shape, layer.y.shape[1], *layer.attributes)
    ok(xdnn.conv3d(ctx, layer.put(layer.x), layer.put(layer.w), y, *sizes, None, None, None, layer.channels_first))
    want = products.quantised(products.convolve, layer.x, layer.w, layer.y.shape, layer.window, layer.group)
    np.testing.assert_array_equal(layer.get(y), want)


@tgemms
@pytest.mark.parametrize(("size", "stride", "multiplier"), [(3, 1, 1), (3, 2, 1), (5, 1, 2)])
def test_depthwise_is_the_same_arithmetic(sim, ctx, tgemm, size, stride, multiplier):
    rng, window = np.random.default_rng(0), Window((size,) * 2, (stride,) * 2, (1, 1), (1, 1), (1, 1))
    x, w = np.sign(normal(rng, 2, 3, 9, 21)), np.sign(normal(rng, 3 * multiplier, 1, size, size))
    x *= rng.uniform(0.9, 1, x.shape).astype(F32)  # Near full scale, so that float32 sums would round.
    y = empty((2, len(w), *((side + 2 - size) // stride + 1 for side in x.shape[2:])))
    sizes = (*x.shape, len(w), [size], [stride], [1], [1], 3, None, None, None, True)
    ok(xdnn.conv2d[F32, F32, F32, tgemm](ctx, to_device(x), to_device(w), y, *sizes))
    assert_matches(tgemm, y.numpy(), expected(tgemm, products.convolve, x, w, y.shape, window, 3))
