"""What the kernel language is made of: instructions, which call a service, and functions written in the language."""

import ast
import functools
import inspect
import linecache
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from xpusim.cluster.machine.description import SiteKind
from xpusim.kernels.cluster.raw import Service
from xpusim.kernels.cluster.vectors import COUNTED_SERVICES
from xpusim.schema.text import printable


class CompileError(TypeError):
    """A kernel uses Python that a core cannot run. The message gives the line."""


def compile_error(file: str, line: int, problem: str) -> CompileError:
    source = linecache.getline(file, line).strip()
    return CompileError("\n".join(map(printable, [f"{file}:{line}: {problem}", f"    {line} | {source}"])))


class Kind(Enum):
    """The kind of a parameter or a result. Each value is how a message names it."""

    INTEGER = "an integer"
    FLOAT = "a float"
    NUMBER = "a number"
    """As a result, it has the element type of the first argument that is a pointer or a type."""
    POINTER = "a pointer"
    """As a result, it points to the element type of the first argument that is a pointer or a type."""
    TYPE = "an element type"
    FLOAT_VECTOR = "a float32x16 vector"
    INT_VECTOR = "an int32x16 vector"
    NOTHING = "None"


VECTORS = (Kind.FLOAT_VECTOR, Kind.INT_VECTOR)


class Parameter(NamedTuple):
    name: str
    kind: Kind
    default: Any = inspect.Parameter.empty


class _OnlyInKernels:
    __name__: str
    site_kind = SiteKind.OTHER

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.__name__} runs on a core: call it from a @kernel or a @device function")

    def __repr__(self) -> str:
        return f"<cluster.{self.__name__}>"


class Instruction(_OnlyInKernels):
    """A call of a service, which takes the core, the site and the `operands`: constants, or the kernel's arguments."""

    def __init__(
        self,
        name: str,
        service: Service,
        *operands: int | Parameter,
        result: Kind = Kind.NOTHING,
        scalar_ops: int = 0,
        site_kind: SiteKind = SiteKind.OTHER,
        may_wait: bool = False,
        doc: str = "",
    ) -> None:
        self.site_kind, self.may_wait = site_kind, may_wait
        self.__name__, self.__doc__ = name, doc
        self.service, self.operands, self.result, self.scalar_ops = service, operands, result, scalar_ops
        self.vector_ops = int(service in COUNTED_SERVICES)
        self.parameters = [operand for operand in operands if isinstance(operand, Parameter)]

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        """A parameter whose name starts with an underscore is filled in by the compiler."""
        public = [each for each in self.parameters if not each.name.startswith("_")]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(each.name, kind, default=each.default) for each in public])

    def register_of(self, parameter: Parameter) -> int:
        """The index of the register in which a vector is passed. A scalar operand takes up a register too."""
        return [each for each in self.parameters if each.kind in (Kind.NUMBER, *VECTORS)].index(parameter)

    def mismatch(self, parameter: Parameter, found: Kind | str) -> str:
        what = found.value if isinstance(found, Kind) else found
        return f"{self.__name__} needs {parameter.kind.value} as its {parameter.name}, and this is {what}"


def fits(wanted: Kind, found: Kind | str) -> bool:
    """Whether a parameter can take the value. Where a type is wanted, a pointer stands for its element type."""
    if wanted is Kind.NUMBER:
        return found in (Kind.INTEGER, Kind.FLOAT)
    return found is (Kind.POINTER if wanted is Kind.TYPE else wanted)


class DeviceFunction(_OnlyInKernels):
    """A function in the kernel language, with its source as it was when it was defined."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"a kernel or a device function must be a plain Python function, not {function!r}")
        if hasattr(function, "__wrapped__"):
            raise TypeError(f"{function.__name__} has another decorator, which a core cannot run")
        functools.update_wrapper(self, function)
        self.function = function
        self.file = function.__code__.co_filename
        try:
            lines, self.first_line = inspect.getsourcelines(function)
        except OSError:
            raise CompileError(f"the source of {function.__name__} cannot be read; define it in a file") from None
        self._source = "".join(lines)
        if function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            raise compile_error(self.file, self.parse().lineno, "a core cannot take *args or **kwargs")

    def parse(self) -> ast.FunctionDef:
        """A fresh tree, with the file's own line and column numbers."""
        if self.__name__ == "<lambda>":
            raise compile_error(self.file, self.first_line, "a lambda cannot run on a core; use def")
        is_nested = self._source[0].isspace()
        module = ast.parse(f"if True:\n{self._source}" if is_nested else self._source)
        ast.increment_lineno(module, self.first_line - 1 - is_nested)
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef):
                return node
        raise compile_error(self.file, self.first_line, "a core cannot run an async function")


def device(function: Callable[..., Any]) -> DeviceFunction:
    """Make a helper that kernels can call, as `__device__` does. It may use all that a kernel may, barriers too."""
    return DeviceFunction(function)
