# Generated from the declarations by `make generate`. Do not edit.
from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.stub_types import typed_as_operator
from xpusim.xdnn import *



@typed_as_operator
def mha_varlen_bwd(ctx: Context | None, dout: Pointer, q: Pointer, k: Pointer, v: Pointer, out: Pointer, softmax_lse: Pointer, dq: Pointer, dk: Pointer, dv: Pointer, lod_seqlens_q: VectorParam | HostPointer, lod_seqlens_k: VectorParam | HostPointer, max_seqlen_q: int, max_seqlen_k: int, head_num: int, head_num_k: int, head_dim: int, softmax_scale: float = 0.0, p_dropout: float = 0.0, seed: float = 1164413185, is_causal: bool = True, attn_mask: Pointer = None, bias: Pointer = None, q_maxptr: Pointer = None, k_maxptr: Pointer = None, v_maxptr: Pointer = None, o_maxptr: Pointer = None, dq_maxptr: Pointer = None, dk_maxptr: Pointer = None, dv_maxptr: Pointer = None, do_maxptr: Pointer = None, is_qkv_fusion: bool = False, is_dqkv_fusion: bool = False, qkv_layout: int = ..., alibi_slopes: Pointer = None, alibi_slopes_shape: Sequence[int] = (), window_size_left: int = -1, window_size_right: int = -1, v_head_dim: int = -1) -> int:
    """The gradients of `mha_varlen_fwd`, from its arguments, its `out` and its `softmax_lse`."""

@typed_as_operator
def mha_varlen_fwd(ctx: Context | None, q: Pointer, k: Pointer, v: Pointer, out: Pointer, softmax_lse: Pointer, lod_seqlens_q: VectorParam | HostPointer, lod_seqlens_k: VectorParam | HostPointer, max_seqlen_q: int, max_seqlen_k: int, head_num: int, head_num_k: int, head_dim: int, softmax_scale: float = 0.0, p_dropout: float = 0.0, seed: float = 1164413185, is_causal: bool = True, attn_mask: Pointer = None, bias: Pointer = None, q_maxptr: Pointer = None, k_maxptr: Pointer = None, v_maxptr: Pointer = None, o_maxptr: Pointer = None, is_qkv_fusion: bool = False, qkv_layout: int = ..., alibi_slopes: Pointer = None, alibi_slopes_shape: Sequence[int] = (), window_size_left: int = -1, window_size_right: int = -1, v_head_dim: int = -1, downstart_row_indices: Pointer = None, downend_row_indices: Pointer = None, upstart_row_indices: Pointer = None, upend_row_indices: Pointer = None, flash_mask_head_num: int = 0, flashmask_maxmin: Pointer = None, side_stream: object = None, fixlen_batch_num: int = 0, unpadded_lse: bool = False) -> int:
    """softmax(scale q kT + bias) v on [rows, heads, dim], with a scale of 1 / sqrt(head_dim) if it is 0.

    `softmax_lse` is [batch, heads, max_seqlen_q]. `bias` is that by max_seqlen_k, with one head under `BIAS_BLL`.
    Causality and windows line the **last** query up with the last key. Dropout, `attn_mask`, fused inputs, slopes,
    row indices and the last two options are not implemented."""
