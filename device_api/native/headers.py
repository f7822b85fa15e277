"""Fills in the SDK's sources from the declarations."""

import inspect
from pathlib import Path
from typing import Any

import jinja2

from xpusim import __version__
from xpusim.device_api import enums
from xpusim.device_api.declare import Operator
from xpusim.device_api.declare.parameters import Parameter, PointerParameter, TypedValueParameter
from xpusim.device_api.library import operators
from xpusim.device_api.native import prototypes
from xpusim.device_api.native.prototypes import CPP_TYPES
from xpusim.device_api.runtime import public as runtime
from xpusim.schema.codes import Error_t

SOURCES = Path(__file__).with_name("sources")

_VALUE_TYPES = {
    "int": "int64_t",
    "vector": "const xpusim::Ints&",
    "vectors": "const xpusim::Shapes&",
    "Activation_t": "const Activation_t&",
}


def render(source: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(SOURCES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(cpp_function=cpp_function, c_string=_c_string, comment=_comment)
    shared = {"version": __version__, "runtime": runtime, "prototypes": prototypes, "enums": enums, "Error_t": Error_t}
    return environment.get_template(source).render(**shared, operators=operators(), **values)


def cpp_function(function: Operator) -> str:
    """The inline definition of one operator."""
    deduced_from: dict[Any, str] = {}
    pointers = [parameter for parameter in function.parameters if isinstance(parameter, PointerParameter)]
    for parameter in pointers:
        if not parameter.role.nullable and not parameter.is_list:
            deduced_from.setdefault(parameter.pointee, parameter.name)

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

    defaults = function.__signature__.parameters
    declared = [
        f"{_cpp_type(p, deduced_from)} {p.name}{_default(defaults[p.name].default)}" for p in function.parameters
    ]
    packed = ", ".join(["ctx", *type_slots, *(parameter.name for parameter in function.parameters)])
    return "\n".join(
        [
            _comment(function.__doc__),
            *([f"template <{', '.join(heads)}>"] if heads else []),
            f"XPUSIM_INLINE int {function.__name__}({', '.join(['Context* ctx', *declared])}) {{",
            f'  return static_cast<int>(xpusim::call("{function.name}", xpusim::pack({packed})));',
            "}",
        ]
    )


def _is_any_pointer(parameter: PointerParameter, deduced_from: dict[Any, str]) -> bool:
    """Whether only pointers that may be null have its type, which `nullptr` would leave nothing to deduce from."""
    return not (isinstance(parameter.pointee, str) or parameter.is_list or parameter.pointee in deduced_from)


def _cpp_type(parameter: Parameter, deduced_from: dict[Any, str]) -> str:
    if isinstance(parameter, TypedValueParameter):
        return f"xpusim::Same<{parameter.type.__name__}>"
    if not isinstance(parameter, PointerParameter):
        return _VALUE_TYPES.get(parameter.kind.label, parameter.kind.label)
    pointee, const = parameter.pointee, "const " * parameter.role.const
    if isinstance(pointee, str):
        return f"{const}{CPP_TYPES[pointee]}*"
    if _is_any_pointer(parameter, deduced_from):
        return f"xpusim::AnyPointer<{const}void>"
    # A type is deduced from one parameter alone, so that the others take nullptr and braces.
    name = pointee.__name__ if deduced_from.get(pointee) == parameter.name else f"xpusim::Same<{pointee.__name__}>"
    return f"const std::vector<{const}{name}*>&" if parameter.is_list else f"{const}{name}*"


def _default(value: Any) -> str:
    if value is inspect.Parameter.empty:
        return ""
    literal = "nullptr" if value is None else f"{value!r}f" if isinstance(value, float) else repr(value).lower()
    return f" = {literal}"


def _comment(doc: str | None) -> str:
    return "\n".join(f"// {line}".rstrip() for line in inspect.cleandoc(doc or "").splitlines())


def _c_string(text: object) -> str:
    """Any path as a string literal."""
    plain = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 /._-"
    encoded = str(text).encode(errors="surrogateescape")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in encoded) + '"'
