"""Depthwise convolution."""

from xpusim.device.tensor import Tensor, empty
from xpusim.device_api.xdnn import plugin
from xpusim.ops.attributes import FLOAT_OR_DOUBLE, Ints, check_tensor, choice, integers, sliding
from xpusim.ops.calling import launch
from xpusim.schema.arguments import expect


def depthwise_conv2d(
    x: Tensor,
    filter: Tensor,
    *,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    groups: int | None = None,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    fuse_relu: bool = False,
) -> Tensor:
    """Convolve each channel with its own filters, [f, 1, kh, kw] in both layouts. The ReLU applies to the **input**."""
    check_tensor("x", x, [4], FLOAT_OR_DOUBLE)
    check_tensor("filter", filter, [4], [x.dtype])
    is_nchw = choice("data_format", data_format, "NCHW", "NHWC", "AnyLayout") != "NHWC"
    n, c, *image = x.shape if is_nchw else (x.shape[0], x.shape[3], *x.shape[1:3])
    f, per_group, *ksize = filter.shape
    expect(groups in (None, c), f"groups is {groups}, but a depthwise convolution has one for each of {c} channels")
    expect(per_group == 1, f"the filter has shape {filter.shape}; its second dimension must be 1")
    expect(f == 0 or (c and f % c == 0), f"the {f} output channels must be a multiple of the {c} input channels")
    window = sliding(image, integers("the window", ksize, 2), strides, paddings, dilations, padding_algorithm)
    size = window.output_size(image)
    out = empty((n, f, *size) if is_nchw else (n, *size, f), x.dtype)
    if out.size:
        launch(plugin.depthwise_conv2d, x, filter, out, n, c, *image, f, *window, is_nchw, fuse_relu)
    return out
