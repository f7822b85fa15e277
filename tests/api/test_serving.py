"""The plugins that a language model's server uses, held to NumPy in float64."""

import numpy as np
import pytest

import xpusim
from tests.support import assert_close, kinds, normal, ok
from xpusim import to_device, xdnn

plugin = xdnn.plugin


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rms(x, scale):
    return x / np.sqrt(np.square(x, dtype=np.float64).mean(-1, keepdims=True) + 1e-3) * scale


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(np.float64)))


def test_add_rms_norm_keeps_the_sum(ctx, rng):
    x, residual, scale = normal(rng, 3, 21), normal(rng, 3, 21), normal(rng, 21)
    data, total = to_device(x), to_device(residual)
    ok(plugin.add_rms_norm(ctx, data, total, data, 3, 21, 1e-3, to_device(scale)))
    assert np.array_equal(total.numpy(), x + residual)
    assert_close(data.numpy(), rms(x + residual, scale))


def test_qk_rms_norm_leaves_the_values(ctx, rng):
    rows, scales = normal(rng, 3, 4, 6), normal(rng, 2, 6)
    data = to_device(rows)
    ok(plugin.qk_rms_norm(ctx, data, 3, 2, 1, 6, 24, 1e-3, *map(to_device, scales)))
    want = np.concatenate([rms(rows[:, :2], scales[0]), rms(rows[:, 2:3], scales[1]), rows[:, 3:]], axis=1)
    assert_close(data.numpy(), want)


def test_store_kv_writes_only_its_slots(sim, ctx, rng):
    rows, want = normal(rng, 2, 3, 10), np.zeros((2, 2, 5, 4), np.float32)
    data, caches = to_device(rows), [to_device(each) for each in want]
    ok(plugin.store_kv(ctx, data.ptr + 8, data.ptr + 24, *(each.ptr + 16 for each in caches), 2, 3, 4, 10, 30, 20))
    want[0, :, 1:4], want[1, :, 1:4] = rows[..., 2:6], rows[..., 6:]
    assert np.array_equal([each.numpy() for each in caches], want) and not sim.findings


def test_store_kv_carries_unwritten_bytes_to_the_right_cache(sim, ctx):
    caches = [to_device(np.zeros(4, np.float32)) for _ in range(2)]
    ok(plugin.store_kv(ctx, to_device(np.ones(4, np.float32)), xpusim.empty(4), *caches, 1, 1, 4, 4, 4, 4))
    assert [xdnn.relu(ctx, each, each, 4) for each in caches] == [0, 1] and kinds(sim) == ["uninitialized-read"]


def test_swiglu(ctx, rng):
    x, y = normal(rng, 3, 2, 19), xpusim.empty((3, 19))
    ok(plugin.swiglu(ctx, to_device(x), y, 3, 19))
    assert_close(y.numpy(), x[:, 0] * sigmoid(x[:, 0]) * x[:, 1])


@pytest.mark.parametrize("normalise", [False, True])
def test_route_experts(ctx, normalise):
    chances = np.array([[0.1, 0.4, 0.2, 0.3], [0.3, 0.1, 0.3, 0.3]])
    shares, ids = xpusim.empty((2, 2)), xpusim.empty((2, 2), np.int32)
    ok(plugin.route_experts(ctx, to_device(np.log(chances).astype(np.float32)), shares, ids, 2, 4, 2, normalise))
    assert ids.numpy().tolist() == [[1, 3], [0, 2]]
    assert_close(shares.numpy(), np.array([[4 / 7, 3 / 7], [0.5, 0.5]] if normalise else [[0.4, 0.3], [0.3, 0.3]]))


@pytest.mark.parametrize(("experts", "reached"), [(3, 3), (11, 6)])
@pytest.mark.parametrize("kind", ["float32", "int8", "int4"])
def test_grouped_fc(sim, ctx, rng, kind, experts, reached):
    x, bias, ids = normal(rng, 4, 7), normal(rng, 5), rng.integers(0, experts, (4, 2), np.int32)
    integers, scales = rng.integers(-8, 8, (experts, 5, 8), np.int8), normal(rng, experts, 5, 2)
    weights = (integers * scales.repeat(4, axis=2))[..., :7]
    packed = ((integers[..., ::2] + 8) + 16 * (integers[..., 1::2].astype(int) + 8)).astype(np.uint8)
    w, y = to_device({"float32": weights, "int8": integers[..., :7], "int4": packed}[kind]), xpusim.empty((4, 2, 5))
    given = None if kind == "float32" else to_device(scales)
    ok(plugin.grouped_fc(ctx, to_device(x), w, y, to_device(ids), 4, 5, 7, experts, 2, given, 4, to_device(bias)))
    assert_close(y.numpy(), np.einsum("ik,ijnk->ijn", x.astype(np.float64), weights[ids]) + bias)
    [launch] = sim.launches
    assert sum(each.m * each.count for each in launch.work.products) == 8
    tables = (w.nbytes + (given.nbytes if given else 0)) * reached // experts
    assert launch.bytes == tables + x.nbytes + y.nbytes + ids.nbytes + bias.nbytes


@pytest.mark.parametrize("tokens", [1, 4, 16, 200])
def test_grouped_fc_is_charged_for_the_experts_that_random_routing_reaches(rng, tokens):
    draws = rng.random((200, tokens, 128)).argsort(axis=2)[..., :8]
    with xpusim.simulate(timing_only=True, checks="off") as sim:
        x, w, y = (xpusim.empty(shape) for shape in ((tokens, 64), (128, 64, 64), (tokens, 8, 64)))
        ids = xpusim.empty((tokens, 8), np.int32)
        ok(plugin.grouped_fc(xdnn.Context(), x, w, y, ids, tokens, 64, 64, 128, 8))
    charged = (sim.launches[0].bytes - x.nbytes - y.nbytes - ids.nbytes) / (64 * 64 * 4)
    assert charged == pytest.approx(np.mean([len(np.unique(draw)) for draw in draws]), abs=1)


def test_grouped_fc_finds_an_expert_that_is_not_there(sim, ctx, rng):
    x, w, ids = to_device(normal(rng, 1, 4)), to_device(normal(rng, 2, 3, 4)), to_device(np.int32([0, 2]))
    assert plugin.grouped_fc(ctx, x, w, xpusim.empty(6), ids, 1, 3, 4, 2, 2) == 1
    assert kinds(sim) == ["out-of-bounds"]


def test_sum_experts(ctx, rng):
    x, shares, shared, gate = normal(rng, 3, 2, 5), normal(rng, 3, 2), normal(rng, 3, 5), normal(rng, 3, 1)
    y = to_device(shared)
    ok(plugin.sum_experts(ctx, to_device(x), to_device(shares), y, 3, 2, 5, y, to_device(gate)))
    assert_close(y.numpy(), (x * shares[..., None]).sum(1) + sigmoid(gate) * shared)


@pytest.mark.parametrize("window", [0, 1, 3])
def test_attention_over_a_cache(ctx, rng, window):
    q, k, v, out = normal(rng, 2, 4), normal(rng, 6, 4), normal(rng, 6, 4), xpusim.empty((2, 4))
    sizes = (1, 1, 1, 2, 6, 4, 4, 0.5, True, None, [], True, [], [], [])
    ok(plugin.attention(ctx, *map(to_device, (q, k, v)), out, None, *sizes, True, window))
    back = np.array([[4], [5]]) - np.arange(6)
    weights = np.exp(0.5 * q.astype(np.float64) @ k.T) * ((back >= 0) & (back < (window or 6)))
    assert_close(out.numpy(), weights / weights.sum(1, keepdims=True) @ v)
