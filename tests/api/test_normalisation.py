import numpy as np
import pytest
import torch

import xpusim
from tests.support import assert_close, normal, ok, ones
from xpusim import to_device, xdnn

pytestmark = pytest.mark.filterwarnings("error")
EPS = 1e-3
IMAGES = [(2, 3, 5, 7), (7, 1, 1, 3), (5, 19, 1, 1), (600, 2, 1, 2), (2, 3, 70, 70), (5, 4100, 1, 1)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def leaves(*arrays):
    return [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]


def expect(*pairs, tolerance=1e-5):
    for got, want in pairs:
        assert_close(got.numpy(), want.detach().numpy(), tolerance)


@pytest.mark.parametrize("shape", IMAGES)
@pytest.mark.parametrize("is_nchw", [True, False])
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_and_its_gradients(ctx, rng, shape, is_nchw, training):
    order, channels = (0, 1, 2, 3) if is_nchw else (0, 2, 3, 1), shape[1]
    x, dy = normal(rng, *shape) + 2, normal(rng, *shape)
    scale, bias, mean, variance = np.abs(normal(rng, 4, channels))
    peer_x, peer_scale, peer_bias = leaves(x, scale, bias)
    peer_running = [torch.tensor(each, dtype=torch.float64) for each in (mean, variance)]
    peer_y, *peer_saved = torch.native_batch_norm(peer_x, peer_scale, peer_bias, *peer_running, training, 0.1, EPS)
    peer_y.backward(torch.tensor(dy))

    x, y, gradient = (to_device(np.ascontiguousarray(each.transpose(order))) for each in (x, x, dy))
    scale, bias, *running = map(to_device, (scale, bias, mean, variance))
    dscale, dbias, *saved = (ones(channels) for _ in range(4))
    if training:
        ok(xdnn.batch_norm(ctx, y, y, *shape, EPS, 0.9, scale, bias, *saved, *running, is_nchw, True))
        ok(xdnn.batch_norm_grad(ctx, x, gradient, gradient, *shape, scale, *saved, dscale, dbias, is_nchw))
        expect(*zip(saved, peer_saved))
    else:
        ok(xdnn.batch_norm_infer(ctx, x, y, *shape, EPS, scale, bias, *running, is_nchw))
        outputs = (dscale, dbias, is_nchw)
        ok(xdnn.batch_norm_grad(ctx, x, gradient, gradient, *shape, scale, None, None, *outputs, *running, EPS))
    expect((y, peer_y.permute(order)), (gradient, peer_x.grad.permute(order)), *zip(running, peer_running))
    expect((dscale, peer_scale.grad), (dbias, peer_bias.grad))


@pytest.mark.parametrize(("count", "unbiased", "want"), [(2, False, 1), (2, True, 2), (1, True, 0)])
def test_the_running_variance_is_biased_unless_asked(ctx, count, unbiased, want):
    x, variance = to_device(np.float32([1, 3])), ones(1)
    ok(xdnn.batch_norm(ctx, x, x, count, 1, 1, 1, EPS, 0.0, *[None] * 5, variance, True, unbiased))
    assert variance.numpy() == want


@pytest.mark.parametrize("shape", [(1, 5), (3, 1), (4, 16), (7, 301), (300, 5)])
@pytest.mark.parametrize("is_rstd", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-3)])
def test_layer_norm_and_its_gradients(ctx, rng, shape, is_rstd, dtype, tolerance):
    (x, dy), (scale, bias) = normal(rng, 2, *shape).astype(dtype), normal(rng, 2, shape[1]).astype(dtype)
    peer_x, peer_scale, peer_bias = leaves(x, scale, bias)
    peer_variance, peer_mean = torch.var_mean(peer_x, 1, correction=0)
    peer_rstd = (peer_variance + EPS).rsqrt()
    peer_y = (peer_x - peer_mean[:, None]) * peer_rstd[:, None] * peer_scale + peer_bias
    peer_y.backward(torch.tensor(dy))

    x, y, dy, scale, bias, dscale, dbias = map(to_device, (x, x, dy, scale, bias, scale, bias))
    mean, spread = ones(shape[0]), ones(shape[0])
    ok(xdnn.layer_norm(ctx, y, y, *shape, EPS, scale, bias, mean, spread, is_rstd))
    ok(xdnn.layer_norm_grad(ctx, x, dy, x, *shape, EPS, scale, mean, spread, dscale, dbias, is_rstd))
    expect((mean, peer_mean), (spread, peer_rstd if is_rstd else peer_variance))
    expect((y, peer_y), (x, peer_x.grad), (dscale, peer_scale.grad), (dbias, peer_bias.grad), tolerance=tolerance)


@pytest.mark.parametrize("kind", ["layer", "NCHW", "NHWC"])
def test_a_large_mean_costs_no_accuracy_and_special_values_stay_in_their_line(ctx, rng, kind):
    lines = normal(rng, 5, 3001) + np.float32(1e6)
    lines[1, 7], lines[3, 0] = np.nan, np.inf
    want = torch.nn.functional.layer_norm(torch.tensor(lines).double(), [3001], eps=EPS).numpy()
    x = to_device(np.ascontiguousarray(lines.T) if kind == "NHWC" else lines)
    if kind == "layer":
        ok(xdnn.layer_norm(ctx, x, x, 5, 3001, EPS, *[None] * 4))
    else:
        ok(xdnn.batch_norm(ctx, x, x, 1, 5, 3001, 1, EPS, 0.9, *[None] * 6, kind == "NCHW"))
    np.testing.assert_allclose(x.numpy(), want.T if kind == "NHWC" else want, rtol=0, atol=1e-6)


def test_gradients_do_not_depend_on_the_thread_count(rng):
    rows, columns = 1100, 900
    values, statistics = normal(rng, 2, rows, columns), np.abs(normal(rng, rows))

    def gradients(threads):
        with xpusim.simulate(threads=threads):
            ctx, (x, dy), given = xdnn.Context(), map(to_device, values), [to_device(statistics)] * 3
            dx, affine = [ones(rows, columns) for _ in range(2)], [ones(columns) for _ in range(4)]
            ok(xdnn.layer_norm_grad(ctx, x, dy, dx[0], rows, columns, EPS, *given, *affine[:2]))
            ok(xdnn.batch_norm_grad(ctx, x, dy, dx[1], rows, columns, 1, 1, *given, *affine[2:], False))
            return [each.numpy() for each in dx + affine]

    np.testing.assert_equal(gradients(1), gradients(3))


def test_any_gradient_may_be_left_out(ctx):
    x, statistic, dbias = ones(2, 2), ones(2), ones(2)
    ok(xdnn.layer_norm_grad(ctx, x, x, None, 2, 2, EPS, None, statistic, statistic, None, dbias))
    assert dbias.numpy().tolist() == [2, 2]
    ok(xdnn.batch_norm_grad(ctx, x, x, None, 1, 2, 1, 1, None, statistic, statistic, None, dbias, True))
    assert dbias.numpy().tolist() == [1, 1]


def test_batch_norm_grad_needs_one_whole_pair_of_statistics(ctx):
    arguments = (ctx, ones(2), ones(2), ones(2), 2, 1, 1, 1, None, ones(1), None, None, None, True)
    assert xdnn.batch_norm_grad(*arguments) == 1 and "batch_inv_std is null" in xpusim.last_error()
    assert xdnn.batch_norm_grad(*arguments, ones(1)) == 1 and "both" in xpusim.last_error()


@pytest.mark.parametrize("is_nchw", [True, False])
def test_inference_is_a_product_and_a_sum_in_float32(ctx, rng, is_nchw):
    x, (scale, bias, mean, variance) = normal(rng, 9, 20), np.abs(normal(rng, 4, 20))
    a = scale / np.sqrt(variance + np.float32(EPS))
    y = to_device(x)
    ok(xdnn.batch_norm_infer(ctx, y, y, 9, 20, 1, 1, EPS, *map(to_device, (scale, bias, mean, variance)), is_nchw))
    np.testing.assert_array_equal(y.numpy(), x * a + (bias - mean * a))


def test_inference_meets_a_tolerance_that_was_set_on_a_card(ctx):
    y, nine = to_device(np.float32([8])), to_device(np.float32([9]))
    ok(xdnn.batch_norm_infer(ctx, y, y, 1, 1, 1, 1, 0, None, None, nine, nine, True))
    assert abs(y.numpy()[0] / np.float64(np.float32(-0.333333)) - 1) < 1e-6
