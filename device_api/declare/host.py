"""Arguments in host memory: a `VectorParam`, and a variable that the call writes."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self

import numpy as np

from xpusim.device.calls import Refused, require
from xpusim.device_api.arguments import HostPointer, Pointer, as_address, as_int64, is_pointer, is_sequence
from xpusim.device_api.declare.kinds import CacheKey, no_key
from xpusim.device_api.declare.late import Late
from xpusim.device_api.declare.operands import In, OptionalIn
from xpusim.device_api.declare.parameters import ListableParameter, Parameter, Pointee, Types, note_pointer, type_of
from xpusim.device_api.declare.selection import Indices
from xpusim.device_api.dtypes import T, storage_type, type_name

_MOST_SHOWN = 16


class VectorParam:
    """`len` host values, and their copy on the device if there is one. A bare list or array will do for one with none.

    `len` defaults to the length of `cpu`.
    """

    cpu: HostPointer
    len: int | None
    xpu: Pointer

    def __init__(self, cpu: HostPointer = None, len: int | None = None, xpu: Pointer = None) -> None:
        self.cpu, self.len, self.xpu = cpu, len, xpu

    def __repr__(self) -> str:
        return f"VectorParam({self.cpu!r}, {self.len}, {self.xpu!r})"


class HostIndex(Late, Indices, Generic[T]):
    """A `VectorParam<T>` of which the declaration knows only the size. The kernel gets the host's values."""

    is_visible: ClassVar[bool] = False

    def __init__(self, name: str, type_name: str, device_type: str, argument: Any) -> None:
        super().__init__(name, functools.partial(_values, name, storage_type(type_name)))
        param = _as_param(argument)
        self._size = _length(name, param)
        self.xpu: OptionalIn[T] = OptionalIn(f"{name}.xpu", device_type, as_address(f"{name}.xpu", param.xpu) == 0)
        self.xpu.null |= not self._size
        self.xpu.reads(len=self._size)

    def __bool__(self) -> bool:
        return self._size > 0

    @property
    def size(self) -> int:
        return self._size

    def required(self) -> Self:
        require(self, f"{self.name} is empty")
        return self


class DeviceIndex(HostIndex[T]):
    """One that may have no host values. The declaration then gets its device pointer in its place, already read."""


class HostArray(HostIndex[T]):
    """One whose `values` the declaration sees. With no type argument it is of any integer type, and gives int64."""

    is_visible = True

    def __init__(self, name: str, type_name: str, device_type: str, argument: Any) -> None:
        super().__init__(name, type_name, device_type, argument)
        self.values: np.ndarray = self.convert(argument)


class OptionalHostArray(HostArray[T]):
    """One that may be empty."""


class Lod(HostArray[T]):
    """The offsets at which a batch of sequences start, and then their total length."""

    def __init__(self, name: str, type_name: str, device_type: str, argument: Any) -> None:
        super().__init__(name, type_name, device_type, argument)
        self.lengths = np.diff(as_offsets(name, self.values)) if self else np.empty(0, np.int64)
        self.batch = len(self.lengths)
        self.total = int(self.values[-1]) if self else 0


def as_offsets(name: str, values: Any) -> np.ndarray:
    """The values of a lod, checked, as int64."""
    offsets = np.array(values, np.int64)
    is_good = len(offsets) > 1 and offsets[0] == 0 and (offsets[1:] >= offsets[:-1]).all()
    require(is_good, f"{name} is {_shown(offsets)}; it must start at 0, have an end, and never fall")
    return offsets


class HostOut(Late):
    """An integer variable of the caller's. The kernel gets an array of one element, and the host waits for it."""

    bound = 0
    is_integer = True

    def at_most(self, bound: int) -> Self:
        """What a timing-only run gives it."""
        self.bound = bound
        return self

    def give_bound(self, variable: Any) -> None:
        variable[0] = self.bound


@dataclass(frozen=True)
class HostArrayParameter(ListableParameter):
    role: type[HostIndex[Any]]
    pointee: Pointee | None
    may_be_empty: bool

    @property
    def has_contents(self) -> bool:
        return self.role.is_visible

    def accepts(self, argument: Any) -> bool:
        return is_sequence(argument) or (isinstance(argument, VectorParam) and not self.is_list)

    def convert(self, argument: Any, types: Types) -> Any:
        if length := self._length_on_device_alone(argument):
            assert self.pointee
            return In(f"{self.name}.xpu", type_of(self.pointee, types), null=False).reads(len=length)
        arrays = []
        for name, entry in self.named(argument):
            fixed = self.pointee and type_of(self.pointee, types)
            array = self.role(name, fixed or "int64", fixed or _own_type(_as_param(entry)), entry)
            arrays.append(array if self.may_be_empty else array.required())
        return arrays if self.is_list else arrays[0]

    def key(self, argument: Any, addresses: list[int]) -> Any:
        if length := self._length_on_device_alone(argument):
            return length, note_pointer(f"{self.name}.xpu", argument.xpu, addresses)
        keys = []
        for name, entry in self.named(argument):
            param = _as_param(entry)
            length = _length(name, param)
            copy = length and note_pointer(f"{name}.xpu", param.xpu, addresses)
            keys.append((length, copy, self.pointee or _own_type(param)))
        return tuple(keys)

    def contents(self, argument: Any) -> Any:
        return [(each.dtype, each.tobytes()) for each in self._as_given(argument)]

    def show(self, argument: Any, types: Types) -> str:
        if self._length_on_device_alone(argument):
            return "(on the device)"
        shown = list(map(_shown, self._as_given(argument)))
        return f"[{', '.join(shown)}]" if self.is_list else shown[0]

    def pointers(self, argument: Any) -> Iterator[tuple[Pointee, Any]]:
        return ((self.pointee, _as_param(entry).xpu) for entry in self.entries(argument) if self.pointee)

    def parts(self, converted: Any) -> list[Any]:
        if isinstance(converted, In):
            return [converted]
        return [part for array in super().parts(converted) for part in (array, array.xpu)]

    def _length_on_device_alone(self, argument: Any) -> int:
        if self.role is not DeviceIndex or not isinstance(argument, VectorParam) or argument.cpu is not None:
            return 0
        has_copy = as_address(f"{self.name}.xpu", argument.xpu) != 0
        return max(as_int64(f"{self.name}.len", argument.len), 0) if has_copy else 0

    def _as_given(self, argument: Any) -> list[np.ndarray]:
        return [_host_array(name, _as_param(entry)) for name, entry in self.named(argument)]


@dataclass(frozen=True)
class HostOutParameter(Parameter):
    @property
    def cache_key(self) -> CacheKey:
        return no_key

    def accepts(self, argument: Any) -> bool:
        return isinstance(argument, np.ndarray | ctypes._SimpleCData)

    def convert(self, argument: Any, types: Types) -> HostOut:
        return HostOut(self.name, self._variable)

    def show(self, argument: Any, types: Types) -> str:
        return "(written)"

    def _variable(self, argument: Any) -> np.ndarray:
        variable = np.asarray(argument) if self.accepts(argument) else None
        if variable is None or variable.size != 1 or variable.dtype.kind not in "iu" or not variable.flags.writeable:
            raise TypeError(f"{self.name} is written, so it must be a ctypes integer or an array of one integer")
        return variable.reshape(1)


def _as_param(argument: Any) -> VectorParam:
    return argument if isinstance(argument, VectorParam) else VectorParam(argument)


def _own_type(param: VectorParam) -> str:
    typed = param.xpu if hasattr(param.xpu, "dtype") else param.cpu
    return type_name(getattr(typed, "dtype", np.int32))


def _length(name: str, param: VectorParam) -> int:
    cpu = param.cpu
    if not (is_sequence(cpu) or is_pointer(cpu)):
        raise TypeError(f"{name} must be a VectorParam or a sequence, not {cpu!r}")
    require(cpu is None or is_sequence(cpu), f"{name}.cpu must be host values, but is a device pointer or an address")
    available = 0 if cpu is None else cpu.size if isinstance(cpu, np.ndarray) else len(cpu)
    length = available if param.len is None else as_int64(f"{name}.len", param.len)
    if not 0 <= length <= available:
        raise Refused(f"{name}.len is {length}, and {name}.cpu {'is null' if cpu is None else f'has {available}'}")
    return length


def _host_array(name: str, param: VectorParam) -> np.ndarray:
    length = _length(name, param)
    if not length:
        return np.empty(0, np.int64)
    with contextlib.suppress(ValueError):  # NumPy raises it for rows of differing lengths.
        values = np.asarray(param.cpu)
        if values.ndim == 1 or isinstance(param.cpu, np.ndarray):  # Of anything else, `length` has counted rows.
            return values.ravel()[:length]
    raise TypeError(f"{name} must be a flat sequence or a NumPy array, but holds sequences")


def _values(name: str, dtype: np.dtype, argument: Any) -> np.ndarray:
    """A copy, since the caller's array may not outlive the call."""
    values = _host_array(name, _as_param(argument))
    if values.dtype != dtype and dtype.kind in "iu" and values.size:
        if values.dtype.kind not in "iub":
            values = np.array([as_int64(f"{name}[{index}]", value) for index, value in enumerate(values.tolist())])
        limits = np.iinfo(dtype)
        fits = limits.min <= int(values.min()) and int(values.max()) <= limits.max
        require(fits, f"{name} holds a value that is no {dtype}")
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def _shown(values: np.ndarray) -> str:
    return f"[{', '.join(map(str, values[:_MOST_SHOWN].tolist()))}{', ...' * (len(values) > _MOST_SHOWN)}]"
