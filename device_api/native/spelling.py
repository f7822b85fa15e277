"""Declarations as C++ spells them."""

import inspect
from enum import IntEnum
from typing import Any

from xpusim.device_api.declare import Operator, Struct
from xpusim.device_api.declare.host import HostArrayParameter, HostOutParameter
from xpusim.device_api.declare.host_list import HostListParameter
from xpusim.device_api.declare.parameters import (
    MaybeParameter,
    Parameter,
    Pointee,
    PointerParameter,
    TypedValueParameter,
    ValueParameter,
)
from xpusim.device_api.declare.structs import StructParameter
from xpusim.device_api.enums import act_enum
from xpusim.device_api.native.prototypes import CPP_TYPES

_VALUE_TYPES = {
    "int": "int64_t",
    "vector": "const xpusim::Ints&",
    "vectors": "const xpusim::Shapes&",
    "floats": "const std::vector<float>&",
    "str": "const char*",
    "any": "xpusim::Opaque",
    "Activation_t": "const Activation_t&",
}


def cpp_function(function: Operator) -> str:
    """The inline definition of one operator."""
    deduced_from: dict[Any, str] = {}
    typed = [each for each in function.parameters if isinstance(each, PointerParameter | HostArrayParameter)]
    pointers = [each for each in typed if isinstance(each, PointerParameter)]
    for source in sorted(typed, key=lambda each: each.is_list or each not in pointers):
        if source.is_list or not getattr(source.role, "nullable", False):
            deduced_from.setdefault(source.pointee, source.name)

    heads, type_slots = [], []
    for template, allowed in function.templates.items():
        name = template.__name__
        if allowed[0].isdecimal():
            heads.append(f"int {name} = {allowed[0]}")
            type_slots.append(name)
        else:
            heads.append(f"typename {name} = {CPP_TYPES[allowed[0]]}")
            optional = [p.name for p in pointers if p.pointee is template and _is_any_pointer(p, deduced_from)]
            code = f"xpusim::code<{name}>()"
            type_slots.append(f"xpusim::common_type({code}, {{{', '.join(optional)}}})" if optional else code)

    declared = []
    for parameter in function.parameters:
        spelled = _cpp_type(parameter, deduced_from)
        if function.overload and spelled == "bool":
            spelled = "xpusim::Flag"
        declared.append(_declared(spelled, parameter, function.__signature__.parameters[parameter.name].default))
    packed = ", ".join(["ctx", *type_slots, *(parameter.name for parameter in function.parameters)])
    return "\n".join(
        [
            comment(function.__doc__),
            *([f"template <{', '.join(heads)}>"] if heads else []),
            f"XPUSIM_INLINE int {function.__name__}({', '.join(['Context* ctx', *declared])}) {{",
            f'  return static_cast<int>(xpusim::call("{function.key}", xpusim::pack({packed})));',
            "}",
        ]
    )


def cpp_struct(struct: type[Struct]) -> str:
    members = {member.name: member for member in struct._members}
    lines = [comment(struct.__doc__), f"struct {struct.__name__} {{"]
    for signature in struct._constructors:
        given = [(members[name], parameter.default) for name, parameter in signature.parameters.items()]
        declared = ", ".join(_declared(_cpp_type(member, {}), member, default, "_") for member, default in given)
        assigned = " ".join(f"{each.name} = _{each.name}{'.values' * _is_ints(each)};" for each, _ in given)
        lines += [f"  {struct.__name__}({declared}) {{", f"    {assigned}", "  }"]
    for name, member in members.items():
        spelled = "std::vector<int64_t>" if _is_ints(member) else _cpp_type(member, {})
        held = spelled.removeprefix("const ").removesuffix("&") if spelled.endswith("&") else spelled
        lines.append(f"  {_declared(held, member, struct._defaults[name])};")
    lines.append(f"  void xpusim_put(xpusim::Slots& slots) const {{ xpusim::put_list(slots, {', '.join(members)}); }}")
    return "\n".join([*lines, "};"])


def comment(doc: str | None) -> str:
    return "\n".join(f"// {line}".rstrip() for line in inspect.cleandoc(doc or "").splitlines())


def _is_ints(parameter: Parameter) -> bool:
    return isinstance(parameter, ValueParameter) and parameter.kind.label == "vector"


def _is_any_pointer(parameter: PointerParameter, deduced_from: dict[Any, str]) -> bool:
    """Whether the pointer must be an `AnyPointer`.

    That is so if only nullable pointers have its type, since C++ could deduce nothing from `nullptr`.
    """
    return not (isinstance(parameter.pointee, str) or parameter.pointee in deduced_from)


def _cpp_type(parameter: Parameter, deduced_from: dict[Any, str]) -> str:
    def element(of: Pointee) -> str:
        """A type is deduced from one parameter alone, so that the others take nullptr and braces."""
        if isinstance(of, str):
            return CPP_TYPES[of]
        return of.__name__ if deduced_from.get(of) == parameter.name else f"xpusim::Same<{of.__name__}>"

    match parameter:
        case ValueParameter(kind=kind):
            is_listed = kind.enumeration and kind.is_data
            return f"const std::vector<{kind.label}>&" if is_listed else _VALUE_TYPES.get(kind.label, kind.label)
        case TypedValueParameter():
            return element(parameter.type)
        case MaybeParameter():
            return f"xpusim::Maybe<{_cpp_type(parameter.given, deduced_from)}>"
        case HostOutParameter():
            return "xpusim::Variable"
        case HostListParameter():
            return f"xpusim::Filled<{element(parameter.pointee)}>"
        case StructParameter():
            return f"const {parameter.struct.__name__}&"
        case HostArrayParameter(pointee=pointee):
            one = f"VectorParam<{element(pointee)}>" if pointee else "xpusim::AnyVectorParam"
            return f"const std::vector<{one}>&" if parameter.is_list else f"const {one}&"
    assert isinstance(parameter, PointerParameter)
    const = "const " * parameter.role.const
    if _is_any_pointer(parameter, deduced_from):
        return f"xpusim::AnyPointer<{const}void>"
    pointer = f"{const}{element(parameter.pointee)}*"
    return f"const std::vector<{pointer}>&" if parameter.is_list else pointer


def _declared(spelled: str, parameter: Parameter, default: Any, prefix: str = "") -> str:
    if default is inspect.Parameter.empty:
        return f"{spelled} {prefix}{parameter.name}"
    is_null = default is None and isinstance(parameter, PointerParameter)
    return f"{spelled} {prefix}{parameter.name} = {'nullptr' if is_null else cpp_literal(default, spelled)}"


def cpp_literal(value: Any, of_type: str = "float") -> str:
    if value is None or isinstance(value, tuple | list):
        return f"{{{', '.join(cpp_literal(entry) for entry in value or ())}}}"
    if isinstance(value, IntEnum):
        return f"{'Activation_t' if isinstance(value, act_enum) else type(value).__name__}::{value.name}"
    if isinstance(value, str):
        return f'"{value}"'
    return f"{value!r}f" if isinstance(value, float) and of_type != "double" else repr(value).lower()
