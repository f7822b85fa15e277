"""Attention that can be trained through: the vendor's `xfa` library, and a plugin that takes PyTorch's tensors."""

from enum import IntEnum
from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    In,
    Lod,
    MaxIn,
    MaxOut,
    Opaque,
    Operand,
    OptionalIn,
    OptionalOut,
    Out,
    Real,
    Recipe,
    Size,
    Value,
    Vector,
    enumeration,
    operator,
    require,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TACC, TGEMM, TGEMMS, TID, TZ, T
from xpusim.device_api.xdnn.arithmetic import Factor, gives, without_max
from xpusim.device_api.xdnn.attention_layout import GRADIENTS, MIXING, SCORING, Layout, refuse_options
from xpusim.kernels import attention

FAMILY = "attention"
_FLOAT_FIRST = ("float32", *(name for name in TGEMMS if name != "float32"))
_XFA_TYPES = {T: FLOATS, TACC: FLOATS, TGEMM: _FLOAT_FIRST, TID: INDICES}
_PLUGIN_TYPES = {T: FLOATS, TGEMM: _FLOAT_FIRST, TZ: FLOATS}
_ZERO: Any = 0.0
_SEED: Any = 0x45678901


@enumeration(is_global=True)
class AttnQKVLayout_t(IntEnum):
    """Flags for `qkv_layout`: rows that hold all their heads, and a bias that the heads share."""

    ATTN_BLHD = 0x10
    BIAS_BLL = 0x1000


# fmt: off


def _xfa_layout(
    lod_q: Lod[Any], lod_k: Lod[Any], sizes: tuple[int, int, int, int, int], v_head_dim: int,
    is_causal: bool, window: tuple[int, int], qkv_layout: int, bias: Operand[Any],
) -> Layout:
    refuse_options(qkv_layout=qkv_layout & ~AttnQKVLayout_t.BIAS_BLL != AttnQKVLayout_t.ATTN_BLHD)
    queries, keys, heads, key_heads, dim = sizes
    pattern = attention.Pattern(lod_q.values, lod_k.values, window[0], 0 if is_causal else window[1], ends_meet=True)
    value_dim = dim if v_head_dim == -1 else v_head_dim
    bias_heads = 1 if qkv_layout & AttnQKVLayout_t.BIAS_BLL else heads
    bias.reads(batch=lod_q.batch, heads=bias_heads, queries=queries, keys=keys)
    return Layout(lod_q.batch, heads, key_heads, queries, keys, dim, value_dim, pattern).checked()


def _like_inputs(layout: Layout, uses: list[Any], heads_first: bool = False) -> None:
    """Give q, k and v, or their gradients, their shapes. `uses` holds the `reads` or `writes` of each."""
    layout.per_query(uses[0], layout.dim, heads_first)
    layout.per_key(uses[1], layout.dim, heads_first)
    layout.per_key(uses[2], layout.value_dim, heads_first)


@operator(_XFA_TYPES, name="xfa.mha_varlen_fwd")
def mha_varlen_fwd(
    q: In[T], k: In[T], v: In[T], out: Out[T], softmax_lse: OptionalOut[TACC], lod_seqlens_q: Lod[TID],
    lod_seqlens_k: Lod[TID], max_seqlen_q: Size, max_seqlen_k: Size, head_num: Size, head_num_k: Size, head_dim: Size,
    softmax_scale: Real = _ZERO, p_dropout: Real = _ZERO, seed: Value[np.int32] = _SEED, is_causal: bool = True,
    attn_mask: OptionalIn[TACC] = NULL, bias: OptionalIn[TACC] = NULL,
    q_maxptr: MaxIn = NULL, k_maxptr: MaxIn = NULL, v_maxptr: MaxIn = NULL, o_maxptr: MaxOut = NULL,
    is_qkv_fusion: bool = False, qkv_layout: int = AttnQKVLayout_t.ATTN_BLHD,
    alibi_slopes: OptionalIn[np.float32] = NULL, alibi_slopes_shape: Vector = (),
    window_size_left: int = -1, window_size_right: int = -1, v_head_dim: int = -1,
    downstart_row_indices: OptionalIn[np.int32] = NULL, downend_row_indices: OptionalIn[np.int32] = NULL,
    upstart_row_indices: OptionalIn[np.int32] = NULL, upend_row_indices: OptionalIn[np.int32] = NULL,
    flash_mask_head_num: int = 0, flashmask_maxmin: OptionalOut[np.int32] = NULL, side_stream: Opaque = None,
    fixlen_batch_num: int = 0, unpadded_lse: bool = False, *, tgemm: str,
) -> Recipe:
    """softmax(scale q kT + bias) v on [rows, heads, dim], with a scale of 1 / sqrt(head_dim) if it is 0.

    `softmax_lse` is [batch, heads, max_seqlen_q]. `bias` is that by max_seqlen_k, with one head under `BIAS_BLL`.
    Causality and windows line the **last** query up with the last key. Dropout, `attn_mask`, fused inputs, slopes,
    row indices and the last two options are not implemented.
    """
    refuse_options(
        p_dropout=p_dropout, attn_mask=attn_mask, is_qkv_fusion=is_qkv_fusion, alibi_slopes=alibi_slopes,
        downstart_row_indices=downstart_row_indices, downend_row_indices=downend_row_indices,
        upstart_row_indices=upstart_row_indices, upend_row_indices=upend_row_indices,
        flashmask_maxmin=flashmask_maxmin, fixlen_batch_num=fixlen_batch_num, unpadded_lse=unpadded_lse,
    )
    sizes, window = (max_seqlen_q, max_seqlen_k, head_num, head_num_k, head_dim), (window_size_left, window_size_right)
    layout = _xfa_layout(lod_seqlens_q, lod_seqlens_k, sizes, v_head_dim, is_causal, window, qkv_layout, bias)
    _like_inputs(layout, [q.reads, k.reads, v.reads])
    gives((layout.per_query(out.writes, layout.value_dim), o_maxptr))
    work = layout.work(tgemm, [SCORING, MIXING], [(q, q_maxptr), (k, k_maxptr), (v, v_maxptr)])
    saved, scale = layout.statistics(softmax_lse.writes), softmax_scale or head_dim**-0.5
    return Recipe(work, attention.attend, q, k, v, out, saved, bias, scale, layout.pattern)


@operator(_XFA_TYPES, name="xfa.mha_varlen_bwd")
def mha_varlen_bwd(
    dout: In[T], q: In[T], k: In[T], v: In[T], out: In[T], softmax_lse: In[TACC], dq: Out[T], dk: Out[T], dv: Out[T],
    lod_seqlens_q: Lod[TID], lod_seqlens_k: Lod[TID], max_seqlen_q: Size, max_seqlen_k: Size,
    head_num: Size, head_num_k: Size, head_dim: Size,
    softmax_scale: Real = _ZERO, p_dropout: Real = _ZERO, seed: Value[np.int32] = _SEED, is_causal: bool = True,
    attn_mask: OptionalIn[TACC] = NULL, bias: OptionalIn[TACC] = NULL,
    q_maxptr: MaxIn = NULL, k_maxptr: MaxIn = NULL, v_maxptr: MaxIn = NULL, o_maxptr: MaxIn = NULL,
    dq_maxptr: MaxOut = NULL, dk_maxptr: MaxOut = NULL, dv_maxptr: MaxOut = NULL, do_maxptr: MaxIn = NULL,
    is_qkv_fusion: bool = False, is_dqkv_fusion: bool = False, qkv_layout: int = AttnQKVLayout_t.ATTN_BLHD,
    alibi_slopes: OptionalIn[np.float32] = NULL, alibi_slopes_shape: Vector = (),
    window_size_left: int = -1, window_size_right: int = -1, v_head_dim: int = -1, *, tgemm: str,
) -> Recipe:
    """The gradients of `mha_varlen_fwd`, from its arguments, its `out` and its `softmax_lse`."""
    refuse_options(
        p_dropout=p_dropout, attn_mask=attn_mask, is_qkv_fusion=is_qkv_fusion, is_dqkv_fusion=is_dqkv_fusion,
        alibi_slopes=alibi_slopes,
    )
    sizes, window = (max_seqlen_q, max_seqlen_k, head_num, head_num_k, head_dim), (window_size_left, window_size_right)
    layout = _xfa_layout(lod_seqlens_q, lod_seqlens_k, sizes, v_head_dim, is_causal, window, qkv_layout, bias)
    _like_inputs(layout, [q.reads, k.reads, v.reads])
    _like_inputs(layout, [dq.writes, dk.writes, dv.writes])
    for result in ((dq, dq_maxptr), (dk, dk_maxptr), (dv, dv_maxptr)):
        gives(result)
    for each in (out, dout):
        layout.per_query(each.reads, layout.value_dim)
    work = layout.work(tgemm, GRADIENTS, [(dout, do_maxptr), (q, q_maxptr), (k, k_maxptr), (v, v_maxptr)])
    saved, scale = layout.statistics(softmax_lse.reads), softmax_scale or head_dim**-0.5
    return Recipe(work, attention.attend_backward, dout, q, k, v, out, saved, dq, dk, dv, bias, scale, layout.pattern)


def _strided_factors(*inputs: tuple[Operand[Any], Vector]) -> list[Factor]:
    """The inputs as factors with no max pointer. Each takes its own strides, if it has any."""
    for operand, strides in inputs:
        if strides:
            is_good = len(strides) == 4 and min(strides) >= 0
            require(is_good, f"{operand.name}_strides is {list(strides)}; it must be empty, or 4 that are not negative")
            operand.strided(*strides)
    return [without_max(operand) for operand, _ in inputs]


@operator(_PLUGIN_TYPES, name="plugin.attention")
def padded_attention(
    q: In[T], k: In[T], v: In[T], out: Out[T], lse: OptionalOut[np.float32], batch: Size, heads: Size, key_heads: Size,
    queries: Size, keys: Size, dim: Size, value_dim: Size, scale: Real, is_causal: bool,
    mask: OptionalIn[TZ] = NULL, mask_shape: Vector = (), heads_first: bool = True,
    q_strides: Vector = (), k_strides: Vector = (), v_strides: Vector = (), cached: bool = False, window: int = 0,
    *, tgemm: str,
) -> Recipe:
    """PyTorch's `scaled_dot_product_attention`, with an additive `mask` whose shape broadcasts to that of the scores.

    Tensors are [batch, heads, length, dim], held in that order if `heads_first` and otherwise with the middle two
    swapped. An input may have four strides of its own, in elements. `lse` is [batch, heads, queries].
    With `cached`, the **last** query's own key is the last, as in a KV cache. With a `window` other than 0, a query
    sees back over only that many keys, its own included.
    """
    require(window >= 0, f"window is {window}; it cannot be negative")
    pattern = attention.Pattern(before=window - 1, after=0 if is_causal else -1, ends_meet=cached)
    layout = Layout(batch, heads, key_heads, queries, keys, dim, value_dim, pattern).checked()
    _like_inputs(layout, [q.reads, k.reads, v.reads], heads_first)
    layout.per_query(out.writes, value_dim, heads_first)
    work = layout.work(tgemm, [SCORING, MIXING], _strided_factors((q, q_strides), (k, k_strides), (v, v_strides)))
    saved, added = layout.statistics(lse.writes), layout.mask(mask, "mask_shape", mask_shape)
    return Recipe(work, attention.attend, q, k, v, out, saved, added, scale, pattern)


@operator(_PLUGIN_TYPES, name="plugin.attention_grad")
def padded_attention_grad(
    dout: In[T], q: In[T], k: In[T], v: In[T], out: In[T], lse: In[np.float32], dq: Out[T], dk: Out[T], dv: Out[T],
    batch: Size, heads: Size, key_heads: Size, queries: Size, keys: Size, dim: Size, value_dim: Size,
    scale: Real, is_causal: bool, mask: OptionalIn[TZ] = NULL, mask_shape: Vector = (), heads_first: bool = True,
    q_strides: Vector = (), k_strides: Vector = (), v_strides: Vector = (), dout_strides: Vector = (), *, tgemm: str,
) -> Recipe:
    """The gradients of `attention`, from its arguments, its `out` and its `lse`. The mask gets none."""
    pattern = attention.Pattern(after=0 if is_causal else -1)
    layout = Layout(batch, heads, key_heads, queries, keys, dim, value_dim, pattern).checked()
    for uses in ([q.reads, k.reads, v.reads], [dq.writes, dk.writes, dv.writes]):
        _like_inputs(layout, uses, heads_first)
    for each in (out, dout):
        layout.per_query(each.reads, value_dim, heads_first)
    factors = _strided_factors((dout, dout_strides), (q, q_strides), (k, k_strides), (v, v_strides))
    work = layout.work(tgemm, GRADIENTS, factors)
    saved, added = layout.statistics(lse.reads), layout.mask(mask, "mask_shape", mask_shape)
    return Recipe(work, attention.attend_backward, dout, q, k, v, out, saved, dq, dk, dv, added, scale, pattern)
