"""Attention, and the norms and softmaxes that go with it, against PyTorch CPU in float32."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import xpusim
from benchmarks.harness import THREADS, Case, compare
from benchmarks.paddle import aten, both
from xpusim import xdnn

TARGET = 0.7
# Batch, heads, key heads, queries, keys, dim; whether it is causal; whether it has a mask.
ATTENTIONS = {
    "BERT, masked": ((8, 12, 12, 384, 384, 64), False, True),
    "GPT-2, causal": ((2, 12, 12, 1024, 1024, 64), True, False),
    "Llama, causal and grouped": ((1, 16, 4, 2048, 2048, 128), True, False),
    "ViT": ((8, 12, 12, 197, 197, 64), False, False),
    "one token": ((1, 32, 32, 1, 2048, 128), False, False),
}


def _checked(function: Any, *arguments: Any) -> Callable[[], None]:
    def call() -> None:
        if function(*arguments):
            raise RuntimeError(xpusim.last_error())

    return call


def attention_cases() -> Iterator[Case]:
    ctx = xdnn.Context()
    for name, (sizes, is_causal, has_mask) in ATTENTIONS.items():
        batch, heads, key_heads, queries, keys, dim = sizes
        shapes = [(batch, heads, queries, dim)] * 2 + [(batch, key_heads, keys, dim)] * 2
        (dout, *inputs), (peer_dout, *peers) = zip(*(both(*shape) for shape in shapes))
        (out, *gradients), lse = (both(*shape)[0] for shape in shapes), both(batch, heads, queries)[0]
        mask, peer_mask = both(batch, 1, queries, keys) if has_mask else (None, None)
        options = *sizes, dim, dim**-0.5, is_causal, mask, (batch, 1, queries, keys)
        peer = partial(
            functional.scaled_dot_product_attention, attn_mask=peer_mask, is_causal=is_causal, enable_gqa=True
        )
        yield Case(
            name, _checked(xdnn.plugin.attention, ctx, *inputs, out, lse, *options), partial(peer, *peers), TARGET
        )
        if queries > 1:
            leaves = [each.clone().requires_grad_() for each in peers]
            ours = _checked(xdnn.plugin.attention_grad, ctx, dout, *inputs, out, lse, *gradients, *options)
            theirs = partial(torch.autograd.grad, peer(*leaves), leaves, peer_dout, retain_graph=True)
            yield Case(f"{name}: gradients", ours, theirs, TARGET)


def vector_cases() -> Iterator[Case]:
    ctx, (x, peer_x), (dy, peer_dy), (y, peer_y) = xdnn.Context(), both(1 << 24), both(1 << 24), both(1 << 24)
    (weight, peer_weight), (dscale, _), (dbias, _) = both(1 << 16), both(1 << 16), both(1 << 16)
    saved, peer_saved = xpusim.to_device(np.ones(1 << 16, np.float32)), torch.ones(16, 32)
    square, image = (4096, 4096), (16, 256, 64, 64)
    rows, planes, per_channel = peer_x.view(square), peer_x.view(image), [peer_weight[:256]] * 2

    def case(peer: Callable[[], object], function: Any, *arguments: Any) -> Case:
        return Case(function.name, _checked(function, ctx, x, *arguments), peer)

    yield case(partial(torch.log_softmax, rows, 1, out=peer_y.view(square)), xdnn.log_softmax, y, square, 1)
    peer = partial(
        aten._log_softmax_backward_data, peer_dy.view(square), rows, 1, torch.float32, out=peer_y.view(square)
    )
    yield case(peer, xdnn.log_softmax_grad, dy, y, square, 1)
    index = xpusim.to_device(np.zeros((4096, 5), np.int32))
    yield case(lambda: rows.softmax(1).topk(5), xdnn.sorted_softmax_topk, y, index, square, 1, 5)
    yield case(partial(functional.normalize, rows, out=peer_y.view(square)), xdnn.l2_norm, y, None, square, 1, 1e-12)
    peer = partial(functional.rms_norm, rows, [4096], peer_weight[:4096])
    yield case(peer, xdnn.rms_layer_norm, y, *square, 1e-5, weight, None, None)
    affine = 1e-5, weight, weight, None, None, True
    peer = partial(functional.group_norm, planes, 32, *per_channel)
    yield case(peer, xdnn.group_norm, y, *image, 32, *affine)
    yield case(lambda: functional.silu(peer(), inplace=True), xdnn.group_norm_silu_fusion, y, *image, 32, *affine)
    sources = peer_dy.view(image), planes, peer_saved, peer_saved, per_channel[0]
    gradients = partial(aten.native_group_norm_backward, *sources, 16, 256, 64 * 64, 32, [True] * 3)
    yield case(
        gradients, xdnn.group_norm_grad, None, dy, y, *image, 32, 1e-5, weight, None, saved, saved, dscale, dbias, True
    )
    yield case(
        partial(functional.instance_norm, planes, None, None, *per_channel), xdnn.instance_norm, y, *image, *affine
    )
    yield case(partial(functional.local_response_norm, planes, 5), xdnn.lrn, y, *image, 5, 1.0, 2e-5, 0.75)
    heads, table = peer_x.view(8, 32, 512, 128), peer_weight.view(512, 128)
    rotation = y, weight, weight, 8, 32, 128, 32 * 128, list(range(0, 9 * 512, 512))
    yield case(lambda: heads * table + torch.cat([-heads[..., 64:], heads[..., :64]], -1) * table, xdnn.rope, *rotation)


def main() -> None:
    torch.set_num_threads(THREADS)
    with xpusim.simulate(checks="strict", threads=THREADS):
        compare(attention_cases(), rounds=3, calls=2)
        print()
        mean = statistics.geometric_mean(compare(vector_cases(), rounds=2, calls=2))
    print(f"\nGeometric mean {mean:.2f}x (target 1x)")
