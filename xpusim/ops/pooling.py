"""2-D pooling on the legacy xdnn functions."""

from typing import NamedTuple

from xpusim.device.tensor import Tensor, empty
from xpusim.device_api.enums import Pooling_t
from xpusim.device_api.xdnn.legacy import memset, pooling_backward, pooling_forward
from xpusim.ops.attributes import Ints, Sliding, check_tensor, choice, integers, sliding
from xpusim.ops.calling import launch
from xpusim.schema.arguments import expect


class _Pool(NamedTuple):
    kind: Pooling_t
    window: Sliding

    def arguments(self, x: Tensor, out: Tensor) -> tuple[int, ...]:
        n, c, *image = x.shape
        top, bottom, left, right = self.window.pad
        return (
            self.kind,
            n * c,
            *image,
            left,
            right,
            top,
            bottom,
            *self.window.ksize,
            *self.window.stride,
            *out.shape[2:],
        )


def _pool(
    x: Tensor,
    pooling_type: str,
    ksize: Ints | None,
    strides: Ints,
    paddings: Ints,
    exclusive: bool,
    global_pooling: bool,
    padding_algorithm: str,
    adaptive: bool,
) -> _Pool:
    expect(not adaptive, "the device's pool2d does not support adaptive pooling")
    check_tensor("x", x, [4])
    expect(ksize is not None or global_pooling, "ksize is needed unless global_pooling is set")
    size = integers("ksize", 1 if ksize is None else ksize, 2, least=0 if global_pooling else 1)
    window = sliding(x.shape[2:], size, strides, paddings, 1, padding_algorithm)
    if global_pooling:
        window = window._replace(ksize=x.shape[2:], pad=(0, 0, 0, 0))
    if choice("pooling_type", pooling_type, "max", "avg") == "max":
        return _Pool(Pooling_t.MAX_WITHOUT_INDEX, window)
    return _Pool(Pooling_t.AVG_WITHOUT_PAD if exclusive else Pooling_t.AVG_WITH_PAD, window)


def pool2d(
    x: Tensor,
    *,
    pooling_type: str,
    ksize: Ints | None = None,
    strides: Ints = 1,
    paddings: Ints = 0,
    exclusive: bool = True,
    global_pooling: bool = False,
    ceil_mode: bool = False,
    padding_algorithm: str = "EXPLICIT",
    adaptive: bool = False,
) -> Tensor:
    """Max or average pooling of an NCHW tensor. An `exclusive` average leaves the padding out of its divisor."""
    pool = _pool(x, pooling_type, ksize, strides, paddings, exclusive, global_pooling, padding_algorithm, adaptive)
    out = empty((*x.shape[:2], *pool.window.output_size(x.shape[2:], ceil_mode)), x.dtype)
    if out.size:
        launch(pooling_forward, x, out, None, *pool.arguments(x, out))
    return out


def pool2d_grad(
    x: Tensor,
    out: Tensor,
    out_grad: Tensor,
    *,
    pooling_type: str,
    ksize: Ints | None = None,
    strides: Ints = 1,
    paddings: Ints = 0,
    exclusive: bool = True,
    global_pooling: bool = False,
    ceil_mode: bool = False,
    padding_algorithm: str = "EXPLICIT",
    adaptive: bool = False,
) -> Tensor:
    """The gradient of `pool2d` with respect to `x`. The shape of `out` already says what `ceil_mode` was."""
    pool = _pool(x, pooling_type, ksize, strides, paddings, exclusive, global_pooling, padding_algorithm, adaptive)
    check_tensor("out", out, [4])
    check_tensor("out_grad", out_grad, [4])
    expect(out.shape[:2] == x.shape[:2], f"out has shape {out.shape}, which cannot come from pooling {x.shape}")
    expect(out_grad.shape == out.shape, f"out_grad has shape {out_grad.shape}, but out has {out.shape}")
    x_grad = empty(x.shape, x.dtype)
    if x_grad.size:
        launch(memset, x_grad, 0, x_grad.nbytes)
        launch(pooling_backward, x, out, None, out_grad, x_grad, *pool.arguments(x, out))
    return x_grad
