# Generated from the declarations by `make generate`. Do not edit.
from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.operator import typed_as_operator



@typed_as_operator
def depthwise_conv2d(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], is_nchw: bool, relu_input: bool = False) -> int:
    """Convolve each channel with `f / c` filters of its own. The filter is [f, kh, kw] in both layouts."""

@typed_as_operator
def fold(ctx: Context | None, y: Pointer, x: Pointer, n: int, c: int, xh: int, xw: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int]) -> int:
    """The adjoint of `unfold`: overwrite the image `x` with the sum of the columns `y`."""

@typed_as_operator
def unfold(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int]) -> int:
    """Copy each window of the image `x` into the columns `y`, laid out [n, c, kh, kw, windows down, windows across]."""
