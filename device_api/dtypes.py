"""The device's data types, which go by their NumPy names, and the template parameters that stand for them."""

from typing import Any, TypeVar

import numpy as np

float16 = np.float16


class tfloat32:
    """The TGEMM that rounds each float32 to 10 mantissa bits."""


class int_with_ll_t:
    """The 31-bit integer TGEMM that keeps the low partial products."""


class Void:
    """What a `void*` points to: bytes of any type."""


T = TypeVar("T")
TX = TypeVar("TX")
TW = TypeVar("TW")
TY = TypeVar("TY")
TID = TypeVar("TID")
TGEMM = TypeVar("TGEMM")
TACC = TypeVar("TACC")
TG = TypeVar("TG")
MT = TypeVar("MT")

MAX_PTR_TYPE = TypeVar("MAX_PTR_TYPE")

# The first of each is the default.
HALVES = ("float16", "bfloat16")
FLOATS = ("float32", *HALVES)
INDICES = ("int32", "int64")
NUMBERS = (*FLOATS, *INDICES)
ALL_TYPES = (*NUMBERS, "int16", "int8", "uint8", "bool")
WITH_DOUBLE = (*ALL_TYPES, "float64")
TGEMMS = ("int16", "int8", "int32", "int_with_ll_t", "float32", "tfloat32", *HALVES)

QUANTISED_LIMITS = {"int8": 127, "int16": 32767}
"""The integer that stands for a quantised tensor's max."""
TGEMM_LIMITS = QUANTISED_LIMITS | dict.fromkeys(("int32", "int_with_ll_t"), 2**30 - 1)

# Python's own types mean what the same words mean in C++.
_SPECIAL_NAMES = {float: "float32", int: "int32", tfloat32: "tfloat32", int_with_ll_t: "int_with_ll_t", Void: "void"}


def type_name(data_type: Any) -> str:
    if isinstance(data_type, type) and data_type in _SPECIAL_NAMES:
        return _SPECIAL_NAMES[data_type]
    if isinstance(data_type, str) and data_type in TGEMMS:
        return data_type
    if type(data_type) is int:
        return str(data_type)  # A template argument that is a value.
    if data_type is None:
        raise TypeError("None is not a data type")
    return np.dtype(data_type).name


def storage_type(name: str) -> np.dtype:
    if name == "bfloat16":
        import ml_dtypes  # Few programs need it, and some of its releases are slow to import.

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(np.uint8 if name == "void" else name)
