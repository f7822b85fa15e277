"""How the stubs and the reference name each kind of parameter."""

from enum import IntEnum
from typing import Any

from xpusim.device_api.declare.host import HostArrayParameter, HostOutParameter
from xpusim.device_api.declare.host_list import HostListParameter
from xpusim.device_api.declare.parameters import (
    MaybeParameter,
    Parameter,
    PointerParameter,
    TypedValueParameter,
    ValueParameter,
)
from xpusim.device_api.declare.structs import StructParameter

_ANNOTATIONS = {
    "vector": "Sequence[int]",
    "vectors": "Sequence[Sequence[int]]",
    "floats": "Sequence[float]",
    "any": "object",
    "Activation_t": "Activation_t | int",
}
_KINDS = {"vector": "[int]", "vectors": "[[int]]", "floats": "[float]"}


def annotation(parameter: Parameter) -> str:
    match parameter:
        case ValueParameter(kind=kind) if kind.enumeration:
            return f"Sequence[{kind.label}]" if kind.is_data else f"{kind.label} | int"
        case ValueParameter(kind=kind):
            return _ANNOTATIONS.get(kind.label, kind.label)
        case MaybeParameter():
            return f"{annotation(parameter.given)} | None"
        case StructParameter():
            return parameter.struct.__name__
        case PointerParameter() | HostArrayParameter():
            one = "Pointer" if isinstance(parameter, PointerParameter) else "VectorParam | HostPointer"
            return f"Sequence[{one}]" if parameter.is_list else one
        case HostOutParameter():
            return "HostPointer"
        case HostListParameter():
            return "list[float] | list[int]"
    return "float"


def kind(parameter: Parameter) -> str:
    match parameter:
        case ValueParameter(kind=of):
            return f"[{of.label}]" if of.enumeration and of.is_data else _KINDS.get(of.label, of.label)
        case TypedValueParameter():
            return _type(parameter.type)
        case MaybeParameter():
            return kind(parameter.given)
        case StructParameter():
            return parameter.struct.__name__
        case PointerParameter(role=role):
            one = f"{'const ' * role.const}{_type(parameter.pointee)}*{'?' * role.nullable}"
            return f"[{one}]" if parameter.is_list else one
        case HostArrayParameter():
            one = f"VectorParam<{_type(parameter.pointee or 'int')}>"
            return f"[{one}]" if parameter.is_list else one
        case HostListParameter():
            return f"[{_type(parameter.pointee)}]&"
    return "int&"


def literal(default: Any) -> str:
    return default.name if isinstance(default, IntEnum) else repr(default)


def _type(pointee: Any) -> str:
    return getattr(pointee, "__name__", pointee)
