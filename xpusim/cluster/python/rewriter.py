"""What the lowering of one function keeps track of, and the pieces of code that it builds expressions from."""

import ast
import inspect
from typing import Any, NoReturn

import numpy as np

from xpusim.cluster.machine.description import Line, Site
from xpusim.cluster.python import language
from xpusim.cluster.python.instruction import DeviceFunction, Instruction, Kind, compile_error
from xpusim.cluster.python.lowered import LoweredKernel, is_library
from xpusim.cluster.python.nesting import check_syntax_depth
from xpusim.cluster.python.outside import UNKNOWN
from xpusim.cluster.python.values import Pointer, apply, element_for, kind_of, wrapped
from xpusim.kernels.cluster.layout import MAX_SITES, Element


class TooManySites(Exception):
    """Helpers cannot have their own sites for each chain of callers, so the kernel must be lowered again without."""


def variable(identifier: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(identifier, context())


class Rewriter(ast.NodeTransformer):
    """Whatever it builds is also counted, in `scalar_ops` and `vector_ops`, and given a site if it needs one."""

    def __init__(self, lowered: LoweredKernel, source: DeviceFunction, callers: tuple[DeviceFunction, ...]) -> None:
        self.lowered, self.source, self.callers = lowered, source, callers
        self.tree = source.parse()
        check_syntax_depth(self.tree, source.file)
        stored = [node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store]
        self.variables = {*stored, *inspect.signature(source.function).parameters}
        self.sites: list[Site] = [] if callers and lowered.tracks_callers else lowered.sites
        self.line = self.tree.lineno
        self.scalar_ops = self.vector_ops = 0
        """The operations of the current statement so far."""
        self.assigned_names: dict[ast.AST, str] = {}
        """The variable that each expression goes into, which names a buffer in messages."""
        self.temporaries = 0

    def _refuse(self, problem: str) -> NoReturn:
        raise compile_error(self.source.file, self.line, problem)

    def _next_site(self) -> ast.expr:
        number = ast.Constant(len(self.sites))
        return number if self.sites is self.lowered.sites else ast.BinOp(variable("_xpu_site"), ast.Add(), number)

    def _add_sites(self, sites: list[Site]) -> None:
        self.sites += sites
        if len(self.sites) > MAX_SITES:
            if self.lowered.tracks_callers:
                raise TooManySites
            self._refuse(f"a kernel can have at most {MAX_SITES} calls and accesses")

    def _site(self, called: Instruction | DeviceFunction) -> ast.expr:
        if is_library(self.source):
            return variable("_xpu_site")
        if called is language.COUNT:  # It reports nothing.
            return ast.Constant(0)
        number = self._next_site()
        # Any column does that tells the sites of one line apart.
        self._add_sites([Site(self.source.file, self.line, called.__name__, called.site_kind, column=len(self.sites))])
        return number

    def _line_number(self) -> ast.expr:
        """The current line's index in the tallies. Our own helpers, such as `partition`, use their caller's."""
        if is_library(self.source):
            return variable("_xpu_line")
        lines = self.lowered.lines
        return ast.Constant(lines.setdefault(Line(self.source.file, self.line), len(lines)))

    def _count(self, scalar_ops: int, vector_ops: int) -> ast.expr:
        return self._call(language.COUNT, self._line_number(), ast.Constant(scalar_ops), ast.Constant(vector_ops))

    def _refer_to(self, name: str, thing: Instruction | Pointer | str) -> ast.Name:
        self.lowered.used[name] = thing
        return variable(name)

    def _call(self, instruction: Instruction, *arguments: ast.expr) -> ast.expr:
        self.scalar_ops += instruction.scalar_ops
        self.vector_ops += instruction.vector_ops
        function = self._refer_to(f"_xpu_{instruction.__name__}", instruction)
        return ast.Call(function, [variable("_xpu_core"), self._site(instruction), *arguments], [])

    def _type(self, element: Element) -> ast.expr:
        return self._refer_to(f"_xpu_{element.name}", Pointer(element))

    def _operate(self, symbol: str, left: ast.expr, right: ast.expr) -> ast.expr:
        if isinstance(left, ast.Constant) and isinstance(right, ast.Constant):
            try:
                with np.errstate(all="ignore"):
                    return self._literal(apply(symbol, left.value, right.value))
            except TypeError as error:
                self._refuse(str(error))
        self.scalar_ops += symbol not in ("[]", "range")
        return ast.Call(self._refer_to(f"_xpu_operator_{symbol.encode().hex()}", symbol), [left, right], [])

    def _temporary(self) -> str:
        self.temporaries += 1
        return f"_xpu_value_{self.temporaries}"

    def _look_up(self, node: ast.expr) -> Any:
        """What a name from outside the function, or an attribute of one, holds now. Anything else is UNKNOWN."""
        if isinstance(node, ast.Name) and node.id not in self.variables:
            return self.lowered.outside.name(self.source.function, node.id)
        if isinstance(node, ast.Attribute) and (owner := self._look_up(node.value)) is not UNKNOWN:
            return self.lowered.outside.attribute(owner, node.attr)
        return UNKNOWN

    def _literal(self, value: Any) -> Any:
        """The code for a Python value, or None if a core has no such value."""
        kind = kind_of(value)
        if kind is Kind.INTEGER:
            return ast.Constant(value if type(value) is bool else wrapped(int(value)))
        if kind is Kind.FLOAT:
            with np.errstate(over="ignore"):
                return ast.Constant(float(np.float32(value)))
        if value is None:
            return self._type(Element.float32)
        if isinstance(value, np.dtype) or value is int or value is float or is_numpy_type(value):
            try:
                return self._type(element_for(value))
            except TypeError as error:
                self._refuse(str(error))
        if isinstance(value, tuple) and all(elements := [self._literal(element) for element in value]):
            return ast.Tuple(elements, ast.Load())
        return None


def is_numpy_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, np.generic)
