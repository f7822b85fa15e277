"""A kernel and its helpers after lowering, ready to be compiled or run."""

import ast
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xpusim.cluster.machine.description import Line, Site
from xpusim.cluster.python import language
from xpusim.cluster.python.instruction import DeviceFunction, Instruction, compile_error
from xpusim.cluster.python.outside import Outside
from xpusim.cluster.python.values import Pointer
from xpusim.kernels.cluster.layout import BUFFER_IDS, FIRST_GROUP, FIRST_LOCAL, FIRST_SHARED

BUFFER_IDS_OF = {
    language.local: range(FIRST_LOCAL, BUFFER_IDS),
    language.shared: range(FIRST_SHARED, FIRST_GROUP),
    language.group_shared: range(FIRST_GROUP, FIRST_LOCAL),
}


class LoweredFunction(NamedTuple):
    name: str
    tree: ast.FunctionDef
    source: DeviceFunction
    sites: list[Site]
    """Its own sites and its helpers'. Each caller adds a copy to its own, and passes the index where that starts."""
    depth: int
    """How deep the helpers below it nest."""


@dataclass
class LoweredKernel:
    is_plain: bool
    tracks_callers: bool
    """Whether a helper has its own sites for each chain of callers. Without that, a kernel needs far fewer sites."""
    outside: Outside = field(default_factory=Outside)
    functions: dict[DeviceFunction, LoweredFunction] = field(default_factory=dict)
    """Each comes after those that it calls, so the kernel is last."""
    used: dict[str, Instruction | Pointer | str] = field(default_factory=dict)
    """What its functions refer to by name: instructions, constant pointers, and the symbols of operators."""
    sites: list[Site] = field(default_factory=list)
    lines: dict[Line, int] = field(default_factory=dict)
    """The number of each line that tallies operations."""
    buffer_names: dict[int, str] = field(default_factory=dict)

    def buffer_count(self, declaration: Instruction) -> int:
        """How many buffers the kernel declares with `local`, `shared` or `group_shared`."""
        return sum(buffer_id in BUFFER_IDS_OF[declaration] for buffer_id in self.buffer_names)


def is_library(function: DeviceFunction) -> bool:
    """Whether it is one of our own helpers, such as `partition`."""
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
