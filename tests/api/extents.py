"""How far a pointer of a sample call must reach."""

import math
from typing import NamedTuple

from xpusim.device_api.declare import Struct
from xpusim.xdnn import VectorParam

DEVICE, MAX_PTR_SIZE = "r200", 6


class Extent(NamedTuple):
    elements: int
    element_bytes: int

    @property
    def size(self):
        return self.elements * self.element_bytes


def _shaped(element_bytes):
    return lambda *shape: Extent(math.prod(shape), element_bytes)


raw_bytes, bools, int16s, int32s, floats, int64s = map(_shaped, (1, 1, 2, 4, 4, 8))
MAX = floats(MAX_PTR_SIZE)


def spaced_floats(count, stride, length):
    """Runs of `length` that start `stride` apart. The gap after the last is no part of it."""
    return floats((count - 1) * stride + length)


def mapped(function, argument):
    """A copy with `function` applied to all that is in its lists, `VectorParam`s and structs."""
    if type(argument) in (list, tuple):
        return type(argument)(mapped(function, each) for each in argument)
    if isinstance(argument, VectorParam):
        return VectorParam(*mapped(function, [argument.cpu, argument.len, argument.xpu]))
    if isinstance(argument, Struct):
        return argument._of(mapped(function, list(vars(argument).values())))
    return function(argument)
