"""How far a pointer of a sample call must reach."""

import math
from typing import NamedTuple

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
