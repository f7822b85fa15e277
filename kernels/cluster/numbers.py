"""Scalars. One crosses into a service as a flag and a word: an integer, or the bits of a float32."""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.layout import Element, Record
from xpusim.kernels.cluster.raw import Service, element_bytes, element_of, subroutine
from xpusim.kernels.elementwise.halves import from_bfloat16, from_float16, to_bfloat16, to_float16
from xpusim.kernels.elementwise.scalars import reinterpret


class Function(IntEnum):
    exp = 0
    log = 1
    sqrt = 2
    tanh = 3
    erf = 4
    sin = 5
    cos = 6
    floor = 7
    ceil = 8
    rint = 9
    fabs = 10
    fmin = 11
    fmax = 12
    pow = 13


@inline
def as_float(is_float: int, word: int) -> np.float32:
    return reinterpret(np.int32(word)) if is_float else np.float32(word)


@inline
def word_of(value: Any) -> Any:
    return np.int64(reinterpret(np.float32(value)))


@subroutine
def encode(pointer: int, is_float: int, word: int) -> Any:
    """The number as the pointer's type stores it. An integer wraps; a float is cut towards zero and saturates."""
    element, value = element_of(pointer), as_float(is_float, word)
    if element == Element.float32:
        return word_of(value)
    if element == Element.float16:
        return np.int64(to_float16(value))
    if element == Element.bfloat16:
        return np.int64(to_bfloat16(value))
    if element == Element.bool:
        return np.int64(value != 0)
    if not is_float:
        return word
    is_signed = element < Element.uint8
    most = np.int64((1 << 8 * element_bytes(pointer) - is_signed) - 1)
    least = -most - 1 if is_signed else 0
    return most if value >= most else least if value <= least else np.int64(value) if value == value else 0


@subroutine
def decode(pointer: int, bits: int) -> int:
    element, spare_bits = element_of(pointer), 64 - 8 * element_bytes(pointer)
    if element == Element.float16:
        return word_of(from_float16(bits & 0xFFFF))
    if element == Element.bfloat16:
        return word_of(from_bfloat16(bits & 0xFFFF))
    if element < Element.uint8:
        return bits << spare_bits >> spare_bits
    return bits & (1 << 64 - spare_bits) - 1


@Service
def convert(core: Record, site: int, pointer: int, is_float: int, word: int) -> int:
    return decode(pointer, encode(pointer, is_float, word))


@subroutine
def _unary(function: int, x: float) -> float:
    if function == Function.exp:
        return math.exp(x)
    if function == Function.log:
        return math.log(x)
    if function == Function.sqrt:
        return math.sqrt(x)
    if function == Function.tanh:
        return math.tanh(x)
    if function == Function.erf:
        return math.erf(x)
    if function == Function.sin:
        return math.sin(x)
    if function == Function.cos:
        return math.cos(x)
    if function == Function.floor:
        return np.floor(x)
    if function == Function.ceil:
        return np.ceil(x)
    return np.rint(x) if function == Function.rint else abs(x)


@Service
def unary_function(core: Record, site: int, function: int, is_float: int, word: int) -> int:
    return word_of(_unary(function, np.float64(as_float(is_float, word))))


@Service
def binary_function(core: Record, site: int, function: int, x_is_float: int, x: int, y_is_float: int, y: int) -> int:
    left, right = np.float64(as_float(x_is_float, x)), np.float64(as_float(y_is_float, y))
    if function == Function.pow:
        return word_of(math.pow(left, right))
    return word_of(np.fmin(left, right) if function == Function.fmin else np.fmax(left, right))
