"""Makes the arguments of an xdnn call from a row, by the names and kinds of the operator's own parameters."""

import functools
import inspect
import itertools
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from xpusim.device_api.declare import MaxIn, MaxOut, Operator, Size
from xpusim.device_api.declare.host import HostArrayParameter
from xpusim.device_api.declare.kinds import MAX_POINTERS, kind_of
from xpusim.device_api.declare.parameters import (
    MaybeParameter,
    Parameter,
    PointerParameter,
    TypedValueParameter,
    ValueParameter,
)
from xpusim.device_api.declare.structs import StructParameter
from xpusim.device_api.enums import act_enum
from xpusim.frontends.layers.row import MAX_DIMENSION, MAX_LENGTH, Row

ADDRESS_STEP = 2**40
"""How far apart the made-up pointers lie. A plan sees only whether one is null, or the same as another."""

_REQUIRED = inspect.Parameter.empty
_SIZE = kind_of(Size)
_WINDOW_DEFAULTS = {"stride": [1], "pad": [0], "dilation": [1], "group": 1}
_PLAIN_VALUES = {
    "beta": 0.0,
    "weight_decay": 0.0,
    "padding_idx": -1,
    "ignore_index": -100,
    "decimals": 0,
    "diagonal": 0,
}
_PLAIN_BY_KIND = {"bool": False, "float": 0.5, "number": 1, "Activation_t": act_enum.LINEAR, "any": None}
# Each operand is dense, unless the row says how far apart its rows or matrices lie.
_PITCHES: dict[str, Callable[[Mapping[str, Any]], int]] = {
    "ldx": lambda given: given["m" if given["x_trans"] else "k"],
    "ldw": lambda given: given["k" if given["w_trans"] else "n"],
    "ldy": lambda given: given["n"],
    "stride_x": lambda given: given["m"] * given["k"],
    "stride_w": lambda given: given["k"] * given["n"],
    "stride_y": lambda given: given["m"] * given["n"],
}
_ONE_FOR_EACH_POINTER = ("xshapes", "sizes", "lens", "lengths", "table_lens", "index_shapes")
"""Vectors whose length is that of the operator's lists of pointers."""


def arguments_of(function: Operator, row: Row, max_pointers: bool) -> tuple[Any, ...]:
    """The call's arguments, without the context."""
    builder = _Builder(function, row, max_pointers)
    return tuple(builder.values(function.parameters, _declared_defaults(function)))


class _Builder:
    def __init__(self, function: Operator, row: Row, max_pointers: bool) -> None:
        self._function = function
        self._row = row
        self._max_pointers = max_pointers
        self._addresses = itertools.count(ADDRESS_STEP, ADDRESS_STEP)
        self._names = {parameter.name for parameter in function.parameters}
        self._given = _short_forms(function.name, self._names, row)

    def values(self, parameters: Sequence[Parameter], defaults: Mapping[str, Any]) -> list[Any]:
        # Pointers come last, as the length of a list of them follows from the sizes.
        values = {}
        for parameter in parameters:
            if not isinstance(parameter, PointerParameter):
                values[parameter.name] = self._given[parameter.name] = self._value(parameter, defaults[parameter.name])
        return [
            self._pointers(each) if isinstance(each, PointerParameter) else values[each.name] for each in parameters
        ]

    def _value(self, parameter: Parameter, default: Any) -> Any:
        name = parameter.name
        if name in self._given:
            return self._given[name]
        if isinstance(parameter, StructParameter):
            return parameter.struct._of(self.values(parameter.struct._members, parameter.struct._defaults))
        if name not in self._row:
            default = self._plain_value(parameter) if default is _REQUIRED else default
            if default is not _REQUIRED:
                return default
        return _read(parameter, self._row)

    def _plain_value(self, parameter: Parameter) -> Any:
        """What a required parameter is in the plainest call, if that goes without saying."""
        name, label = parameter.name, parameter.kind.label if isinstance(parameter, ValueParameter) else "number"
        is_batch = name == "n" and not self._names.isdisjoint(("c", "yc"))
        if is_batch or (name in _WINDOW_DEFAULTS and "ksize" in self._names):
            for column in self._row.cells.keys() - self._names:
                if column.startswith("batch" if is_batch else name):
                    raise ValueError(f"{name} is missing, and the column {reprlib.repr(column)} does not set it")
            return 1 if is_batch else _WINDOW_DEFAULTS[name]
        if name in _PITCHES and self._names >= {"m", "n", "k"}:  # A pool's stride_w is its window's.
            return _PITCHES[name](self._given)
        if isinstance(parameter, ValueParameter | TypedValueParameter):
            return _PLAIN_VALUES.get(name, _PLAIN_BY_KIND.get(label, _REQUIRED))
        return _REQUIRED

    def _pointers(self, parameter: PointerParameter) -> Any:
        name, role, row = parameter.name, parameter.role, self._row
        if parameter.is_list:
            sized = [len(self._given[each]) for each in _ONE_FOR_EACH_POINTER if each in self._given]
            if name in row or not (sized or role.nullable):
                sized = [row.whole(name, 0, MAX_POINTERS)]
            return list(itertools.islice(self._addresses, sized[0] if sized else 0))
        if issubclass(role, MaxIn | MaxOut):
            is_unused = (self._function.name, name) == ("qkv_attention", "max_qk")
            is_given = row.flag(name, name == "maxptr" or (self._max_pointers and not is_unused))
        elif role.nullable:
            is_given = row.flag(name, not role.const and _has_only_optional_outputs(self._function))
        else:
            is_given = True
        return next(self._addresses) if is_given else None


def _short_forms(op: str, names: set[str], row: Row) -> dict[str, Any]:
    """The few arguments that people spell as columns of single numbers."""
    given: dict[str, Any] = {}
    if "ksize" in names and ("kh" in row or "kw" in row):
        given["ksize"] = [row.whole(name) for name in (("kd", "kh", "kw") if "3d" in op else ("kh", "kw"))]
    given |= {f"x{axis}": row.whole(axis) for axis in "dhw" if f"x{axis}" in names and axis in row}
    if "xshape" in names and "xshape" not in row and "m" in row:
        if op == "transpose":
            is_matrix = "batch" not in row and "k" not in row
            axes, swapped = (("m", "n"), [1, 0]) if is_matrix else (("batch", "m", "n", "k"), [0, 2, 1, 3])
            given["xshape"] = [row.whole(name) for name in axes]
            given["permute"] = row.integers("permute") if "permute" in row else swapped
        else:
            given["xshape"] = [row.whole("m"), row.whole("n")]
            given |= {name: last for name, last in (("axis", 1), ("rdims", [1])) if name not in row}
    return given


def _read(parameter: Parameter, row: Row) -> Any:
    name = parameter.name
    if isinstance(parameter, MaybeParameter):
        return _read(parameter.given, row)
    if isinstance(parameter, HostArrayParameter):
        return _host_arrays(parameter, row)
    if not isinstance(parameter, ValueParameter):
        return row.number(name, math.isfinite, "a number")
    kind = parameter.kind
    if kind.enumeration:
        return row.integers(name) if kind.is_data else _member(kind.enumeration, name, row)
    match kind.label:
        case "int":
            most = MAX_LENGTH if name in ("len", "bytes") else MAX_DIMENSION
            return row.whole(name, 1 if kind is _SIZE else -most, most)
        case "bool":
            return row.flag(name)
        case "vector":
            return row.integers(name)
        case "vectors":
            return row.shapes(name)
        case "floats":
            return row.reals(name)
        case "str":
            return row.text(name).lower()
        case "Activation_t":
            return _member(act_enum, name, row)
    return row.number(name, math.isfinite, "a number")


def _member(enumeration: type[IntEnum], name: str, row: Row) -> IntEnum:
    """By its name or its number."""
    by_number = {str(member.value): member for member in enumeration}
    if (cell := row.text(name)) in by_number:
        return by_number[cell]
    return enumeration[row.choice(name, [member.name.lower() for member in enumeration]).upper()]


def _host_arrays(parameter: HostArrayParameter, row: Row) -> Any:
    """Read an array that is on the host. For indices the cell holds their count, since the values do not matter."""
    name = parameter.name
    if parameter.role.is_visible:
        read = row.reals if parameter.pointee == "float32" else row.integers
        return row.shapes(name) if parameter.is_list else read(name)
    counts = row.integers(name) if parameter.is_list else [row.whole(name)]
    arrays = [np.broadcast_to(np.int32(0), max(count, 0)) for count in counts]
    return arrays if parameter.is_list else arrays[0]


@functools.cache
def _declared_defaults(function: Operator) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in function.__signature__.parameters.items()}


@functools.cache
def _has_only_optional_outputs(function: Operator) -> bool:
    """Whether every output may be null, as a gradient's may. A row then gets them all, or it would do nothing."""
    roles = [each.role for each in function.parameters if isinstance(each, PointerParameter)]
    return all(role.const or role.nullable for role in roles)
