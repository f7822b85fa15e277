"""The C++ types that a wrapper's parameters may have, and how a Python value is passed as each."""

import ctypes
import inspect
import re
import typing
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from xpusim.cluster.python.language import GlobalPtr
from xpusim.device_api.arguments import as_address, as_integer
from xpusim.device_api.declare.late import as_real
from xpusim.device_api.dtypes import HALVES, storage_type, type_name
from xpusim.schema.arguments import expect

ANY = "void"

_NUMBERS = {
    "float": "float32", "double": "float64", "float16": "float16", "bfloat16": "bfloat16", "bool": "bool",
    "char": "int8", "signed char": "int8", "short": "int16", "int": "int32", "long": "int64", "long long": "int64",
    "unsigned char": "uint8", "unsigned short": "uint16", "unsigned int": "uint32",
    "unsigned long": "uint64", "unsigned long long": "uint64",
}  # fmt: skip
_VECTOR = re.compile(r"std::(?:\w+::)?vector<([\w ]+), std::(?:\w+::)?allocator<\1> ?> const&")


class Form(Enum):
    NUMBER = auto()
    POINTER = auto()
    VECTOR = auto()


class ValueType(NamedTuple):
    form: Form
    element: str
    """NumPy's name, or ANY."""

    @property
    def is_integral(self) -> bool:
        return self.element.startswith(("int", "uint", "bool"))


def spelled_type(spelling: str) -> ValueType | None:
    """The type that a demangled symbol spells. None if Python cannot pass it, or cannot tell, as for an enum."""
    if spelling.endswith("*"):
        pointee = re.sub(r" (const|volatile)\b", "", spelling[:-1])
        return ValueType(Form.POINTER, _NUMBERS.get(pointee, ANY))
    if (vector := _VECTOR.fullmatch(spelling)) and vector[1] in _NUMBERS.keys() - {"bool"}:
        return ValueType(Form.VECTOR, _NUMBERS[vector[1]])
    return ValueType(Form.NUMBER, _NUMBERS[spelling]) if spelling in _NUMBERS else None


def annotated_type(parameter: inspect.Parameter) -> ValueType | None:
    annotation = parameter.annotation
    if annotation is GlobalPtr:
        return ValueType(Form.POINTER, ANY)
    if typing.get_origin(annotation) is GlobalPtr:
        return ValueType(Form.POINTER, type_name(*typing.get_args(annotation)))
    is_number = isinstance(annotation, type) and issubclass(annotation, int | float | np.generic)
    if is_number and type_name(annotation) in _NUMBERS.values():
        return ValueType(Form.NUMBER, type_name(annotation))
    return None


def passed(name: str, type: ValueType, value: Any) -> Any:
    """What ctypes is given. It keeps alive whatever it points to."""
    if type.form is Form.POINTER:
        return _pointer(name, value)
    if type.form is Form.NUMBER:
        return _number(name, type, value)
    if not np.iterable(value):
        raise TypeError(f"{name} must be a sequence, not {value!r}")
    numbers = [_number(f"{name}[{index}]", type, each) for index, each in enumerate(value)]
    elements = (_c_type(type) * len(numbers))(*numbers)
    start, size = ctypes.addressof(elements), ctypes.sizeof(elements)
    vector = (ctypes.c_void_p * 3)(start, start + size, start + size)  # As libstdc++ and libc++ both lay it out.
    vars(vector)["elements"] = elements
    return vector


def _pointer(name: str, value: Any) -> ctypes.c_void_p:
    if not isinstance(value, np.ndarray):
        return ctypes.c_void_p(as_address(name, value))
    expect(value.flags.c_contiguous, f"{name} is a host array that is not contiguous")
    return value.ctypes.data_as(ctypes.c_void_p)


def _c_type(type: ValueType) -> Any:
    """A half type is a struct that holds its bits, and so travels as an integer."""
    return np.ctypeslib.as_ctypes_type(np.dtype("uint16" if type.element in HALVES else type.element))


def _number(name: str, type: ValueType, value: Any) -> Any:
    if type.is_integral:
        number = as_integer(name, value)
        word = _c_type(type)(number)
        expect(type.element == "bool" or word.value == number, f"{name} is {number}, which is no {type.element}")
        return word
    real = as_real(name, value)
    if type.element in HALVES:
        return _c_type(type)(np.array(real, storage_type(type.element)).view(np.uint16).item())
    return _c_type(type)(float(value) if type.element == "float64" else real)
