"""Type stubs, through which mypy and editors see the names that the public modules make at import."""

import inspect
from enum import IntEnum
from types import ModuleType

from xpusim import runtime, xdnn
from xpusim.device_api.declare import Operator
from xpusim.device_api.declare.parameters import Parameter, PointerParameter, TypedValueParameter

_HEADER = "# Generated from the declarations by `make generate`. Do not edit.\n"
_OPERATOR_IMPORTS = """from collections.abc import Sequence

from xpusim.device_api.arguments import Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.operator import typed_as_operator
"""
_ANNOTATIONS = {
    "vector": "Sequence[int]",
    "vectors": "Sequence[Sequence[int]]",
    "Activation_t": "Activation_t | int",
    "Pooling_t": "Pooling_t | int",
}


def _annotation(parameter: Parameter) -> str:
    if isinstance(parameter, PointerParameter):
        return "Sequence[Pointer]" if parameter.is_list else "Pointer"
    if isinstance(parameter, TypedValueParameter):
        return "float"
    return _ANNOTATIONS.get(parameter.kind.label, parameter.kind.label)


def _operator(name: str, function: Operator) -> str:
    defaults = {name: parameter.default for name, parameter in function.__signature__.parameters.items()}
    parameters = [
        f"{each.name}: {_annotation(each)}"
        + ("" if defaults[each.name] is inspect.Parameter.empty else f" = {defaults[each.name]!r}")
        for each in function.parameters
    ]
    doc = (inspect.getdoc(function) or "").replace("\n", "\n    ").replace("\n    \n", "\n\n")
    return f'\n@typed_as_operator\ndef {name}(ctx: Context | None, {", ".join(parameters)}) -> int:\n    """{doc}"""\n'


def _stub(module: ModuleType, imports: str, special: dict[str, str]) -> str:
    lines, members, operators = [], [], []
    for name in sorted(module.__all__):
        value = special.get(name) or getattr(module, name)
        if name in special:
            lines.append(special[name])
        elif isinstance(value, Operator):
            operators.append(_operator(name, value))
        elif isinstance(value, IntEnum):
            members.append(f"{name}: {type(value).__name__}")
        elif isinstance(value, int):
            members.append(f"{name}: int")
        elif name != "Context":
            lines.append(f"from {value.__module__} import {name} as {name}")
    return "\n".join([_HEADER + imports, *lines, "", *members, "".join(operators)]).rstrip() + "\n"


def runtime_stub() -> str:
    return _stub(runtime, "", {})


def xdnn_stub() -> str:
    special = {
        "bfloat16": "from ml_dtypes import bfloat16 as bfloat16",
        "plugin": "from xpusim.xdnn import plugin as plugin",
    }
    return _stub(xdnn, _OPERATOR_IMPORTS, special)


def plugin_stub() -> str:
    return _stub(xdnn.plugin, _OPERATOR_IMPORTS, {})
