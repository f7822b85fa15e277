# Generated from the declarations by `make generate`. Do not edit.
from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.stub_types import typed_as_operator



@typed_as_operator
def add_rms_norm(ctx: Context | None, x: Pointer, residual: Pointer, y: Pointer, m: int, n: int, eps: float, scale: Pointer) -> int:
    """Add `x` to `residual`, and write the `rms_layer_norm` of that sum to `y`."""

@typed_as_operator
def attention(ctx: Context | None, q: Pointer, k: Pointer, v: Pointer, out: Pointer, lse: Pointer, batch: int, heads: int, key_heads: int, queries: int, keys: int, dim: int, value_dim: int, scale: float, is_causal: bool, mask: Pointer = None, mask_shape: Sequence[int] = (), heads_first: bool = True, q_strides: Sequence[int] = (), k_strides: Sequence[int] = (), v_strides: Sequence[int] = (), cached: bool = False, window: int = 0) -> int:
    """PyTorch's `scaled_dot_product_attention`, with an additive `mask` whose shape broadcasts to that of the scores.

    Tensors are [batch, heads, length, dim], held in that order if `heads_first` and otherwise with the middle two
    swapped. An input may have four strides of its own, in elements. `lse` is [batch, heads, queries].
    With `cached`, the **last** query's own key is the last, as in a KV cache. With a `window` other than 0, a query
    sees back over only that many keys, its own included."""

@typed_as_operator
def attention_grad(ctx: Context | None, dout: Pointer, q: Pointer, k: Pointer, v: Pointer, out: Pointer, lse: Pointer, dq: Pointer, dk: Pointer, dv: Pointer, batch: int, heads: int, key_heads: int, queries: int, keys: int, dim: int, value_dim: int, scale: float, is_causal: bool, mask: Pointer = None, mask_shape: Sequence[int] = (), heads_first: bool = True, q_strides: Sequence[int] = (), k_strides: Sequence[int] = (), v_strides: Sequence[int] = (), dout_strides: Sequence[int] = ()) -> int:
    """The gradients of `attention`, from its arguments, its `out` and its `lse`. The mask gets none."""

@typed_as_operator
def depthwise_conv2d(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], is_nchw: bool, relu_input: bool = False) -> int:
    """Convolve each channel with `f / c` filters of its own. The filter is [f, kh, kw] in both layouts."""

@typed_as_operator
def fold(ctx: Context | None, y: Pointer, x: Pointer, n: int, c: int, xh: int, xw: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int]) -> int:
    """The adjoint of `unfold`: overwrite the image `x` with the sum of the columns `y`."""

@typed_as_operator
def grouped_fc(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, ids: Pointer, m: int, n: int, k: int, experts: int, chosen: int, scales: Pointer = None, block: int = 128, bias: Pointer = None, x_per_choice: bool = False) -> int:
    """y[i, j] = x[i] times the transpose of w[ids[i, j]], plus `bias`. `w` is [experts, n, k], and `ids` [m, chosen].

    With `x_per_choice`, x[i, j] takes the place of x[i]. With one expert, `ids` may be null.
    Integer weights have a scale for each `block` of a row, as [experts, n, blocks].
    A uint8 holds two 4-bit weights, each plus 8, with the first in its low half, and each row starts a new byte.
    Whatever `ids` holds, the cost is that of even routing, in which each row is as likely to choose any expert."""

@typed_as_operator
def locate(ctx: Context | None, indices: Sequence[Pointer], y: Pointer, index_shapes: Sequence[Sequence[int]], sizes: Sequence[int], strides: Sequence[int], yshape: Sequence[int], steps: Sequence[int], from_end: bool) -> int:
    """The sum of each index times its stride, and of each coordinate of `y` times its step.

    The indices broadcast to `yshape`, and each must be below its size. With `from_end`, a negative one counts from it."""

@typed_as_operator
def qk_rms_norm(ctx: Context | None, qk: Pointer, rows: int, heads: int, key_heads: int, dim: int, pitch: int, eps: float, q_scale: Pointer, k_scale: Pointer) -> int:
    """`rms_layer_norm` in place on each head. A row has its queries and then its keys, and rows are `pitch` apart."""

@typed_as_operator
def route_experts(ctx: Context | None, logits: Pointer, shares: Pointer, ids: Pointer, m: int, experts: int, chosen: int, normalise: bool) -> int:
    """The `chosen` largest of each row's softmax, best first, and their positions. With `normalise` they sum to 1."""

@typed_as_operator
def store_kv(ctx: Context | None, k: Pointer, v: Pointer, k_cache: Pointer, v_cache: Pointer, batch: int, rows: int, width: int, row_pitch: int, sequence_pitch: int, cache_pitch: int) -> int:
    """Copy `rows` keys and values of each sequence to the caches, where a sequence's rows lie end to end.

    The pitches are the elements from one row of an input to the next, from one of its sequences to the next, and from
    one sequence of a cache to the next."""

@typed_as_operator
def sum_experts(ctx: Context | None, x: Pointer, shares: Pointer, y: Pointer, m: int, chosen: int, n: int, shared: Pointer = None, shared_gate: Pointer = None) -> int:
    """y[i] is the sum over j of shares[i, j] x[i, j], plus sigmoid(shared_gate[i]) shared[i] if those are given."""

@typed_as_operator
def swiglu(ctx: Context | None, x: Pointer, y: Pointer, m: int, n: int) -> int:
    """Each of the `m` rows of `x` has `n` gates and then `n` values. `y` is swish(gate) times the value."""

@typed_as_operator
def threshold_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, low: float, high: float) -> int:
    """0 where x <= low or x >= high, and dy elsewhere. So unlike in `relu_grad`, a NaN lets dy through."""

@typed_as_operator
def unfold(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int]) -> int:
    """Copy each window of the image `x` into the columns `y`, laid out [n, c, kh, kw, windows down, windows across]."""
