"""`scaled_dot_product_attention` as one launch, and its gradient as another. Strided inputs are read where they lie."""

import math
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.arithmetic import unary
from xpusim.frontends.torch import kept
from xpusim.frontends.torch.aten import Maybe, overload
from xpusim.frontends.torch.dispatch import differentiable, exactly
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import FLOATS, adopt, dense, numpy_type, span_of, unexpanded_shape

_FUSED = "_scaled_dot_product_fused_attention_overrideable"


@differentiable("scaled_dot_product_attention")
def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: Maybe = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """torch's own steps serve for dropout and a mask's gradient, which the library lacks, and name any mistake."""
    scores = _score_shape(q, k, v, enable_gqa)
    if dropout or not scores or not _may_fuse() or not (mask is None or _is_plain_mask(mask, q, scores)):
        steps = overload("scaled_dot_product_attention").decompose
        return steps(q, k, v, mask, dropout, is_causal, scale=scale, enable_gqa=enable_gqa)
    batch = scores[:-3]
    inputs = (_with_four_axes(each, batch) for each in (q, k, v))
    if mask is not None and len(batch) > 1:
        mask = _with_four_axes(mask, batch)
    out = overload(_FUSED)(*inputs, mask, 0.0, is_causal, scale=scale)[0]
    return out.view(*scores[:-1], v.shape[-1])


def _may_fuse() -> bool:
    """`sdpa_kernel(SDPBackend.MATH)` asks for the separate steps, as a second derivative needs."""
    backends = torch.backends.cuda
    return backends.flash_sdp_enabled() or backends.mem_efficient_sdp_enabled() or not backends.math_sdp_enabled()


def _score_shape(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_grouped: bool) -> tuple[int, ...] | None:
    """None unless the fused call can take these."""
    if not (q.dtype == k.dtype == v.dtype in FLOATS and q.device == k.device == v.device):
        return None
    if not (q.ndim == k.ndim == v.ndim >= 2 + is_grouped and all(each.numel() for each in (q, k, v))):
        return None
    heads, key_heads = (math.prod(each.shape[-3:-2]) for each in (q, k))
    shares_heads = heads % key_heads == 0 if is_grouped else key_heads in (1, heads)
    shares_batch = all(size in (1, whole) for size, whole in zip(k.shape[:-3], q.shape))
    fits = shares_heads and shares_batch and k.shape[:-1] == v.shape[:-1] and q.shape[-1] == k.shape[-1]
    return (*q.shape[:-1], k.shape[-2]) if fits else None


def _is_plain_mask(mask: torch.Tensor, q: torch.Tensor, scores: tuple[int, ...]) -> bool:
    fits = mask.ndim <= len(scores) and all(size in (1, whole) for size, whole in zip(mask.shape[::-1], scores[::-1]))
    is_learned = mask.requires_grad and torch.is_grad_enabled()
    return fits and not is_learned and mask.dtype in (torch.bool, torch.float32, q.dtype)


def _with_four_axes(x: torch.Tensor, batch: tuple[int, ...]) -> torch.Tensor:
    last = (1, 1, 1, *x.shape)[-3:]
    count = math.prod(batch)
    return (x if x.numel() == count * math.prod(last) else x.expand(*batch, *last)).reshape(count, *last)


def _additive(mask: torch.Tensor, dtype: torch.dtype) -> Tensor:
    """Without the axes along which it only repeats. A model's layers share one mask, and so its conversion."""
    distinct = mask.as_strided(unexpanded_shape(mask), mask.stride())
    if mask.dtype != torch.bool:
        return dense(distinct)

    def logarithm() -> Tensor:
        ones_and_zeros = dense(distinct, dtype)
        return unary(TARGET, "log", ones_and_zeros, out=ones_and_zeros)

    return kept.recall(distinct, ("additive", dtype), logarithm)


def _launch(
    name: str, pointers: list[Tensor], inputs: list[torch.Tensor], mask: Maybe, is_causal: bool, scale: float | None
) -> None:
    """`inputs` start with q, k and v, and are those that have strides."""
    q, _, v = inputs[:3]
    (batch, heads, queries, dim), (_, key_heads, keys, value_dim) = q.shape, v.shape
    sizes = batch, heads, key_heads, queries, keys, dim, value_dim, dim**-0.5 if scale is None else scale, is_causal
    added = None if mask is None else _additive(mask, q.dtype)
    layout = added, (1, 1, 1, 1, *added.shape)[-4:] if added else (), _has_heads_first(q)
    types = pointers[0].dtype, TARGET.tgemm, (added or pointers[0]).dtype
    TARGET.launch(name, *pointers, *sizes, *layout, *(each.stride() for each in inputs), types=types)


def _has_heads_first(q: torch.Tensor) -> bool:
    """Results are laid out as the queries are, so that merging the heads again moves nothing."""
    return q.stride(1) >= q.stride(2)


def _as_stored(x: torch.Tensor, q: torch.Tensor) -> torch.Tensor:
    """From [batch, heads, length, dim] to a result's order in memory, or back."""
    return x if _has_heads_first(q) else x.transpose(1, 2)


def _new_result(shape: tuple[int, ...], q: torch.Tensor) -> Tensor:
    batch, heads, length, dim = shape
    return TARGET.empty(shape if _has_heads_first(q) else (batch, length, heads, dim), numpy_type(q.dtype))


@exactly(_FUSED)
def fused_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: Maybe = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    wants_weights: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    require(not dropout and not wants_weights, "dropout, or a debug mask")
    out, log_sum_exp = _new_result((*q.shape[:3], v.shape[3]), q), TARGET.empty(q.shape[:3], np.float32)
    _launch("plugin.attention", [*map(span_of, (q, k, v)), out, log_sum_exp], [q, k, v], mask, is_causal, scale)
    seed, offset = (torch.empty((), dtype=torch.int64, device="cpu") for _ in range(2))
    return _as_stored(adopt(out), q), adopt(log_sum_exp), None, None, q.shape[2], k.shape[2], seed, offset, None


@exactly(f"{_FUSED}_backward")
def fused_attention_backward(
    gradient: torch.Tensor, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *saved: Any, scale: float | None = None
) -> tuple[Maybe, ...]:
    mask, wanted, out, log_sum_exp, *_, is_causal, _, _ = saved
    require(not wanted[3], "the gradient of a mask")
    results = [_new_result(each.shape, q) for each in (q, k, v)]
    pointers = [*map(span_of, (gradient, q, k, v)), dense(_as_stored(out, q)), dense(log_sum_exp), *results]
    _launch("plugin.attention_grad", pointers, [q, k, v, gradient], mask, is_causal, scale)
    return *(_as_stored(adopt(each), q) for each in results), None
