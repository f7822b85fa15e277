"""Kernels that treat each element alone. To add a function, add it to a table in `functions`."""

from xpusim.kernels.elementwise.broadcast import binary
from xpusim.kernels.elementwise.maps import finish, unary
from xpusim.kernels.elementwise.memory import copy, fill

__all__ = ["binary", "copy", "fill", "finish", "unary"]
