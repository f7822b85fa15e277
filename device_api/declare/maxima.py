"""Max pointers: the few floats that carry a tensor's largest magnitude from one operator to the next."""

import math
from typing import Any, Self

import numpy as np

from xpusim.device.calls import Call
from xpusim.device.pointers import Claim
from xpusim.device_api.declare.operands import Operand, OptionalIn, OptionalOut
from xpusim.device_api.dtypes import QUANTISED_LIMITS


class MaxIn(OptionalIn[np.float32]):
    """The kernel gets a `Max` in its place."""


class MaxOut(OptionalOut[np.float32]):
    """Written after the kernel has run if it describes float data. For integer data it is read, as the scale."""

    data: Operand[Any] | None = None

    def describes(self, data: Operand[Any]) -> Self:
        self.data = data
        return self


class Max:
    """What a product needs to convert one of its factors: the value behind its max pointer, and the TGEMM."""

    __slots__ = ("quantised", "tgemm", "value")

    def __init__(self, value: float | None, tgemm: str) -> None:
        self.value = value
        """None for a null pointer."""
        self.tgemm = tgemm
        self.quantised: Any = None
        """The float data that was quantised with it. That pass sees the true max, so checking it is free."""


def read_max(claim: Claim, slots: np.ndarray) -> float:
    """The largest slot. Slots that are unwritten or out of range are ignored if any is valid."""
    buffer, offset = claim.buffer, claim.offset
    if claim.stop > buffer.size or not buffer.written.covers(offset, claim.stop):
        stops = range(offset + slots.itemsize, min(claim.stop, buffer.size) + 1, slots.itemsize)
        valid = [slot for slot, stop in enumerate(stops) if buffer.written.covers(stop - slots.itemsize, stop)]
        slots = slots[valid] if valid else slots
    return float(slots.max())


def dequantise(integers: np.ndarray, maximum: Max) -> np.ndarray:
    with np.errstate(all="ignore"):
        step = np.float32(maximum.value) / np.float32(QUANTISED_LIMITS[integers.dtype.name])
        return np.multiply(integers, step, dtype=np.float32, order="C")


def check_max(call: Call, name: str, maximum: Max) -> None:
    value = maximum.value
    assert value is not None
    data_max = maximum.quantised.data_max if maximum.quantised else None
    reaches = "" if data_max is None else f", and the data reaches {data_max:g}"
    if value < 0 or not math.isfinite(value):
        call.flag("bad-max", name, f"{name} is {value:g}, which is no magnitude{reaches}")
    elif data_max is not None and value < data_max / 2:
        call.flag("bad-max", name, f"{name} is {value:g}{reaches}, so larger values saturate")
