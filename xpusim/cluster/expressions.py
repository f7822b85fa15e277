"""Lowers the expressions of one function, and counts their scalar operations."""

import ast
import builtins
import contextlib
import functools
import inspect
from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np

from xpusim.cluster import language
from xpusim.cluster.instruction import DeviceFunction, Instruction, Kind, compile_error
from xpusim.cluster.lowered import LoweredKernel, Site, is_library
from xpusim.cluster.values import Pointer, apply, element_for, kind_of, wrapped
from xpusim.kernels.cluster.layout import BUFFER_IDS, FIRST_LOCAL, FIRST_SHARED, MAX_SITES, Element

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
_UNKNOWN = object()
_PASS_SIZES = "; a pointer has no length, so pass sizes as arguments"


def variable(identifier: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(identifier, context())


class ExpressionLowering(ast.NodeTransformer, ABC):
    def __init__(self, lowered: LoweredKernel, source: DeviceFunction, callers: tuple[DeviceFunction, ...]) -> None:
        self.lowered, self.source, self.callers = lowered, source, callers
        self.tree = source.parse()
        function = source.function
        cells = zip(function.__code__.co_freevars, function.__closure__ or ())
        self.scope = dict(function.__globals__)
        for name, cell in cells:
            with contextlib.suppress(ValueError):  # It is not assigned yet.
                self.scope[name] = cell.cell_contents
        stored = [node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store]
        self.variables = {*stored, *inspect.signature(function).parameters}
        self.line = self.tree.lineno
        self.scalar_ops = 0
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

    def _site(self, action: str) -> ast.expr:
        if is_library(self.source):
            return variable("_xpu_site")
        if len(self.lowered.sites) == MAX_SITES:
            self._refuse(f"a kernel can have at most {MAX_SITES} calls and accesses")
        self.lowered.sites.append(Site(self.source.file, self.line, action))
        return ast.Constant(len(self.lowered.sites) - 1)

    def _refer_to(self, name: str, thing: Instruction | Pointer | str) -> ast.Name:
        self.lowered.used[name] = thing
        return variable(name)

    def _call(self, instruction: Instruction, *arguments: ast.expr) -> ast.expr:
        self.scalar_ops += instruction.scalar_ops
        function = self._refer_to(f"_xpu_{instruction.__name__}", instruction)
        return ast.Call(function, [variable("_xpu_core"), self._site(instruction.__name__), *arguments], [])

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
            return self.scope.get(node.id, getattr(builtins, node.id, _UNKNOWN))
        if isinstance(node, ast.Attribute) and (owner := self._constant(node.value)) is not _UNKNOWN:
            return getattr(owner, node.attr, _UNKNOWN)
        return _UNKNOWN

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
        if self._constant(node.value) is not _UNKNOWN:
            return self._outside_value(node)
        if node.attr in ("shape", "size", "nbytes") and not self.lowered.is_plain:
            self._refuse(f"a core cannot run `{ast.unparse(node)}`{_PASS_SIZES}")
        return self.visit(node.value) if node.attr == "dtype" else self.generic_visit(node)

    def _outside_value(self, node: ast.expr) -> ast.expr:
        value, name = self._constant(node), ast.unparse(node)
        if value is _UNKNOWN:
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
        left, *others = map(self.visit, sides)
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

    def visit_BoolOp(self, node: ast.BoolOp | ast.IfExp) -> ast.AST:
        return super().generic_visit(node)

    visit_IfExp = visit_BoolOp

    def visit_Call(self, node: ast.Call) -> ast.expr:
        called, name = self._constant(node.func), ast.unparse(node.func)
        if isinstance(called, np.ufunc) or inspect.isbuiltin(called):
            called = language.STANDARD_FUNCTIONS.get(called, called)
        if self._is_barrier(called):
            self._refuse(f"{name}() gives no value, so it must be a statement of its own")
        if isinstance(called, Instruction):
            hidden = [self._declare(called, node)] if called in (language.local, language.shared) else []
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
        if called is _UNKNOWN and isinstance(node.func, ast.Name) and name not in self.variables:
            self._refuse(f"{name} is not defined")
        return self._plain_only(node, f"a compiled kernel cannot call {name}{_advice_on(called)}")

    def _call_builtin(self, name: str, node: ast.Call) -> ast.expr:
        if node.keywords or not node.args or (len(node.args) == 1) != (name == "abs"):
            self._refuse(f"on a core, {name} takes {'one number' if name == 'abs' else 'two or more numbers'}")
        numbers = [self.visit(each) for each in node.args]
        if name == "abs":
            return self._operate(name, numbers[0], ast.Constant(0))
        return functools.reduce(functools.partial(self._operate, name), numbers)

    @staticmethod
    def _is_barrier(called: Any) -> bool:
        return called is language.sync_all or called is language.sync_cluster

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
        lowered = self.lowered
        if declaration is language.local:
            buffer_id, limit = FIRST_LOCAL + lowered.local_count, BUFFER_IDS
            lowered.local_count += 1
        else:
            buffer_id, limit = FIRST_SHARED + lowered.shared_count, FIRST_LOCAL
            lowered.shared_count += 1
        if buffer_id == limit:
            self._refuse(f"a kernel can declare at most {FIRST_SHARED} {declaration.__name__} buffers")
        lowered.buffer_names[buffer_id] = self.assigned_names.get(node, f"the buffer of line {self.line}")
        return ast.Constant(buffer_id)

    def _call_function(self, called: DeviceFunction, node: ast.Call) -> ast.expr:
        if called is self.source or called in self.callers:
            self._refuse(f"{called.__name__} calls itself, which a core cannot do")
        if called not in self.lowered.functions:
            type(self)(self.lowered, called, (*self.callers, self.source)).lower()
        arguments = [variable("_xpu_core"), self._site(called.__name__), *self._arguments(called, node)]
        call = ast.Call(variable(self.lowered.functions[called].name), arguments, [])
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
