"""Rewrites a kernel's source so that every access, operator and instruction goes through the machine.

The result is the same for compiled and plain runs, except that a plain function is a generator, which yields where a
compiled one switches stacks. Every function gets two more arguments, `_core` and its caller's `_site`.
"""

import ast
import builtins
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from xpusim.cluster import language
from xpusim.cluster.instruction import DeviceFunction, Instruction, Kind, compile_error
from xpusim.cluster.values import Pointer, apply, element_for, kind_of, wrapped
from xpusim.kernels.cluster.layout import BUFFER_IDS, FIRST_LOCAL, FIRST_SHARED, MAX_SITES, Element

ArgumentType = Element | Kind
"""What a pointer points to, or INTEGER or FLOAT."""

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
}
_UNCHANGED = (ast.Pass, ast.Break, ast.Continue, ast.Tuple, ast.expr_context, ast.boolop, ast.unaryop, ast.cmpop)
_PLAIN_SWITCH = "XPUSIM_PLAIN_KERNELS=1 runs the kernel as plain Python"
_UNKNOWN = object()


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
class Program:
    is_plain: bool
    functions: dict[DeviceFunction, LoweredFunction] = field(default_factory=dict)
    """Each comes after those that it calls, so the kernel is last."""
    used: dict[str, Instruction | Pointer | str] = field(default_factory=dict)
    """What its functions refer to by name: instructions, constant pointers, and the symbols of operators."""
    sites: list[Site] = field(default_factory=list)
    buffer_names: dict[int, str] = field(default_factory=dict)
    shared_count: int = 0
    local_count: int = 0


def lower(kernel: DeviceFunction, types: Sequence[ArgumentType], is_plain: bool) -> Program:
    program = Program(is_plain)
    _Lowering(program, kernel, callers=()).lower(types)
    return program


def is_library(function: DeviceFunction) -> bool:
    return function.function.__module__.startswith("xpusim.cluster.")


def _name(identifier: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(identifier, context())


def _assign(identifier: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([_name(identifier, ast.Store)], value)


class _Lowering(ast.NodeTransformer):
    def __init__(self, program: Program, source: DeviceFunction, callers: tuple[DeviceFunction, ...]) -> None:
        self.program, self.source, self.callers = program, source, callers
        self.tree = source.parse()
        function = source.function
        cells = zip(function.__code__.co_freevars, function.__closure__ or ())
        self.scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
        stored = [node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store]
        self.variables = {*stored, *inspect.signature(function).parameters}
        self.frees_buffers = bool(callers) and any(
            self._constant(node.func) is language.local for node in ast.walk(self.tree) if isinstance(node, ast.Call)
        )
        self.line = self.tree.lineno
        self.scalar_ops = 0
        """Of the statement so far."""
        self.assigned_name = ""
        self.temporaries = 0

    def lower(self, types: Sequence[ArgumentType] | None = None) -> None:
        """`types` are given for a kernel, which takes only the core and fetches its own arguments."""
        tree, signature = self.tree, self.tree.args
        if signature.vararg or signature.kwarg:
            self._refuse("a core cannot take *args or **kwargs")
        parameters = list(inspect.signature(self.source.function).parameters)
        prologue: list[ast.stmt] = [ast.Expr(ast.YieldFrom(ast.Tuple([], ast.Load())))] * self.program.is_plain
        if types is None:
            parameters = ["_core", "_site", *parameters]
        else:
            prologue += map(self._fetch_argument, range(len(types)), parameters, types)
            parameters = ["_core"]
        if self.frees_buffers:
            prologue.append(_assign("_scope", self._call(language.ENTER_SCOPE)))
        body = self._block(tree.body[ast.get_docstring(tree) is not None :])
        epilogue = self._leave_scope() if not isinstance(tree.body[-1], ast.Return) else []
        tree.body = [*prologue, *body, *epilogue] or [ast.Pass()]
        tree.args = ast.arguments([], [ast.arg(parameter) for parameter in parameters], None, [], [], None, [])
        tree.decorator_list, tree.returns = [], None
        name = f"_{tree.name}_{len(self.program.functions)}"
        self.program.functions[self.source] = LoweredFunction(
            name, ast.fix_missing_locations(tree), self.source, self.scope
        )

    def _fetch_argument(self, index: int, name: str, type: ArgumentType) -> ast.stmt:
        if isinstance(type, Element):
            self.program.buffer_names[index + 1] = name
            like = Element.float32 if type < Element.int8 else Element.int32
            return _assign(name, self._call(language.POINTER_ARGUMENT, ast.Constant(index), self._type(like)))
        fetch = language.FLOAT_ARGUMENT if type is Kind.FLOAT else language.INTEGER_ARGUMENT
        return _assign(name, self._call(fetch, ast.Constant(index)))

    def _refuse(self, problem: str) -> NoReturn:
        raise compile_error(self.source.file, self.line, problem)

    def _plain_only(self, node: ast.AST, problem: str) -> Any:
        if not self.program.is_plain:
            self._refuse(problem)
        return ast.NodeTransformer.generic_visit(self, node)

    # Building blocks.

    def _site(self, action: str) -> ast.expr:
        if is_library(self.source):
            return _name("_site")
        if len(self.program.sites) == MAX_SITES:
            self._refuse(f"a kernel can have at most {MAX_SITES} calls and accesses")
        self.program.sites.append(Site(self.source.file, self.line, action))
        return ast.Constant(len(self.program.sites) - 1)

    def _refer_to(self, name: str, thing: Instruction | Pointer | str) -> ast.Name:
        self.program.used[name] = thing
        return _name(name)

    def _call(self, instruction: Instruction, *arguments: ast.expr) -> ast.expr:
        self.scalar_ops += instruction.scalar_ops
        function = self._refer_to(f"_{instruction.__name__}", instruction)
        return ast.Call(function, [_name("_core"), self._site(instruction.__name__), *arguments], [])

    def _type(self, element: Element) -> ast.expr:
        return self._refer_to(f"_{element.name}", Pointer(element))

    def _operate(self, symbol: str, left: ast.expr, right: ast.expr) -> ast.expr:
        if isinstance(left, ast.Constant) and isinstance(right, ast.Constant):
            try:
                with np.errstate(all="ignore"):
                    return self._literal(apply(symbol, left.value, right.value))
            except TypeError as error:
                self._refuse(str(error))
        self.scalar_ops += symbol != "[]"
        return ast.Call(self._refer_to(f"_operator_{symbol.encode().hex()}", symbol), [left, right], [])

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
        return f"_value_{self.temporaries}"

    def _pausing(self, call: ast.expr) -> ast.stmt:
        return ast.If(call, [ast.Expr(ast.Yield())], []) if self.program.is_plain else ast.Expr(call)

    def _leave_scope(self) -> list[ast.stmt]:
        return [ast.Expr(self._call(language.LEAVE_SCOPE, _name("_scope")))] if self.frees_buffers else []

    # Statements.

    def _block(self, statements: Iterable[ast.stmt]) -> list[ast.stmt]:
        """Each statement first counts its own scalar operations."""
        lowered, outer_ops = [], self.scalar_ops
        for statement in statements:
            self.line, self.scalar_ops, self.assigned_name = statement.lineno, 0, ""
            result = self.visit(statement)
            parts = result if isinstance(result, list) else [result]
            if self.scalar_ops:
                parts.insert(0, ast.Expr(self._call(language.COUNT, ast.Constant(self.scalar_ops))))
            lowered += [ast.copy_location(part, statement) for part in parts]
        self.scalar_ops = outer_ops
        return lowered

    def generic_visit(self, node: ast.AST) -> Any:
        if isinstance(node, _UNCHANGED):
            return super().generic_visit(node)
        excerpt = ast.unparse(node).partition("\n")[0]
        return self._plain_only(node, f"a core cannot run `{excerpt[:60]}`")

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if isinstance(node.value, ast.Constant):
            return ast.Pass()
        if isinstance(node.value, ast.Call) and self._is_barrier(called := self._constant(node.value.func)):
            return self._pausing(self._call(called, *self._arguments(called, node.value)))
        return ast.Expr(self.visit(node.value))

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        self.assigned_name = getattr(node.targets[0], "id", "")
        value, stores = self.visit(node.value), list[ast.stmt]()
        return [ast.Assign([self._target(target, stores) for target in node.targets], value), *stores]

    def _target(self, target: ast.expr, stores: list[ast.stmt]) -> ast.expr:
        if isinstance(target, ast.Tuple):
            return ast.Tuple([self._target(element, stores) for element in target.elts], ast.Store())
        if not isinstance(target, ast.Subscript):
            return self.visit(target)
        value = self._temporary()
        stores.append(ast.Expr(self._call(language.STORE, _name(value), self._address(target))))
        return _name(value, ast.Store)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return self.visit_Assign(ast.Assign([node.target], node.value)) if node.value else [ast.Pass()]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if isinstance(node.target, ast.Name):
            return _assign(node.target.id, self._binary(node.op, _name(node.target.id), self.visit(node.value)))
        if not isinstance(node.target, ast.Subscript):
            return self.generic_visit(node)
        address = self._temporary()
        value = self._binary(node.op, self._call(language.LOAD, _name(address)), self.visit(node.value))
        store = self._call(language.STORE, value, _name(address))
        return [_assign(address, self._address(node.target)), ast.Expr(store)]

    def visit_If(self, node: ast.If) -> ast.stmt:
        return ast.If(self.visit(node.test), self._block(node.body), self._block(node.orelse))

    def visit_While(self, node: ast.While) -> ast.stmt:
        test = self.visit(node.test)
        return ast.While(test, self._loop_body(node.body, self.scalar_ops + 1), self._block(node.orelse))

    def visit_For(self, node: ast.For) -> ast.stmt:
        if isinstance(node.iter, ast.Call) and self._constant(node.iter.func) is range and not node.iter.keywords:
            bounds = [self.visit(bound) for bound in node.iter.args]
            if len(bounds) == 3 and not (isinstance(bounds[2], ast.Constant) and bounds[2].value):
                bounds[2] = self._call(language.LOOP_STEP, bounds[2])
            values: ast.expr = ast.Call(_name("_builtin_range"), bounds, [])
        elif self.program.is_plain:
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
        return [_assign("_result", self.visit(node.value)), *self._leave_scope(), ast.Return(_name("_result"))]

    # Expressions.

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
        return self.visit(node.value) if node.attr == "dtype" else self.generic_visit(node)

    def _outside_value(self, node: ast.expr) -> ast.expr:
        value, name = self._constant(node), ast.unparse(node)
        if value is _UNKNOWN:
            self._refuse(f"{name} is not defined")
        if (literal := self._literal(value)) or self.program.is_plain:
            return literal or node
        self._refuse(f"{name} is of type {type(value).__name__}; from outside, a kernel can use only numbers and types")

    def _address(self, node: ast.Subscript) -> ast.expr:
        if isinstance(node.slice, ast.Slice | ast.Tuple):
            self._refuse("a pointer takes one integer index, as in C; for a part of a buffer, write `buffer + start`")
        return self._operate("[]", self.visit(node.value), self.visit(node.slice))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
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
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            same = self._operate("is", self.visit(node.left), self.visit(node.comparators[0]))
            return same if isinstance(node.ops[0], ast.Is) else ast.UnaryOp(ast.Not(), same)
        self.scalar_ops += len(node.ops)
        return ast.Compare(self.visit(node.left), node.ops, [self.visit(each) for each in node.comparators])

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
            hidden = [self._declare(called)] if called in (language.local, language.shared) else []
            return self._call(called, *hidden, *self._arguments(called, node))
        if isinstance(called, DeviceFunction):
            return self._call_function(called, node)
        if not node.keywords and (called is abs or called is min or called is max):
            self.scalar_ops += 1
            return ast.Call(_name(f"_builtin_{called.__name__}"), [self.visit(each) for each in node.args], [])
        if len(node.args) == 1 and (called is int or called is float or _is_numpy_type(called)):
            return self._call(language.CONVERT, self._literal(called), self.visit(node.args[0]))
        if called is _UNKNOWN and isinstance(node.func, ast.Name) and name not in self.variables:
            self._refuse(f"{name} is not defined")
        advice = "mark it with @device" if inspect.isfunction(called) else _PLAIN_SWITCH
        return self._plain_only(node, f"a compiled kernel cannot call {name}; {advice}")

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

    def _declare(self, declaration: Instruction) -> ast.expr:
        program = self.program
        if declaration is language.local:
            buffer_id, limit = FIRST_LOCAL + program.local_count, BUFFER_IDS
            program.local_count += 1
        else:
            buffer_id, limit = FIRST_SHARED + program.shared_count, FIRST_LOCAL
            program.shared_count += 1
        if buffer_id == limit:
            self._refuse(f"a kernel can declare at most {FIRST_SHARED} {declaration.__name__} buffers")
        program.buffer_names[buffer_id] = self.assigned_name or f"the buffer of line {self.line}"
        return ast.Constant(buffer_id)

    def _call_function(self, called: DeviceFunction, node: ast.Call) -> ast.expr:
        if called is self.source or called in self.callers:
            self._refuse(f"{called.__name__} calls itself, which a core cannot do")
        if called not in self.program.functions:
            _Lowering(self.program, called, (*self.callers, self.source)).lower()
        arguments = [_name("_core"), self._site(called.__name__), *self._arguments(called, node)]
        call = ast.Call(_name(self.program.functions[called].name), arguments, [])
        return ast.YieldFrom(call) if self.program.is_plain else call


def _is_numpy_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, np.generic)


def define(function: LoweredFunction, namespace: dict[str, Any]) -> Any:
    """Turn the tree into a Python function that keeps its source's file and lines."""
    namespace |= {f"_builtin_{each.__name__}": each for each in (range, abs, min, max)}
    defined: dict[str, Any] = {}
    try:
        exec(compile(ast.Module([function.tree], []), function.source.file, "exec"), namespace, defined)
    except SyntaxError as error:
        raise compile_error(function.source.file, error.lineno or 0, error.msg) from None
    return defined[function.tree.name]
