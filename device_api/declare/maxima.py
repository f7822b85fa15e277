"""Max pointers: the few floats that take a tensor's largest magnitude from one operator to the next."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from xpusim.device.memory.claim import Claim
from xpusim.device_api.declare.operands import Operand, OptionalIn, OptionalOut
from xpusim.device_api.dtypes import QUANTISED_LIMITS


class MaxIn(OptionalIn[np.float32]):
    """It gives the scale of quantised data, or spares a product the search for its factor's max."""


class MaxOut(OptionalOut[np.float32]):
    """Written after the kernel has run if it describes float data. For integer data it is read, as the scale."""

    data: Operand[Any] | None = None

    def describes(self, data: Operand[Any]) -> Self:
        self.data = data
        return self


class Largest(NamedTuple):
    """A kernel with one result may return that result's largest magnitude, which spares a search for it."""

    magnitude: float


def read_max(claim: Claim, slots: np.ndarray) -> float:
    """The largest slot. Slots that are unwritten or out of range are ignored if any is valid."""
    buffer, offset = claim.buffer, claim.offset
    if claim.stop > buffer.size or not buffer.written.covers(offset, claim.stop):
        stops = range(offset + slots.itemsize, min(claim.stop, buffer.size) + 1, slots.itemsize)
        valid = [slot for slot, stop in enumerate(stops) if buffer.written.covers(stop - slots.itemsize, stop)]
        slots = slots[valid] if valid else slots
    largest = slots.item(slots.argmax())  # Several times as quick as `max` on so few.
    return math.nan if math.isnan(largest) else largest


def dequantise(integers: np.ndarray, maximum: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        step = np.float32(maximum) / np.float32(QUANTISED_LIMITS[integers.dtype.name])
        return np.multiply(integers, step, dtype=np.float32, order="C")
