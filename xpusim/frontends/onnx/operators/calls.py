"""The small xdnn calls that the lowerings of all families build on."""

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic
from xpusim.frontends.lowering.arithmetic import cast, unary
from xpusim.frontends.lowering.target import Target
from xpusim.frontends.onnx.operators.scope import ScopedNode


def widened(target: Target, x: Tensor) -> Tensor:
    """The device computes on no integer narrower than 32 bits."""
    return cast(target, x, np.int32) if x.dtype in (np.int8, np.uint8, np.int16) else x


def binary(node: ScopedNode, name: str, x: Tensor, y: Tensor | float) -> Tensor:
    y = y if isinstance(y, Tensor) else node.constant(y, x.dtype)
    out = arithmetic.binary(node.target, name, widened(node.target, x), widened(node.target, y))
    return out if out.dtype == np.bool_ else cast(node.target, out, x.dtype)


def scale(node: ScopedNode, x: Tensor, factor: float, shift: float = 0.0) -> Tensor:
    return x if (factor, shift) == (1, 0) else unary(node.target, "scale", x, True, factor, shift)
