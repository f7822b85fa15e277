"""A kernel and its helpers after lowering, ready to be compiled or run."""

import ast
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xpusim.cluster.instruction import DeviceFunction, Instruction, compile_error
from xpusim.cluster.values import Pointer


class Site(NamedTuple):
    file: str
    line: int
    action: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class LoweredFunction(NamedTuple):
    name: str
    tree: ast.FunctionDef
    source: DeviceFunction
    scope: dict[str, Any]
    """The globals and the closure of its source."""


@dataclass
class LoweredKernel:
    is_plain: bool
    functions: dict[DeviceFunction, LoweredFunction] = field(default_factory=dict)
    """Each comes after those that it calls, so the kernel is last."""
    used: dict[str, Instruction | Pointer | str] = field(default_factory=dict)
    """What its functions refer to by name: instructions, constant pointers, and the symbols of operators."""
    sites: list[Site] = field(default_factory=list)
    buffer_names: dict[int, str] = field(default_factory=dict)
    shared_count: int = 0
    local_count: int = 0


def is_library(function: DeviceFunction) -> bool:
    return function.function.__module__.startswith("xpusim.cluster.")


def define(function: LoweredFunction, namespace: dict[str, Any]) -> Any:
    """Turn the tree into a Python function that keeps its source's file and lines."""
    namespace["_xpu_builtin_range"] = range
    defined: dict[str, Any] = {}
    try:
        exec(compile(ast.Module([function.tree], []), function.source.file, "exec"), namespace, defined)
    except SyntaxError as error:
        raise compile_error(function.source.file, error.lineno or 0, error.msg) from None
    return defined[function.tree.name]
