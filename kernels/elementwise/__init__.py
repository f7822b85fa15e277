"""Kernels that treat each element alone. To add a function, add it to a table in `functions`, `formulas` or
`derivatives`.
"""

from xpusim.kernels.elementwise.broadcast import binary
from xpusim.kernels.elementwise.gradients import left_gradient, right_gradient
from xpusim.kernels.elementwise.maps import combine, finish, unary
from xpusim.kernels.elementwise.memory import fill
from xpusim.kernels.elementwise.values import add_all, cast, constant, convert_half, lerp, linspace, scale, sequence

__all__ = [
    "add_all",
    "binary",
    "cast",
    "combine",
    "constant",
    "convert_half",
    "fill",
    "finish",
    "left_gradient",
    "lerp",
    "linspace",
    "right_gradient",
    "scale",
    "sequence",
    "unary",
]
