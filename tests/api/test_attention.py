import tracemalloc

import numpy as np
import pytest
import torch

import xpusim
from tests.reference import attention as reference
from tests.support import assert_close, normal, ok, ones
from xpusim import to_device, xdnn
from xpusim.xdnn import plugin, xfa

pytestmark = pytest.mark.filterwarnings("error")


def packed(sequences, dtype=np.float32):
    """From [heads, rows, dim] for each sequence to the device's [rows, heads, dim]."""
    return np.ascontiguousarray(np.concatenate(list(sequences), axis=1).swapaxes(0, 1), dtype)


def lod(lengths):
    return [0, *np.cumsum(lengths).tolist()]


def sequences(rng, lengths, heads, dim):
    return [normal(rng, heads, length, dim) for length in lengths]


def run_plugin(ctx, q, k, v, dout, scale, is_causal, mask=None, heads_first=True):
    """The result, the log-sum-exp and the three gradients."""
    order = (0, 1, 2, 3) if heads_first else (0, 2, 1, 3)
    arguments = (*q.shape[:2], k.shape[1], q.shape[2], *k.shape[2:], v.shape[3], scale, is_causal)
    arguments += (None, (), heads_first) if mask is None else (to_device(mask), mask.shape, heads_first)
    lse = ones(*q.shape[:3])
    q, k, v, dout = (to_device(np.ascontiguousarray(each.transpose(order))) for each in (q, k, v, dout))
    out, *gradients = (ones(*each.shape) for each in (dout, q, k, v))
    ok(plugin.attention(ctx, q, k, v, out, lse, *arguments))
    ok(plugin.attention_grad(ctx, dout, q, k, v, out, lse, *gradients, *arguments))
    return out.numpy().transpose(order), lse.numpy(), *(each.numpy().transpose(order) for each in gradients)


@pytest.mark.parametrize("seed", range(40))
def test_padded_attention_and_its_gradients(ctx, seed):
    rng = np.random.default_rng(seed)
    batch, key_heads, group = rng.integers(1, 3, 3).tolist()
    queries, keys = (int(rng.choice(each)) for each in ([1, 3, 7, 64, 70, 200], [2, 5, 96, 101, 250]))
    dim, value_dim = rng.choice([1, 5, 16, 40, 130], 2).tolist()
    q, dout = (normal(rng, batch, key_heads * group, queries, width) for width in (dim, value_dim))
    k, v = (normal(rng, batch, key_heads, keys, width) for width in (dim, value_dim))
    is_causal, scale, mask = bool(seed % 2), float(np.float32(dim**-0.5)), None
    added = reference.band(queries, keys, after=0 if is_causal else None)
    if seed % 3:
        mask = normal(rng, *[size if rng.random() < 0.7 else 1 for size in (*q.shape[:3], keys)][seed % 5 // 3 :])
        mask[mask < -1] = -np.inf
        added = added + mask

    out, lse, *gradients = run_plugin(ctx, q, k, v, dout, scale, is_causal, mask, heads_first=seed % 4 < 2)
    assert_close(out, reference.attend(q, k, v, scale, added))
    np.testing.assert_allclose(lse, reference.weights_and_lse(q, k, scale, added)[1], atol=1e-5)
    for got, want in zip(gradients, reference.gradients(dout, q, k, v, scale, added)):
        # A query with one key has a gradient of zero, by the cancellation of terms near 1.
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * max(np.abs(want).max(), 1))


def test_it_is_pytorchs_attention_on_views_of_a_cache(ctx):
    rng = np.random.default_rng(0)
    q, cache, mask = normal(rng, 2, 9, 4, 8), normal(rng, 2, 2, 30, 8), normal(rng, 2, 1, 9, 20)
    mask[0, 0, 3] = -np.inf
    views = torch.tensor(q).transpose(1, 2), torch.tensor(cache)[:, :, :20], torch.tensor(cache)[:, :, :20]
    q, cache, out = to_device(q), to_device(cache), ones(2, 4, 9, 8)
    for is_causal, added in ((True, None), (False, mask)):
        peer_mask, device_mask = (None, None) if is_causal else (torch.tensor(added), to_device(added))
        want = torch.nn.functional.scaled_dot_product_attention(*views, peer_mask, 0, is_causal, enable_gqa=True)
        sizes, strides = (2, 4, 2, 9, 20, 8, 8), [view.stride() for view in views]
        ok(
            plugin.attention(
                ctx, q, cache, cache, out, None, *sizes, 8**-0.5, is_causal, device_mask, mask.shape, True, *strides
            )
        )
        assert_close(out.numpy(), want.numpy())


@pytest.mark.parametrize("queries", [2, 20])
def test_huge_scores_do_not_overflow_and_nan_stays_in_its_row(ctx, queries):
    rng = np.random.default_rng(0)
    q, k = (rng.integers(-30, 30, (1, 1, rows, 8)).astype(np.float32) for rows in (queries, 300))
    v = normal(rng, 1, 1, 300, 8)
    want = reference.attend(q, k, v, 1)
    q[0, 0, 0, 0] = np.nan
    out = run_plugin(ctx, q, k, v, q, 1, False)[0]
    assert np.isnan(out[0, 0, 0]).all()
    assert_close(out[:, :, 1:], want[:, :, 1:])


@pytest.mark.parametrize("query_lengths", [[70, 0, 5, 130, 4], [1, 2, 0, 1, 3]])
@pytest.mark.parametrize("is_causal, left, right", [(True, -1, -1), (False, -1, -1), (True, 20, -1), (False, 3, 9)])
def test_varying_lengths_with_windows_and_a_bias(ctx, query_lengths, is_causal, left, right):
    rng, key_lengths, shared_bias = np.random.default_rng(0), [250, 7, 5, 40, 0], left == -1
    q, dout = (sequences(rng, query_lengths, 4, dim) for dim in (12, 20))
    k, v = (sequences(rng, key_lengths, 2, dim) for dim in (12, 20))
    bias, before, after = normal(rng, 5, 1 if shared_bias else 4, 131, 250), None if left < 0 else left, None
    if is_causal or right >= 0:
        after = 0 if is_causal else right
    masks = [
        each[:, :m, :n] + reference.band(m, n, before, after, n - m)
        for each, m, n in zip(bias, query_lengths, key_lengths)
    ]
    inputs, lse = [to_device(packed(each)) for each in (dout, q, k, v)], ones(5, 4, 131)
    out, *gradients = (ones(*each.shape) for each in inputs)
    sizes = lod(query_lengths), lod(key_lengths), 131, 250, 4, 2, 12
    options = dict(is_causal=is_causal, bias=to_device(bias), window_size_left=left, window_size_right=right)
    options |= dict(v_head_dim=20, qkv_layout=xdnn.ATTN_BLHD | xdnn.BIAS_BLL * shared_bias)
    ok(xfa.mha_varlen_fwd(ctx, *inputs[1:], out, lse, *sizes, **options))
    ok(xfa.mha_varlen_bwd(ctx, *inputs, out, lse, *gradients, *sizes, **options))

    cases = list(zip(dout, q, k, v, [12**-0.5] * 5, masks))
    assert_close(out.numpy(), packed(reference.attend(*case[1:]) for case in cases))
    for got, want in zip(gradients, zip(*(reference.gradients(*case) for case in cases))):
        assert_close(got.numpy(), packed(want))
    for got, (_, q, k, _, scale, mask) in zip(lse.numpy(), cases):
        np.testing.assert_allclose(got[:, : q.shape[1]], reference.weights_and_lse(q, k, scale, mask)[1], atol=1e-5)


@pytest.mark.parametrize("kind", ["causal", "fused", "different", "heads first"])
@pytest.mark.parametrize("dtype, tgemm, tolerance", [(np.float32, np.float32, 1e-5), (np.float16, np.int16, 2e-3)])
def test_attention_in_one_call_and_in_two(ctx, kind, dtype, tgemm, tolerance):
    rng, lengths = np.random.default_rng(0), [9, 9] if kind == "heads first" else [9, 4]
    key_lengths = [3, 11] if kind == "different" else lengths
    q, k, v = (
        [each.astype(dtype) for each in sequences(rng, *shape, 8)] for shape in ((lengths, 4), *[(key_lengths, 2)] * 2)
    )
    mask, inputs = normal(rng, 2, 1, 9, max(key_lengths)), [packed(each, dtype) for each in (q, k, v)]
    param = xdnn.QKVAttnParam(lod(lengths), 4, 8, do_fc_qkv_fusion=kind == "fused")
    if kind == "different":
        param = xdnn.DifSeqAttnParam(lod(lengths) + lod(key_lengths), 4, 8)
    elif kind == "heads first":
        param, inputs = xdnn.QKVAttnParam(2, 9, 4, 8, [], qkv_shape=2), [np.stack(each) for each in (q, k, v)]
    elif kind == "causal":
        param.triangle_mask_autogen, param.alpha = True, 0.25
    param.key_value_head_num, param.zshape = 2, mask.shape
    together, pointers = to_device(np.concatenate(inputs, 1) if kind == "fused" else mask), [*map(to_device, inputs)]
    if kind == "fused":
        pointers = [together.ptr + head * 8 * np.dtype(dtype).itemsize for head in (0, 4, 6)]

    fused, staged = (to_device(packed(q, dtype)) for _ in range(2))
    weights = to_device(np.ones((2, 4, *mask.shape[2:]), dtype))
    ok(xdnn.qkv_attention[(*[dtype] * 4, tgemm)](ctx, *pointers, fused, *[None] * 4, param, to_device(mask)))
    ok(xdnn.qk_attention[(*[dtype] * 3, tgemm)](ctx, *pointers[:2], weights, *[None] * 3, param, to_device(mask)))
    ok(xdnn.qk_v_attention[(*[dtype] * 3, tgemm)](ctx, weights, pointers[2], staged, *[None] * 3, param))
    scale, after = (0.25, 0) if kind == "causal" else (8**-0.5, None)
    masks = [each[:, :m, :n] + reference.band(m, n, after=after) for each, m, n in zip(mask, lengths, key_lengths)]
    want = packed(reference.attend(*case[:3], scale, case[3]) for case in zip(q, k, v, masks))
    assert_close(fused.numpy(), want, tolerance)
    assert_close(staged.numpy(), want, tolerance)


def test_the_bits_do_not_depend_on_the_threads():
    inputs, results = normal(np.random.default_rng(0), 4, 2, 3, 200, 32), []
    for threads in (1, 3):
        with xpusim.simulate(threads=threads):
            results.append([each.tobytes() for each in run_plugin(xdnn.Context(), *inputs, 0.2, True)])
    assert results[0] == results[1]


def test_host_memory_does_not_grow_with_the_square_of_the_length(ctx):
    inputs = normal(np.random.default_rng(0), 4, 1, 1, 4096, 4)
    run_plugin(ctx, *inputs, 0.5, True)
    tracemalloc.start()
    try:
        run_plugin(ctx, *inputs, 0.5, True)
        assert tracemalloc.get_traced_memory()[1] < 4096 * 4096 / 2
    finally:
        tracemalloc.stop()


def test_the_cost_is_two_products_with_no_scores_in_memory_and_a_causal_one_is_half():
    heads, length, dim = 32, 2048, 128
    with xpusim.simulate("r200", timing_only=True) as sim:
        ctx, (q, out) = xdnn.Context(), (to_device(np.zeros((length, heads, dim), np.float16)) for _ in range(2))
        for is_causal in (False, True):
            sizes = [0, length], [0, length], length, length, heads, heads, dim
            ok(xfa.mha_varlen_fwd[np.float16, float, np.float16](ctx, q, q, q, out, None, *sizes, is_causal=is_causal))
        full, causal = sim.launches
        peak_macs_per_us = 6 * 128 * 128 * 0.5 * sim.profile.clock_mhz * sim.profile.matrix.efficiency
    assert full.bytes == causal.bytes == 4 * length * heads * dim * 2
    assert 1 <= full.terms.matrix_us / (2 * heads * length * length * dim / peak_macs_per_us) < 1.05
    assert 0.5 <= causal.terms.matrix_us / full.terms.matrix_us < 0.6


@pytest.mark.parametrize(
    "change, code, words",
    [
        (dict(p_dropout=0.1), xdnn.NOT_IMPLEMENT, "p_dropout is not implemented"),
        (dict(qkv_layout=1), xdnn.NOT_IMPLEMENT, "qkv_layout is not implemented"),
        (dict(head_num_k=3), xdnn.INVALID_PARAM, "4 heads cannot share 3"),
        (dict(max_seqlen_k=2), xdnn.INVALID_PARAM, "a sequence has 3 keys"),
        (dict(lod_seqlens_k=[0, 3]), xdnn.INVALID_PARAM, "2 sequences of queries, but 1 of keys"),
    ],
)
def test_refusals_name_their_cause(ctx, change, code, words):
    arguments = dict(lod_seqlens_q=[0, 2, 5], lod_seqlens_k=[0, 2, 5], max_seqlen_q=3, max_seqlen_k=3)
    arguments |= dict(head_num=4, head_num_k=4, head_dim=2)
    assert xfa.mha_varlen_fwd(ctx, *(ones(5, 4, 2) for _ in range(4)), None, **arguments | change) == code
    assert words in xpusim.last_error()


@pytest.mark.parametrize("dim", [2, 40, 64])
def test_rope_in_both_layouts(ctx, dim):
    rng = np.random.default_rng(0)
    x, (cos, sin) = normal(rng, 2, 3, 5, dim), normal(rng, 2, 8, dim)
    y, tables = to_device(x), (to_device(cos), to_device(sin))
    ok(xdnn.rope(ctx, y, y, *tables, 2, 3, dim, 3 * dim, [0, 5, 10], 8))
    assert_close(y.numpy(), reference.rotated(x, cos, sin))

    x = sequences(rng, [7, 0, 2], 4, dim)
    y, want = to_device(packed(x)), packed(x)
    ok(xdnn.rope(ctx, y, y, *tables, 3, 3, dim, 4 * dim, xdnn.VectorParam([0, 7, 7, 9]), 8, True, False))
    want[:, :3] = packed(reference.rotated(each[:3], cos, sin) for each in x)
    assert_close(y.numpy(), want)
