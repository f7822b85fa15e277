"""The device's conversion of float32 data to integers."""

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import helper, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.matrix.scratch import scratch

_SMALLEST_FOUND_MAXIMUM = 1e-30
_SMALLEST_NORMAL = 2.0**-126

# Magnitudes are compared as the integers that their bits spell, which vectorises and keeps NaN on top.
MAGNITUDE_BITS = 0x7FFFFFFF
_INFINITY_BITS = 0x7F800000
_SMALLEST_NORMAL_BITS = 0x00800000


Recall = Callable[[Hashable, int, Callable[[bool], Any]], Any]
"""`recall(name, bytes, make)` gives another layout of some integers: one that was kept, or else `make(is_kept)`."""


class Quantised(NamedTuple):
    """Integers in which `limit` stands for `maximum`."""

    integers: np.ndarray  # int16, or int32 where the limit needs it
    limit: int
    maximum: float
    data_max: float | None  # The largest magnitude in the float data, unless it came as integers.
    recall: Recall | None = None  # Given if the integers will be multiplied again.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.integers.shape


Multiplicand = np.ndarray | Quantised


def max_abs(values: np.ndarray) -> float:
    """The largest magnitude in a float32 array, with NaN counted as infinity and denormals as 0."""
    return largest_of(run_parallel(find_maximum, values.size // 2, values.reshape(-1).view(np.int32)))


def quantise(values: np.ndarray, limit: int, maximum: float | None = None, is_kept: bool = False) -> Quantised:
    """Scale float32 `values` so that `maximum` becomes `limit`. Integer values are taken as they are."""
    is_float = values.dtype == np.float32
    if maximum is None:
        if not is_float:
            raise ValueError("integer data needs its maximum")
        maximum = max(max_abs(values), _SMALLEST_FOUND_MAXIMUM)
    with np.errstate(all="ignore"):
        maximum = _as_the_device_reads(float(np.float32(maximum)))
        scale = np.float32(limit) / np.float32(maximum)
    integer_type = np.int16 if limit < 2**15 else np.int32
    if not is_float:
        return Quantised(values.astype(integer_type, copy=False), limit, maximum, None)
    if math.isinf(scale):
        scale = abs(scale)  # The value's sign alone decides.
    integers = scratch(values.shape, integer_type, is_kept)
    bits = values.reshape(-1).view(np.int32)
    largest = run_parallel(round_to_integers, values.size, bits, scale, limit, integers.reshape(-1))
    return Quantised(integers, limit, maximum, largest_of(largest))


def product_scale(left: Quantised, right: Quantised) -> np.float32:
    """What one unit of a sum of products stands for."""
    with np.errstate(all="ignore"):
        return np.float32(left.maximum) * np.float32(right.maximum) * np.float32(1 / (left.limit * right.limit))


def _as_the_device_reads(value: float) -> float:
    if math.isnan(value):
        return math.copysign(math.inf, value)
    return value if abs(value) >= _SMALLEST_NORMAL else 0.0


def largest_of(magnitude_bits: Sequence[int]) -> float:
    return _as_the_device_reads(struct.unpack("f", struct.pack("i", min(max(magnitude_bits), _INFINITY_BITS)))[0])


@helper
def _share(part: int, parts: int, values: np.ndarray) -> np.ndarray:
    return values[values.size * part // parts : values.size * (part + 1) // parts]


@kernel
def find_maximum(part: int, parts: int, all_bits: np.ndarray) -> np.int32:
    bits = _share(part, parts, all_bits)
    largest = np.int32(0)
    for index in range(bits.size):
        largest = max(largest, np.int32(bits[index] & MAGNITUDE_BITS))
    return largest


@kernel
def round_to_integers(
    part: int, parts: int, all_bits: np.ndarray, scale: np.float32, limit: int, all_integers: np.ndarray
) -> np.int32:
    """Returns the bits of the largest magnitude that it met."""
    bits, integers = _share(part, parts, all_bits), _share(part, parts, all_integers)
    top = np.float32(limit)
    largest = np.int32(0)
    for index in range(bits.size):
        magnitude = np.int32(bits[index] & MAGNITUDE_BITS)
        largest = max(largest, magnitude)
        signed = np.int32((bits[index] ^ magnitude) | min(magnitude, np.int32(_INFINITY_BITS)))
        cleaned = signed if magnitude >= _SMALLEST_NORMAL_BITS else np.int32(0)
        scaled = np.int32(cleaned).view(np.float32) * scale
        scaled = scaled if scaled < top else top  # NaN too
        scaled = scaled if scaled > -top else -top
        rounded = np.int32(np.rint(scaled))
        if integers.itemsize == 4:  # As a float32, so wide a limit was rounded up.
            rounded = max(min(rounded, np.int32(limit)), np.int32(-limit))
        integers[index] = rounded
    return largest
