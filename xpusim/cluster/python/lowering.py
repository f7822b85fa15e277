"""Rewrites a kernel's source so that every access, operator and instruction goes through the machine.

The result is the same for compiled and plain runs, except that a plain function is a generator, which yields where a
compiled one switches stacks. Every function gets two more arguments, `_xpu_core` and its first site, `_xpu_site`.
Our own helpers, such as `partition`, also get `_xpu_line`: the caller's line, on which they tally their work.
Every name that is added starts with `_xpu_`, which no variable of a user may.
"""

import ast
import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from xpusim.cluster.python import language
from xpusim.cluster.python.expressions import ExpressionLowering
from xpusim.cluster.python.instruction import DeviceFunction, Kind, compile_error
from xpusim.cluster.python.lowered import LoweredFunction, LoweredKernel, is_library
from xpusim.cluster.python.nesting import MAX_HELPER_DEPTH
from xpusim.cluster.python.rewriter import TooManySites, variable
from xpusim.kernels.cluster.layout import Element

ArgumentType = Element | Kind
"""What a pointer points to, or INTEGER or FLOAT."""


def lower(kernel: DeviceFunction, types: Sequence[ArgumentType], is_plain: bool) -> LoweredKernel:
    try:
        lowered = LoweredKernel(is_plain, tracks_callers=True)
        _Lowering(lowered, kernel, callers=()).lower(types)
    except TooManySites:
        lowered = LoweredKernel(is_plain, tracks_callers=False)
        _Lowering(lowered, kernel, callers=()).lower(types)
    return lowered


def _assign(identifier: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([variable(identifier, ast.Store)], value)


class _Lowering(ExpressionLowering):
    def __init__(self, lowered: LoweredKernel, source: DeviceFunction, callers: tuple[DeviceFunction, ...]) -> None:
        super().__init__(lowered, source, callers)
        self.frees_buffers = bool(callers) and any(
            self._look_up(node.func) is language.local for node in ast.walk(self.tree) if isinstance(node, ast.Call)
        )

    def lower(self, types: Sequence[ArgumentType] | None = None) -> None:
        """`types` are given for a kernel, which takes only the core and fetches its own arguments."""
        tree = self.tree
        if taken := [name for name in self.variables if name.startswith("_xpu_")]:
            self._refuse(f"rename {min(taken)}; names that start with _xpu_ are reserved")
        depth = self._lower_helpers()
        parameters = list(inspect.signature(self.source.function).parameters)
        prologue: list[ast.stmt] = [ast.Expr(ast.YieldFrom(ast.Tuple([], ast.Load())))] * self.lowered.is_plain
        if types is None:
            parameters = ["_xpu_core", "_xpu_site", *["_xpu_line"] * is_library(self.source), *parameters]
        else:
            prologue += map(self._fetch_argument, range(len(types)), parameters, types)
            parameters = ["_xpu_core"]
        if self.frees_buffers:
            prologue.append(_assign("_xpu_scope", self._call(language.ENTER_SCOPE)))
        body = self._block(tree.body[ast.get_docstring(tree) is not None :])
        epilogue = self._leave_scope() if not isinstance(tree.body[-1], ast.Return) else []
        tree.body = [*prologue, *body, *epilogue] or [ast.Pass()]
        tree.args = ast.arguments([], [ast.arg(parameter) for parameter in parameters], None, [], [], None, [])
        tree.decorator_list, tree.returns = [], None
        name = f"_xpu_{tree.name}_{len(self.lowered.functions)}"
        self.lowered.functions[self.source] = LoweredFunction(
            name, ast.fix_missing_locations(tree), self.source, self.sites, depth
        )

    def _lower_helpers(self) -> int:
        """Lower the helpers that it calls, and return how deep they nest.

        They are done first, and not where they are called, so that Python's recursion stays shallow.
        """
        depth = 0
        for node in ast.walk(self.tree):
            if not isinstance(node, ast.Call) or not isinstance(called := self._look_up(node.func), DeviceFunction):
                continue
            if called is self.source or called in self.callers:
                raise compile_error(
                    self.source.file, node.lineno, f"{called.__name__} calls itself, which a core cannot do"
                )
            is_counted = not is_library(called)
            if called not in self.lowered.functions and len(self.callers) + is_counted <= MAX_HELPER_DEPTH:
                _Lowering(self.lowered, called, (*self.callers, self.source)).lower()
            helper = self.lowered.functions.get(called)
            depth = max(depth, is_counted + (helper.depth if helper else 0))
            if len(self.callers) + depth > MAX_HELPER_DEPTH:
                problem = (
                    f"device functions can nest at most {MAX_HELPER_DEPTH} deep, and {called.__name__} goes deeper"
                )
                raise compile_error(self.source.file, node.lineno, problem)
        return depth

    def _fetch_argument(self, index: int, name: str, type: ArgumentType) -> ast.stmt:
        if isinstance(type, Element):
            like = Element.float32 if type < Element.int8 else Element.int32
            return _assign(name, self._call(language.POINTER_ARGUMENT, ast.Constant(index), self._type(like)))
        fetch = language.FLOAT_ARGUMENT if type is Kind.FLOAT else language.INTEGER_ARGUMENT
        return _assign(name, self._call(fetch, ast.Constant(index)))

    def _pausing(self, call: ast.expr) -> ast.stmt:
        return ast.If(call, [ast.Expr(ast.Yield())], []) if self.lowered.is_plain else ast.Expr(call)

    def _leave_scope(self) -> list[ast.stmt]:
        return [ast.Expr(self._call(language.LEAVE_SCOPE, variable("_xpu_scope")))] if self.frees_buffers else []

    def _block(self, statements: Iterable[ast.stmt]) -> list[ast.stmt]:
        """Each statement first counts its own operations."""
        rewritten, outer_ops = [], (self.scalar_ops, self.vector_ops)
        for statement in statements:
            self.line, self.scalar_ops, self.vector_ops = statement.lineno, 0, 0
            result = self.visit(statement)
            parts = result if isinstance(result, list) else [result]
            if self.scalar_ops or self.vector_ops:
                self.line = statement.lineno  # A nested block has moved it.
                parts.insert(0, ast.Expr(self._count(self.scalar_ops, self.vector_ops)))
            rewritten += [ast.copy_location(part, statement) for part in parts]
        self.scalar_ops, self.vector_ops = outer_ops
        return rewritten

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if isinstance(node.value, ast.Constant):
            return ast.Pass()
        if isinstance(node.value, ast.Call) and self._may_wait(called := self._look_up(node.value.func)):
            return self._pausing(self._call(called, *self._arguments(called, node.value)))
        return ast.Expr(self.visit(node.value))

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        self._note_names(node.targets[0], node.value)
        value, stores = self.visit(node.value), list[ast.stmt]()
        if len(node.targets) == 1 and isinstance(node.targets[0], ast.Name):
            return [ast.Assign(node.targets, value)]
        return [ast.Assign([self._target(target, stores) for target in node.targets], value), *stores]

    def _note_names(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self.assigned_names |= dict.fromkeys(ast.walk(value), target.id)
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for element, element_value in zip(target.elts, value.elts):
                self._note_names(element, element_value)

    def _target(self, target: ast.expr, stores: list[ast.stmt]) -> ast.expr:
        """Targets take their values from left to right, as `tile[i], i = ...` needs."""
        if isinstance(target, ast.Tuple):
            return ast.Tuple([self._target(element, stores) for element in target.elts], ast.Store())
        value = self._temporary()
        if isinstance(target, ast.Name):
            stores.append(_assign(target.id, variable(value)))
        elif isinstance(target, ast.Subscript):
            stores.append(ast.Expr(self._call(language.STORE, variable(value), self._address(target))))
        else:
            self._refuse(f"a core cannot assign to `{ast.unparse(target)}`")
        return variable(value, ast.Store)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return self.visit_Assign(ast.Assign([node.target], node.value)) if node.value else [ast.Pass()]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if isinstance(node.target, ast.Name):
            return _assign(node.target.id, self._binary(node.op, variable(node.target.id), self.visit(node.value)))
        if not isinstance(node.target, ast.Subscript):
            return self.generic_visit(node)
        address = self._temporary()
        value = self._binary(node.op, self._call(language.LOAD, variable(address)), self.visit(node.value))
        store = self._call(language.STORE, value, variable(address))
        return [_assign(address, self._address(node.target)), ast.Expr(store)]

    def visit_If(self, node: ast.If) -> ast.stmt:
        return ast.If(self.visit(node.test), self._block(node.body), self._block(node.orelse))

    def visit_While(self, node: ast.While) -> ast.stmt:
        test = self._visit_apart(node.test)
        return ast.While(test, self._loop_body(node.body, self.scalar_ops + 1), self._block(node.orelse))

    def visit_For(self, node: ast.For) -> ast.stmt:
        if isinstance(node.iter, ast.Call) and self._look_up(node.iter.func) is range and not node.iter.keywords:
            # Numba would cut a float bound short, where Python refuses it.
            bounds = [self._operate("range", self.visit(bound), ast.Constant(0)) for bound in node.iter.args]
            if len(bounds) == 3 and not (isinstance(bounds[2], ast.Constant) and bounds[2].value):
                bounds[2] = self._call(language.LOOP_STEP, bounds[2])
            values: ast.expr = ast.Call(variable("_xpu_builtin_range"), bounds, [])
        elif self.lowered.is_plain:
            values = self.visit(node.iter)
        else:
            self._refuse("a core can loop only over range(...)")
        # Each pass advances the counter and branches.
        return ast.For(self.visit(node.target), values, self._loop_body(node.body, 2), self._block(node.orelse))

    def _loop_body(self, body: list[ast.stmt], scalar_ops: int) -> list[ast.stmt]:
        return [self._pausing(self._call(language.LOOP_PASS, ast.Constant(scalar_ops))), *self._block(body)]

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        if node.value is None or (isinstance(node.value, ast.Constant) and node.value.value is None):
            return [*self._leave_scope(), ast.Return()]
        if not self.callers:
            self._refuse("a kernel returns nothing; write its result to global memory")
        return [
            _assign("_xpu_result", self.visit(node.value)),
            *self._leave_scope(),
            ast.Return(variable("_xpu_result")),
        ]
