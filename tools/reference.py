"""The API reference, from the public modules' docstrings and the operators' declarations."""

import inspect
import itertools
import sys
from collections.abc import Iterator
from enum import IntEnum
from types import ModuleType
from typing import Any

from tools.surface import MODULES, fields, is_called, members
from tools.wording import kind, literal
from xpusim import cluster, xdnn
from xpusim.cluster.python.simd import PATTERNED
from xpusim.device_api.declare import Operator, Struct
from xpusim.device_api.declare.parameters import Parameter
from xpusim.device_api.library import declarations

_INTRODUCTION = """# API reference

Generated from the source by `make generate`. What is listed here is public, and keeps working in later releases.
So do the names on the pages for [ONNX](onnx.md), [PyTorch](pytorch.md) and [C and C++](sdk.md).

Each xdnn operator takes `ctx` first and returns an `Error_t`; `?` marks a pointer that may be null.
`int&` is a variable that the call writes: in Python, a ctypes integer or an array of one integer.
`[T]&` is a vector that the call fills: in Python, a list.
Of several operators with one name, a call goes to the first that fits the number and kinds of its arguments.
The first type listed for a template parameter is its default in Python.
As in C, each member of an enumeration is also a name of its module, such as `runtime.XPU_MEM_L3`.
"""
_UNSUPPORTED = """
### Declared, but not supported

No public source says what these compute, or they serve one model alone or have a newer form. Their callers compile, and
every call returns `NOT_IMPLEMENT` with the reason.
"""
_TYPE_NAMES = ("float16", "bfloat16")


def _prose(thing: Any) -> str:
    paragraphs = (inspect.cleandoc(thing.__doc__ or "")).split("\n\n")
    return " ".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [
        parameter.replace(annotation=parameter.empty, default=_default(parameter.default))
        for parameter in parameters
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare)).replace("'`", "").replace("`'", "")


def _default(value: Any) -> Any:
    if value is inspect.Parameter.empty:
        return value
    if isinstance(value, IntEnum):
        return f"`{value.name}`"
    return f"`{value.__name__.replace('_is_error_code', '...')}`" if callable(value) else value


def _entry(name: str, thing: Any, indent: str = "") -> str:
    call = _signature(thing) if is_called(thing) else ""
    prose = _prose(thing) if thing.__doc__ and not thing.__doc__.startswith(f"{name}(") else ""
    return f"{indent}- `{name}{call}`" + (f": {prose}" if prose else "")


def _module(module: ModuleType) -> Iterator[str]:
    yield f"\n## `{module.__name__}`\n\n{_prose(module)}\n"
    for name in sorted(module.__all__, key=str.lower):
        thing = None if name in _TYPE_NAMES else getattr(module, name)
        if thing is None:
            yield f"- `{name}`: The NumPy type of that name."
        elif isinstance(thing, type) and issubclass(thing, IntEnum):
            values = ", ".join(f"`{member}` {int(value)}" for member, value in thing.__members__.items())
            yield f"- `{name}`: {_prose(thing)} {values}" if thing.__doc__ else f"- `{name}`: {values}"
        elif type(thing) is int:
            yield f"- `{name}` = {thing}"
        elif not isinstance(thing, ModuleType | IntEnum | Operator) and name not in PATTERNED:
            yield _entry(name, thing)
            if isinstance(thing, type):
                yield from _members(thing)


def _members(cls: type) -> Iterator[str]:
    if issubclass(cls, Struct):
        for signature in cls._constructors:
            given = (name if p.default is p.empty else f"[{name}]" for name, p in signature.parameters.items())
            yield f"  - `{cls.__name__}({', '.join(given)})`"
        yield "  - " + ", ".join(f"`{_parameter(each, cls._defaults[each.name])}`" for each in cls._members)
        return
    if names := fields(cls):
        yield "  - " + ", ".join(f"`{name}`" for name in names)
    for name, member in members(cls).items():
        yield _entry(name, member, "  ")


def _vector_instructions() -> Iterator[str]:
    yield "\n### Vector instructions\n\n[Kernels in Python](python-kernels.md#vectors) explains the names.\n"
    by_signature = sorted(PATTERNED.values(), key=_signature)
    for signature, instructions in itertools.groupby(by_signature, key=_signature):
        yield f"- `{signature}`: " + ", ".join(f"`{instruction.__name__}`" for instruction in instructions)


def _parameter(parameter: Parameter, default: Any) -> str:
    return f"{kind(parameter)} {parameter.name}" + (
        "" if default is inspect.Parameter.empty else f" = {literal(default)}"
    )


def _operator(function: Operator) -> str:
    defaults = function.__signature__.parameters
    parameters = ", ".join(_parameter(each, defaults[each.name].default) for each in function.parameters)
    templates = ", ".join(template.__name__ for template in function.templates)
    alike = itertools.groupby(function.templates.items(), key=lambda item: item[1])
    types = "; ".join(f"{', '.join(each.__name__ for each, _ in group)}: {', '.join(names)}" for names, group in alike)
    heading = f"- **{function.name}**`{f'<{templates}>' if templates else ''}({parameters})`"
    return f"{heading}  \n  {_prose(function)}" + (f" *({types})*" if types else "")


def _section(function: Operator) -> str:
    """The module whose name and docstring head the operator's section. All the plugins share one."""
    return xdnn.plugin.__name__ if function.name.startswith("plugin.") else function.declaration.__module__


def reference() -> str:
    lines = [_INTRODUCTION.rstrip()]
    for module in MODULES:
        lines += _module(module)
        if module is cluster:
            lines += _vector_instructions()
    # They were declared in whichever order their modules happened to be imported.
    declared = sorted(declarations().values(), key=lambda function: function.declaration.__module__)
    supported = [function for function in declared if function.is_supported]
    for family, functions in itertools.groupby(sorted(supported, key=_section), key=_section):
        lines.append(
            f"\n### Operators: {family.rpartition('.')[2].replace('_', ' ')}\n\n{_prose(sys.modules[family])}\n"
        )
        lines += map(_operator, functions)
    lines += [_UNSUPPORTED, *(_operator(each) for each in declared if not each.is_supported)]
    return "\n".join(lines) + "\n"
