"""Lowers each kind of expression that a kernel may hold, and refuses the others."""

import ast
import contextlib
import functools
import inspect
from typing import Any

import numpy as np

from xpusim.cluster.machine.description import Line
from xpusim.cluster.python import language
from xpusim.cluster.python.instruction import DeviceFunction, Instruction
from xpusim.cluster.python.lowered import BUFFER_IDS_OF, is_library
from xpusim.cluster.python.nesting import MAX_SYNTAX_DEPTH
from xpusim.cluster.python.outside import UNKNOWN
from xpusim.cluster.python.rewriter import Rewriter, is_numpy_type, variable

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
_PASS_SIZES = "; a pointer has no length, so pass sizes as arguments"


class ExpressionLowering(Rewriter):
    def _plain_only(self, node: ast.AST, problem: str) -> Any:
        """Keep what only a plain run can do, such as `print`. A compiled kernel is refused for the `problem`."""
        if not self.lowered.is_plain:
            self._refuse(problem)
        return ast.NodeTransformer.generic_visit(self, node)

    def _visit_apart(self, node: ast.expr) -> ast.expr:
        """Lower an expression that may be skipped or repeated, so it has to count its own vector instructions."""
        outer_ops, self.vector_ops = self.vector_ops, 0
        value = self.visit(node)
        if self.vector_ops:
            pair = ast.Tuple([self._count(0, self.vector_ops), value], ast.Load())
            value = ast.Subscript(pair, ast.Constant(1), ast.Load())
        self.vector_ops = outer_ops
        return value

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

    def generic_visit(self, node: ast.AST) -> Any:
        if isinstance(node, _UNCHANGED):
            return super().generic_visit(node)
        excerpt = ast.unparse(node).partition("\n")[0]
        return self._plain_only(node, f"a core cannot run `{excerpt[:60]}`")

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self._literal(node.value) or self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self.variables else self._outside_value(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if self._look_up(node.value) is not UNKNOWN:
            return self._outside_value(node)
        if node.attr in ("shape", "size", "nbytes") and not self.lowered.is_plain:
            self._refuse(f"a core cannot run `{ast.unparse(node)}`{_PASS_SIZES}")
        return self.visit(node.value) if node.attr == "dtype" else self.generic_visit(node)

    def _outside_value(self, node: ast.expr) -> ast.expr:
        value, name = self._look_up(node), ast.unparse(node)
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
        if isinstance(items := self._look_up(node.value), tuple):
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
        value = self._look_up(node)
        return isinstance(value, type | np.dtype) or (isinstance(node, ast.Attribute) and node.attr == "dtype")

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return ast.BoolOp(node.op, [self._visit_apart(value) for value in node.values])

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return ast.IfExp(self.visit(node.test), self._visit_apart(node.body), self._visit_apart(node.orelse))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        called, name = self._look_up(node.func), ast.unparse(node.func)
        if isinstance(called, np.ufunc) or inspect.isbuiltin(called):
            called = language.STANDARD_FUNCTIONS.get(called, called)
        if self._may_wait(called):
            self._refuse(f"{name}() gives no value, so it must be a statement of its own")
        if isinstance(called, Instruction):
            hidden = [self._declare(called, node)] if called in BUFFER_IDS_OF else []
            return self._call(called, *hidden, *self._arguments(called, node))
        if isinstance(called, DeviceFunction):
            return self._call_function(called, node)
        if called is abs or called is min or called is max:
            return self._call_builtin(called.__name__, node)
        if called is float and len(node.args) == 1 and isinstance(text := getattr(node.args[0], "value", 0), str):
            with contextlib.suppress(ValueError):  # As in float("-inf").
                return self._literal(float(text))
        if len(node.args) == 1 and (called is int or called is float or is_numpy_type(called)):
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
        """The call's arguments, lowered and in the order of the parameters, with defaults filled in."""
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
        """The id of the buffer that the call declares."""
        ids = BUFFER_IDS_OF[declaration]
        count = self.lowered.buffer_count(declaration)
        if count == len(ids):
            self._refuse(f"a kernel can declare at most {len(ids)} {declaration.__name__} buffers")
        self.lowered.buffer_names[ids[count]] = self.assigned_names.get(node, f"the buffer of line {self.line}")
        return ast.Constant(ids[count])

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
