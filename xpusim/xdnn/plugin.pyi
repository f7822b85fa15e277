# Generated from the declarations by `make generate`. Do not edit.
from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.operator import typed_as_operator



@typed_as_operator
def attention(ctx: Context | None, q: Pointer, k: Pointer, v: Pointer, out: Pointer, lse: Pointer, batch: int, heads: int, key_heads: int, queries: int, keys: int, dim: int, value_dim: int, scale: float, is_causal: bool, mask: Pointer = None, mask_shape: Sequence[int] = (), heads_first: bool = True, q_strides: Sequence[int] = (), k_strides: Sequence[int] = (), v_strides: Sequence[int] = ()) -> int:
    """PyTorch's `scaled_dot_product_attention`, with an additive `mask` whose shape broadcasts to that of the scores.

    Tensors are [batch, heads, length, dim], held in that order if `heads_first` and otherwise with the middle two
    swapped. An input may have four strides of its own, in elements. `lse` is [batch, heads, queries]."""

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
def locate(ctx: Context | None, indices: Sequence[Pointer], y: Pointer, index_shapes: Sequence[Sequence[int]], sizes: Sequence[int], strides: Sequence[int], yshape: Sequence[int], steps: Sequence[int], from_end: bool) -> int:
    """The sum of each index times its stride, and of each coordinate of `y` times its step.

    The indices broadcast to `yshape`, and each must be below its size. With `from_end`, a negative one counts from it."""

@typed_as_operator
def threshold_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, low: float, high: float) -> int:
    """0 where x <= low or x >= high, and dy elsewhere. So unlike in `relu_grad`, a NaN lets dy through."""

@typed_as_operator
def unfold(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int]) -> int:
    """Copy each window of the image `x` into the columns `y`, laid out [n, c, kh, kw, windows down, windows across]."""
