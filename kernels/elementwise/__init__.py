"""Kernels that treat each element alone. To add a function, add it to a table in `functions`."""

from xpusim.kernels.elementwise.broadcast import binary
from xpusim.kernels.elementwise.gradients import left_gradient, right_gradient
from xpusim.kernels.elementwise.maps import finish, unary
from xpusim.kernels.elementwise.memory import fill
from xpusim.kernels.elementwise.values import cast, constant, convert_half, scale, sequence

__all__ = [
    "binary",
    "cast",
    "constant",
    "convert_half",
    "fill",
    "finish",
    "left_gradient",
    "right_gradient",
    "scale",
    "sequence",
    "unary",
]
