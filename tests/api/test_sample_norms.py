"""The norms that work within one sample, and the softmaxes, against PyTorch in float64. Most calls run in place."""

import numpy as np
import pytest
import torch

from tests.api.test_normalisation import EPS, expect, leaves
from tests.support import assert_close, normal, ok, ones
from xpusim import to_device, xdnn

functional = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("error")
LINES = [((5, 37), 1), ((3, 7, 300), 1), ((4, 1), -1), ((700, 700), 0), ((700, 700), 1)]


@pytest.mark.parametrize("shape", [(1, 2), (7, 33), (300, 1500)])
@pytest.mark.parametrize("is_rstd", [False, True])
def test_rms_norm_and_its_gradients(ctx, shape, is_rstd):
    rng, (m, n) = np.random.default_rng(0), shape
    x, dy, (scale, bias) = normal(rng, m, n) + 1, normal(rng, m, n), normal(rng, 2, n)
    peer_x, peer_scale, peer_bias = leaves(x, scale, bias)
    peer_y = functional.rms_norm(peer_x, [n], peer_scale, EPS) + peer_bias
    peer_y.backward(torch.tensor(dy))
    square = peer_x.square().mean(1)

    x, y, gradient, scale, bias = map(to_device, (x, x, dy, scale, bias))
    var, dscale, dbias = ones(m), ones(n), ones(n)
    ok(xdnn.rms_layer_norm(ctx, y, y, m, n, EPS, scale, bias, var, is_rstd))
    ok(xdnn.rms_layer_norm_grad(ctx, x, gradient, gradient, m, n, EPS, scale, var, dscale, dbias, is_rstd))
    expect((y, peer_y), (var, (square + EPS).rsqrt() if is_rstd else square))
    expect((gradient, peer_x.grad), (dscale, peer_scale.grad), (dbias, peer_bias.grad))


@pytest.mark.parametrize(
    "shape, groups", [((2, 6, 5, 7), 3), ((3, 8, 1, 1), 1), ((2, 4, 3, 3), 4), ((3, 32, 70, 70), 8)]
)
@pytest.mark.parametrize("is_nchw", [True, False])
def test_group_and_instance_norms_and_their_gradients(ctx, shape, groups, is_nchw):
    rng, (n, c, _, _), order = np.random.default_rng(0), shape, (0, 1, 2, 3) if is_nchw else (0, 2, 3, 1)
    x, dy, (scale, bias) = normal(rng, *shape) + 3, normal(rng, *shape), normal(rng, 2, c)
    scale[0] = 0
    peer_x, peer_scale, peer_bias = leaves(x, scale, bias)
    peer_y = functional.group_norm(peer_x, groups, peer_scale, peer_bias, EPS)
    peer_y.backward(torch.tensor(dy))
    peer_var, peer_mean = torch.var_mean(peer_x.reshape(n, groups, -1), 2, correction=0)

    x, y, fused, dx = (to_device(np.ascontiguousarray(each.transpose(order))) for each in (x, x, x, dy))
    scale, bias, mean, var = to_device(scale), to_device(bias), ones(n, groups), ones(n, groups)
    dscale, dbias = ones(c), ones(c)
    if groups == c:
        ok(xdnn.instance_norm(ctx, y, y, *shape, EPS, scale, bias, mean, var, is_nchw))
        ok(xdnn.instance_norm_grad(ctx, x, dx, dx, scale, mean, var, dscale, dbias, *shape, EPS, is_nchw))
        peer_var = (peer_var + EPS).rsqrt()
    else:
        arguments = (*shape, groups, EPS, scale, bias, mean, var)
        ok(xdnn.group_norm(ctx, y, y, *arguments, is_nchw))
        ok(xdnn.group_norm_grad(ctx, x, None, dx, dx, *arguments, dscale, dbias, is_nchw))
    ok(xdnn.group_norm_silu_fusion(ctx, x, fused, *shape, groups, EPS, scale, bias, None, None, is_nchw))
    expect((y, peer_y.permute(order)), (fused, functional.silu(peer_y).permute(order)))
    expect((mean, peer_mean), (var, peer_var))
    expect((dx, peer_x.grad.permute(order)), (dscale, peer_scale.grad), (dbias, peer_bias.grad))


@pytest.mark.parametrize("shape, axis", LINES)
def test_log_softmax_and_its_gradient(ctx, shape, axis):
    rng = np.random.default_rng(0)
    x, dy = 40 * normal(rng, *shape), normal(rng, *shape)
    (peer_x,) = leaves(x)
    peer_y = peer_x.log_softmax(axis)
    peer_y.backward(torch.tensor(dy))
    y, dx = to_device(x), to_device(dy)
    ok(xdnn.log_softmax(ctx, y, y, shape, axis))
    ok(xdnn.log_softmax_grad(ctx, y, dx, dx, shape, axis))
    expect((y, peer_y), (dx, peer_x.grad))


@pytest.mark.parametrize("shape, axis", [*LINES[:3], ((300, 1500), 1)])
def test_the_best_of_a_softmax(ctx, shape, axis):
    x, k = normal(np.random.default_rng(0), *shape), min(3, shape[axis])
    best = torch.tensor(x).double().softmax(axis).topk(k, axis)
    y, index = ones(*best.values.shape), to_device(np.zeros(best.values.shape, np.int32))
    ok(xdnn.sorted_softmax_topk(ctx, to_device(x), y, index, shape, axis, k))
    expect((y, best.values))
    np.testing.assert_array_equal(index.numpy(), best.indices)


@pytest.mark.parametrize("shape, axis", LINES)
def test_l2_norm(ctx, shape, axis):
    x = normal(np.random.default_rng(0), *shape)
    want = np.sqrt(np.square(x, dtype=np.float64).sum(axis, keepdims=True) + EPS)
    y, norm = to_device(x), ones(*want.shape)
    ok(xdnn.l2_norm(ctx, y, y, norm, shape, axis, EPS))
    assert_close(y.numpy(), x / want)
    assert_close(norm.numpy(), want)


@pytest.mark.parametrize(
    "shape, window", [((2, 7, 3, 5), 5), ((1, 3, 20, 20), 9), ((2, 6, 1, 1), 4), ((2, 2, 2, 2), 1)]
)
def test_local_response_norm(ctx, shape, window):
    x = 3 * normal(np.random.default_rng(0), *shape)
    y = to_device(x)
    ok(xdnn.lrn(ctx, y, y, *shape, window, 2.0, 0.25, 0.75))
    # PyTorch's even windows lean the other way.
    mirrored = functional.local_response_norm(torch.tensor(x).double().flip(1), window, 0.25 * window, 0.75, 2.0)
    expect((y, mirrored.flip(1)))
