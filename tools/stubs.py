"""Type stubs, through which mypy and editors see the names that the public modules make at import."""

import inspect
from collections.abc import Sequence
from enum import IntEnum
from types import ModuleType

from tools.wording import annotation
from xpusim import bkcl, runtime, xdnn
from xpusim.device_api.declare import Operator, Struct
from xpusim.device_api.declare.overloads import Overloads
from xpusim.device_api.declare.parameters import Parameter

_HEADER = "# Generated from the declarations by `make generate`. Do not edit.\n"
_OPERATOR_IMPORTS = """from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.stub_types import typed_as_operator
"""
_FROM_XDNN = "from xpusim.xdnn import *\n"


def _parameters(parameters: Sequence[Parameter], signature: inspect.Signature) -> str:
    by_name = {parameter.name: parameter for parameter in parameters}
    declared = []
    for name, each in signature.parameters.items():
        default = "..." if isinstance(each.default, IntEnum) else repr(each.default)
        typed = f"{name}: {annotation(by_name[name]) if name in by_name else 'Context | None'}"
        declared.append(typed if each.default is each.empty else f"{typed} = {default}")
    return ", ".join(declared)


def _doc(thing: object) -> str:
    return '    """' + (inspect.getdoc(thing) or "").replace("\n", "\n    ").replace("\n    \n", "\n\n") + '"""\n'


def _methods(name: str, signatures: Sequence[str], result: str) -> str:
    decorator = "    @overload\n" * (len(signatures) > 1)
    return "".join(f"{decorator}    def {name}(self, {each}) -> {result}: ...\n" for each in signatures)


def _operator(name: str, function: Operator) -> str:
    if isinstance(function, Overloads):
        calls = _methods("__call__", [_parameters(f.parameters, f.__signature__) for f in function.functions], "int")
        specialised = _methods("__getitem__", ["types: object"], "Self")
        return f"\nclass _{name}:\n{_doc(function)}{calls}{specialised}\n{name}: _{name}\n"
    parameters = _parameters(function.parameters, function.__signature__)
    return f"\n@typed_as_operator\ndef {name}({parameters}) -> int:\n{_doc(function)}"


def _struct(struct: type[Struct]) -> str:
    members = "".join(f"    {member.name}: {annotation(member)}\n" for member in struct._members)
    constructors = _methods("__init__", [_parameters(struct._members, each) for each in struct._constructors], "None")
    return f"\nclass {struct.__name__}:\n{_doc(struct)}{members}{constructors}"


def _stub(module: ModuleType, imports: str, special: dict[str, str]) -> str:
    lines, members, operators = [], [], []
    for name in sorted(module.__all__):
        value = special.get(name) or getattr(module, name)
        if name in special:
            lines.append(special[name])
        elif isinstance(value, Operator):
            operators.append(_operator(name, value))
        elif isinstance(value, type) and issubclass(value, Struct):
            operators.append(_struct(value))
        elif isinstance(value, IntEnum):
            members.append(f"{name}: {type(value).__name__}")
        elif isinstance(value, int):
            members.append(f"{name}: int")
        elif name != "Context":
            lines.append(f"from {value.__module__} import {name} as {name}")
    return "\n".join([_HEADER + imports, *lines, "", *members, "".join(operators)]).rstrip() + "\n"


def runtime_stub() -> str:
    return _stub(runtime, "", {})


def bkcl_stub() -> str:
    return _stub(bkcl, "", {})


def xdnn_stub() -> str:
    special = {
        "bfloat16": "from ml_dtypes import bfloat16 as bfloat16",
        "plugin": "from xpusim.xdnn import plugin as plugin",
        "xfa": "from xpusim.xdnn import xfa as xfa",
    }
    return _stub(xdnn, _OPERATOR_IMPORTS, special)


def plugin_stub() -> str:
    return _stub(xdnn.plugin, _OPERATOR_IMPORTS, {})


def xfa_stub() -> str:
    return _stub(xdnn.xfa, _OPERATOR_IMPORTS + _FROM_XDNN, {})
