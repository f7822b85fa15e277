"""Transposed convolution and its gradient. The filter is [in channels, out channels / groups, *window]."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.device.tensor import Tensor, empty, to_device
from xpusim.device_api.declare import Operator
from xpusim.device_api.dtypes import TGEMMS, type_name
from xpusim.device_api.enums import Activation_t
from xpusim.device_api.xdnn import transposed as xdnn
from xpusim.device_api.xdnn.activation import relu
from xpusim.device_api.xdnn.broadcast import broadcast_add
from xpusim.ops.attributes import Ints, Sliding, check_tensor, choice, integers, sliding
from xpusim.ops.calling import launch
from xpusim.schema.arguments import expect


def _infer(
    x_shape: Sequence[int],
    filter_shape: Sequence[int],
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
    groups: int,
    padding_algorithm: str,
) -> tuple[Sliding, tuple[int, ...]]:
    """The window, and the smallest output shape."""
    batch, channels, *image = integers("the shape of x", x_shape, 4, 5, least=0)
    filter_channels, per_group, *ksize = integers("the shape of filter", filter_shape, len(x_shape), least=0)
    (groups,) = integers("groups", groups, 1)
    expect(channels == filter_channels, f"x has {channels} channels, but the filter is for {filter_channels}")
    expect(channels % groups == 0, f"x has {channels} channels, which {groups} groups do not divide")
    window = sliding(image, integers("the window", ksize, len(image)), strides, paddings, dilations, padding_algorithm)
    return window, (batch, per_group * groups, *window.transposed_size(image))


def _enlarged(
    shape: tuple[int, ...], window: Sliding, output_padding: Ints | None, output_size: Ints | None
) -> tuple[int, ...]:
    """An empty list is an attribute that is not set, as in Paddle."""
    extra, size = (
        () if value is None or not np.size(value) else integers(name, value, len(shape) - 2, least=0)
        for name, value in (("output_padding", output_padding), ("output_size", output_size))
    )
    if not any(extra) and not size:
        return shape
    expect(not (any(extra) and size), "output_padding and output_size cannot both be given")
    expect(len(shape) == 4, "output_padding and output_size are for 4-D input only")
    wanted = (*shape[:2], *(size or (shape[2] + extra[0], shape[3] + extra[1])))
    _check_size("output_size asks for" if size else "output_padding asks for", wanted, shape, window)
    return wanted


def _check_size(subject: str, wanted: tuple[int, ...], smallest: tuple[int, ...], window: Sliding) -> None:
    largest = (*smallest[:2], *(size + stride - 1 for size, stride in zip(smallest[2:], window.stride)))
    possible = all(low <= size <= high for low, size, high in zip(smallest, wanted, largest))
    expect(possible, f"{subject} {wanted}, but the output must be from {smallest} to {largest}")


def _with_tgemm(function: Operator, tgemm: Any) -> Operator:
    choice("tgemm", type_name(tgemm), *TGEMMS)
    return function[np.float32, np.float32, np.float32, tgemm]


def conv2d_transpose_shape(
    x_shape: Sequence[int],
    filter_shape: Sequence[int],
    *,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    output_padding: Ints | None = None,
    output_size: Ints | None = None,
    fuse_relu: bool = False,
    tgemm: Any = np.int16,
) -> tuple[int, ...]:
    """Check the shapes and attributes of a `conv2d_transpose`, and infer its output's shape, with no device."""
    window, shape = _infer(x_shape, filter_shape, strides, paddings, dilations, groups, padding_algorithm)
    return _enlarged(shape, window, output_padding, output_size)


def conv2d_transpose(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    output_padding: Ints | None = None,
    output_size: Ints | None = None,
    fuse_relu: bool = False,
    tgemm: Any = np.int16,
) -> Tensor:
    """Transposed convolution of a 4-D or 5-D tensor, channels first. The ReLU comes after the bias."""
    check_tensor("x", x, [4, 5])
    check_tensor("filter", filter, [x.ndim])
    window, inferred = _infer(x.shape, filter.shape, strides, paddings, dilations, groups, padding_algorithm)
    shape = _enlarged(inferred, window, output_padding, output_size)
    if bias is not None:
        check_tensor("bias", bias, [1])
        expect(bias.size == shape[1], f"bias has {bias.size} values for {shape[1]} output channels")
    out = empty(shape, x.dtype)
    if not out.size:
        return out
    expect(x.size, f"x has shape {x.shape}, so there is nothing to make an output of {shape} from")

    size = x.shape[2:] if shape == inferred else shape[2:]
    arguments = (x, filter, out, *x.shape[:2], *size, shape[1], *window, groups, None, None, None)
    if x.ndim == 5:
        launch(_with_tgemm(xdnn.conv3d_transpose, tgemm), *arguments, False)
        if bias is not None:
            launch(broadcast_add, out, bias, out, shape, (bias.size, 1, 1, 1))
        if fuse_relu:
            launch(relu, out, out, out.size)
    elif bias is not None or fuse_relu:
        fused = xdnn.conv2d_transpose_fusion if shape == inferred else xdnn.conv2d_transpose_fusion_v2
        launch(
            _with_tgemm(fused, tgemm), *arguments, bias, Activation_t.RELU if fuse_relu else Activation_t.LINEAR, True
        )
    else:
        plain = xdnn.conv2d_transpose if shape == inferred else xdnn.conv2d_transpose_v2
        launch(_with_tgemm(plain, tgemm), *arguments, True)
    return out


def conv2d_transpose_grad(
    x: Tensor,
    filter: Tensor,
    out_grad: Tensor,
    *,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    input_grad: bool = True,
    filter_grad: bool = True,
    tgemm: Any = np.int16,
) -> tuple[Tensor | None, Tensor | None]:
    """The gradients of a 4-D `conv2d_transpose` for `x` and for `filter`; None for one that is not asked for."""
    expect(data_format not in ("NHWC", "NDHWC"), f"the device computes this gradient in NCHW only, not {data_format}")
    choice("data_format", data_format, "NCHW", "AnyLayout")
    for name, tensor in (("x", x), ("filter", filter), ("out_grad", out_grad)):
        check_tensor(name, tensor, [4])
    window, inferred = _infer(x.shape, filter.shape, strides, paddings, dilations, groups, padding_algorithm)
    _check_size("out_grad has shape", out_grad.shape, inferred, window)
    function = _with_tgemm(xdnn.conv2d_transpose_grad, tgemm)

    nothing_to_sum = not (x.size and out_grad.size)
    dx, dfilter = (
        None if not wanted else to_device(np.zeros(like.shape, like.dtype)) if nothing_to_sum else empty(like.shape)
        for like, wanted in ((x, input_grad), (filter, filter_grad))
    )
    if (input_grad or filter_grad) and not nothing_to_sum:
        maxima = (None,) * 5
        launch(
            function, x, filter, out_grad, dx, dfilter, *x.shape, *out_grad.shape[1:], *window, groups, *maxima, True
        )
    return dx, dfilter
