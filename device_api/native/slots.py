"""Rebuilds the arguments that cross from C++ as lists and addresses. `packing.h` is the other side."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xpusim.device.memory.addresses import owner_of
from xpusim.device_api.declare.host import HostArrayParameter, HostOutParameter, VectorParam
from xpusim.device_api.declare.host_list import HostListParameter
from xpusim.device_api.declare.parameters import MaybeParameter, Parameter, TypedValueParameter, ValueParameter
from xpusim.device_api.declare.structs import StructParameter
from xpusim.device_api.dtypes import storage_type
from xpusim.device_api.enums import Activation_t
from xpusim.device_api.native.handlers import read_string
from xpusim.device_api.native.prototypes import CPP_TYPES

Reader = Callable[[Any], Any]

TYPE_NAMES = dict(enumerate(CPP_TYPES))
_LONGEST_HOST_ARRAY = 1 << 32
_BY_LABEL: dict[str, Reader] = {"Activation_t": lambda slots: Activation_t(*slots), "str": read_string}


def reader(parameter: Parameter) -> Reader | None:
    """What turns this parameter's slot into its argument, or None if the slot will do as it is."""
    match parameter:
        case ValueParameter():
            return _BY_LABEL.get(parameter.kind.label)
        case TypedValueParameter(type="uint64"):
            return lambda bits: bits % (1 << 64)
        case MaybeParameter() if given := reader(parameter.given):
            return lambda slot: None if slot is None else given(slot)
        case HostArrayParameter():
            return (lambda entries: list(map(_vector_param, entries))) if parameter.is_list else _vector_param
        case HostOutParameter():
            return lambda slots: _host_values(slots[0], 1, slots[1])
        case HostListParameter():
            return lambda slots: _FilledVector(*slots)
        case StructParameter(struct=struct):
            readers = list(map(reader, struct._members))
            return lambda slots: struct._of([read(slot) if read else slot for read, slot in zip(readers, slots)])
    return None


class _FilledVector(list[Any]):
    """A list that stands for a `std::vector`. Assigning to it resizes the vector through C++, and then fills it."""

    def __init__(self, vector: int, resize: int, code: int) -> None:
        self._vector, self._resize, self._code = vector, ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 3)(resize), code

    def __setitem__(self, whole: Any, values: Any) -> None:
        address = self._resize(self._vector, len(values))
        if values:
            _host_values(address, len(values), self._code)[whole] = values


def _vector_param(slots: Sequence[Any]) -> VectorParam:
    """A host pointer that cannot be read stays an address, for the operator to refuse."""
    cpu, length, xpu, code = slots
    if cpu and length <= 0:
        cpu = []
    elif cpu and length <= _LONGEST_HOST_ARRAY and code in TYPE_NAMES and owner_of(cpu) is None:
        cpu = _host_values(cpu, length, code)
    return VectorParam(cpu, length, xpu)


def _host_values(address: int, count: int, code: int) -> np.ndarray:
    dtype = storage_type(TYPE_NAMES[code])
    return np.frombuffer(memoryview((ctypes.c_uint8 * (count * dtype.itemsize)).from_address(address)), dtype)
