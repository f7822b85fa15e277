"""Lowers the expressions of one function, and counts their scalar operations."""

import ast
import contextlib
import functools
import inspect
from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np

from xpusim.cluster.machine.description import Line, Site
from xpusim.cluster.python import language
from xpusim.cluster.python.instruction import DeviceFunction, Instruction, Kind, compile_error
from xpusim.cluster.python.lowered import LoweredKernel, is_library
from xpusim.cluster.python.nesting import MAX_HELPER_DEPTH, MAX_SYNTAX_DEPTH, check_syntax_depth
from xpusim.cluster.python.outside import UNKNOWN
from xpusim.cluster.python.values import Pointer, apply, element_for, kind_of, wrapped
from xpusim.kernels.cluster.layout import BUFFER_IDS, FIRST_GROUP, FIRST_LOCAL, FIRST_SHARED, MAX_SITES, Element

_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "==",
    ast.IsNot: "!=",
}
_UNCHANGED = (ast.Pass, ast.Break, ast.Continue, ast.Tuple, ast.expr_context, ast.boolop, ast.unaryop)
_DECLARATIONS = {
    language.local: ("local_count", range(FIRST_LOCAL, BUFFER_IDS)),
    language.shared: ("shared_count", range(FIRST_SHARED, FIRST_GROUP)),
    language.group_shared: ("group_shared_count", range(FIRST_GROUP, FIRST_LOCAL)),
}
_PASS_SIZES = "; a pointer has no length, so pass sizes as arguments"


class TooManySites(Exception):
    """For each to have its callers."""


def variable(identifier: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(identifier, context())


class ExpressionLowering(ast.NodeTransformer, ABC):
    def __init__(self, lowered: LoweredKernel, source: DeviceFunction, callers: tuple[DeviceFunction, ...]) -> None:
        self.lowered, self.source, self.callers = lowered, source, callers
        self.tree = source.parse()
        check_syntax_depth(self.tree, source.file)
        stored = [node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store]
        self.variables = {*stored, *inspect.signature(source.function).parameters}
        self.sites: list[Site] = [] if callers and lowered.tracks_callers else lowered.sites
        self.line = self.tree.lineno
        self.scalar_ops = self.vector_ops = 0
        """Of the statement so far."""
        self.assigned_names: dict[ast.AST, str] = {}
        """The variable that each expression goes into, which names a buffer in messages."""
        self.temporaries = 0

    @abstractmethod
    def lower(self) -> None:
        """Add the function to the lowered."""

    def _refuse(self, problem: str) -> NoReturn:
        raise compile_error(self.source.file, self.line, problem)

    def _plain_only(self, node: ast.AST, problem: str) -> Any:
        if not self.lowered.is_plain:
            self._refuse(problem)
        return ast.NodeTransformer.generic_visit(self, node)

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
        """In the tallies. A function of the library works for the line that called it."""
        if is_library(self.source):
            return variable("_xpu_line")
        lines = self.lowered.lines
        return ast.Constant(lines.setdefault(Line(self.source.file, self.line), len(lines)))

    def _count(self, scalar_ops: int, vector_ops: int) -> ast.expr:
        return self._call(language.COUNT, self._line_number(), ast.Constant(scalar_ops), ast.Constant(vector_ops))

    def _visit_apart(self, node: ast.expr) -> ast.expr:
        """An expression that need not run once with its statement, and so tallies its own vector instructions."""
        outer_ops, self.vector_ops = self.vector_ops, 0
        value = self.visit(node)
        if self.vector_ops:
            pair = ast.Tuple([self._count(0, self.vector_ops), value], ast.Load())
            value = ast.Subscript(pair, ast.Constant(1), ast.Load())
        self.vector_ops = outer_ops
        return value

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

    def _binary(self, operator: ast.operator, left: ast.expr, right: ast.expr) -> ast.expr:
        if isinstance(operator, ast.Pow):
            if all(isinstance(side, ast.Constant) and type(side.value) is int for side in (left, right)):
                base, exponent = ast.literal_eval(left), ast.literal_eval(right)
                if exponent >= 0:
                    return self._literal(pow(base, exponent, 1 << 64))
            return self._call(language.FUNCTIONS["pow"], left, right)
        if type(operator) not in _SYMBOLS:
            self._refuse("a core has no matrix product")
        return self._operate(_SYMBOLS[type(operator)], left, right)

    def _temporary(self) -> str:
        self.temporaries += 1
        return f"_xpu_value_{self.temporaries}"

    def generic_visit(self, node: ast.AST) -> Any:
        if isinstance(node, _UNCHANGED):
            return super().generic_visit(node)
        excerpt = ast.unparse(node).partition("\n")[0]
        return self._plain_only(node, f"a core cannot run `{excerpt[:60]}`")

    def _constant(self, node: ast.expr) -> Any:
        """What a name from outside the function, or an attribute of one, holds now."""
        if isinstance(node, ast.Name) and node.id not in self.variables:
            return self.lowered.outside.name(self.source.function, node.id)
        if isinstance(node, ast.Attribute) and (owner := self._constant(node.value)) is not UNKNOWN:
            return self.lowered.outside.attribute(owner, node.attr)
        return UNKNOWN

    def _literal(self, value: Any) -> Any:
        """None if a core has no such value."""
        kind = kind_of(value)
        if kind is Kind.INTEGER:
            return ast.Constant(value if type(value) is bool else wrapped(int(value)))
        if kind is Kind.FLOAT:
            with np.errstate(over="ignore"):
                return ast.Constant(float(np.float32(value)))
        if value is None:
            return self._type(Element.float32)
        if isinstance(value, np.dtype) or value is int or value is float or _is_numpy_type(value):
            try:
                return self._type(element_for(value))
            except TypeError as error:
                self._refuse(str(error))
        if isinstance(value, tuple) and all(elements := [self._literal(element) for element in value]):
            return ast.Tuple(elements, ast.Load())
        return None

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self._literal(node.value) or self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self.variables else self._outside_value(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if self._constant(node.value) is not UNKNOWN:
            return self._outside_value(node)
        if node.attr in ("shape", "size", "nbytes") and not self.lowered.is_plain:
            self._refuse(f"a core cannot run `{ast.unparse(node)}`{_PASS_SIZES}")
        return self.visit(node.value) if node.attr == "dtype" else self.generic_visit(node)

    def _outside_value(self, node: ast.expr) -> ast.expr:
        value, name = self._constant(node), ast.unparse(node)
        if value is UNKNOWN:
            self._refuse(f"{name} is not defined")
        if (literal := self._literal(value)) or self.lowered.is_plain:
            return literal or node
        self._refuse(f"{name} is of type {type(value).__name__}; from outside, a kernel can use only numbers and types")

    def _address(self, node: ast.Subscript) -> ast.expr:
        if isinstance(node.slice, ast.Slice | ast.Tuple):
            self._refuse("a pointer takes one integer index, as in C; for a part of a buffer, write `buffer + start`")
        return self._operate("[]", self.visit(node.value), self.visit(node.slice))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            self._refuse(f"`{ast.unparse(node)}` can only be read or assigned")
        if isinstance(items := self._constant(node.value), tuple):
            index = getattr(self.visit(node.slice), "value", None)
            if not isinstance(index, int) or not -len(items) <= index < len(items):
                self._refuse(f"{ast.unparse(node.value)} is a tuple, so its index must be a constant within it")
            return self._literal(items[index]) or self._refuse(f"{ast.unparse(node)} is no number or type")
        return self._call(language.LOAD, self._address(node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._binary(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not):
            return ast.UnaryOp(node.op, operand)
        symbol, constant = {ast.USub: ("*", -1), ast.UAdd: ("*", 1), ast.Invert: ("^", -1)}[type(node.op)]
        return self._operate(symbol, operand, ast.Constant(constant))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [node.left, *node.comparators]
        compares_types = any(map(self._is_type, sides))
        left, *others = map(self._visit_apart if len(sides) > 2 else self.visit, sides)
        symbol = _SYMBOLS.get(type(node.ops[0]))
        if symbol is None or len(others) > 1:
            # `in` and chains stay as they are, so that a middle operand is evaluated once.
            self.scalar_ops += len(others)
            return ast.Compare(left, node.ops, others)
        if compares_types and symbol in ("==", "!="):
            same = self._operate("has type", left, others[0])
            return same if symbol == "==" else ast.UnaryOp(ast.Not(), same)
        return self._operate(symbol, left, others[0])

    def _is_type(self, node: ast.expr) -> bool:
        value = self._constant(node)
        return isinstance(value, type | np.dtype) or (isinstance(node, ast.Attribute) and node.attr == "dtype")

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return ast.BoolOp(node.op, [self._visit_apart(value) for value in node.values])

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return ast.IfExp(self.visit(node.test), self._visit_apart(node.body), self._visit_apart(node.orelse))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        called, name = self._constant(node.func), ast.unparse(node.func)
        if isinstance(called, np.ufunc) or inspect.isbuiltin(called):
            called = language.STANDARD_FUNCTIONS.get(called, called)
        if self._may_wait(called):
            self._refuse(f"{name}() gives no value, so it must be a statement of its own")
        if isinstance(called, Instruction):
            hidden = [self._declare(called, node)] if called in _DECLARATIONS else []
            return self._call(called, *hidden, *self._arguments(called, node))
        if isinstance(called, DeviceFunction):
            return self._call_function(called, node)
        if called is abs or called is min or called is max:
            return self._call_builtin(called.__name__, node)
        if called is float and len(node.args) == 1 and isinstance(text := getattr(node.args[0], "value", 0), str):
            with contextlib.suppress(ValueError):  # As in float("-inf").
                return self._literal(float(text))
        if len(node.args) == 1 and (called is int or called is float or _is_numpy_type(called)):
            return self._call(language.CONVERT, self._literal(called), self.visit(node.args[0]))
        if called is UNKNOWN and isinstance(node.func, ast.Name) and name not in self.variables:
            self._refuse(f"{name} is not defined")
        return self._plain_only(node, f"a compiled kernel cannot call {name}{_advice_on(called)}")

    def _call_builtin(self, name: str, node: ast.Call) -> ast.expr:
        if node.keywords or not node.args or (len(node.args) == 1) != (name == "abs"):
            self._refuse(f"on a core, {name} takes {'one number' if name == 'abs' else 'two or more numbers'}")
        if len(node.args) > MAX_SYNTAX_DEPTH:  # Each nests a level deeper.
            self._refuse(f"on a core, {name} takes at most {MAX_SYNTAX_DEPTH} numbers")
        numbers = [self.visit(each) for each in node.args]
        if name == "abs":
            return self._operate(name, numbers[0], ast.Constant(0))
        return functools.reduce(functools.partial(self._operate, name), numbers)

    @staticmethod
    def _may_wait(called: Any) -> bool:
        return isinstance(called, Instruction) and called.may_wait

    def _arguments(self, called: Instruction | DeviceFunction, node: ast.Call) -> list[ast.expr]:
        """By position, with defaults filled in."""
        signature = inspect.signature(called)
        keywords = {keyword.arg or "**": self.visit(keyword.value) for keyword in node.keywords}
        positional = [self.visit(argument) for argument in node.args]
        try:
            given = signature.bind(*positional, **keywords).arguments
        except TypeError as error:
            self._refuse(f"{called.__name__}({', '.join(signature.parameters)}): {error}")
        return [
            given.get(name)
            or self._literal(parameter.default)
            or self._refuse(f"{name}'s default is no number or type")
            for name, parameter in signature.parameters.items()
        ]

    def _declare(self, declaration: Instruction, node: ast.Call) -> ast.expr:
        counter, ids = _DECLARATIONS[declaration]
        count = getattr(self.lowered, counter)
        if count == len(ids):
            self._refuse(f"a kernel can declare at most {len(ids)} {declaration.__name__} buffers")
        setattr(self.lowered, counter, count + 1)
        self.lowered.buffer_names[ids[count]] = self.assigned_names.get(node, f"the buffer of line {self.line}")
        return ast.Constant(ids[count])

    def _lower_helpers(self) -> int:
        """Returns how deep they nest. Doing them first keeps their depth and that of expressions from multiplying."""
        depth = 0
        for node in ast.walk(self.tree):
            if not isinstance(node, ast.Call) or not isinstance(called := self._constant(node.func), DeviceFunction):
                continue
            if called is self.source or called in self.callers:
                raise compile_error(
                    self.source.file, node.lineno, f"{called.__name__} calls itself, which a core cannot do"
                )
            is_counted = not is_library(called)
            if called not in self.lowered.functions and len(self.callers) + is_counted <= MAX_HELPER_DEPTH:
                type(self)(self.lowered, called, (*self.callers, self.source)).lower()
            helper = self.lowered.functions.get(called)
            depth = max(depth, is_counted + (helper.depth if helper else 0))
            if len(self.callers) + depth > MAX_HELPER_DEPTH:
                problem = (
                    f"device functions can nest at most {MAX_HELPER_DEPTH} deep, and {called.__name__} goes deeper"
                )
                raise compile_error(self.source.file, node.lineno, problem)
        return depth

    def _call_function(self, called: DeviceFunction, node: ast.Call) -> ast.expr:
        helper = self.lowered.functions[called]
        if self.lowered.tracks_callers and not is_library(called):
            site, here = self._next_site(), Line(self.source.file, self.line)
            self._add_sites([each._replace(callers=(*each.callers, here)) for each in helper.sites])
        else:
            site = self._site(called)
        line = [self._line_number()] if is_library(called) else []
        call = ast.Call(variable(helper.name), [variable("_xpu_core"), site, *line, *self._arguments(called, node)], [])
        return ast.YieldFrom(call) if self.lowered.is_plain else call


def _is_numpy_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, np.generic)


def _advice_on(called: Any) -> str:
    if called is print or called is breakpoint:
        return "; XPUSIM_PLAIN_KERNELS=1 runs the kernel as plain Python"
    if called is len:
        return _PASS_SIZES
    if called is np.maximum or called is np.minimum:
        return "; use max or min"
    if any(called is maker for maker in (np.zeros, np.ones, np.empty, np.full, np.array, list)):
        return "; declare a buffer with local(count, dtype) or shared(count, dtype)"
    return "; mark it with @device" if inspect.isfunction(called) else ""
