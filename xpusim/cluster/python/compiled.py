"""Compiles a lowered kernel with Numba, and keeps it in the disk cache."""

import ast
import functools
import hashlib
import re
from pathlib import Path
from typing import Any

import llvmlite.binding
from numba import types
from numba.extending import intrinsic, models, register_model, typeof_impl

from xpusim.cluster.machine import vector_families
from xpusim.cluster.python.instruction import VECTORS, CompileError, Instruction, Kind, compile_error, fits
from xpusim.cluster.python.lowered import LoweredKernel, define, is_library
from xpusim.cluster.python.service_calls import VECTOR, emit_instruction, symbol_of
from xpusim.cluster.python.values import COMPARISONS, FARTHEST_MOVE, OPERATORS, Pointer, compared_bits, result_kind
from xpusim.kernels.base.cache import family_fingerprint
from xpusim.kernels.base.ir import INT64, call_llvm, compare
from xpusim.kernels.base.numba_internals import COMPILE_ERRORS, TypingError, lower_constant
from xpusim.kernels.cluster.inlining import MOST_INLINED_SITES
from xpusim.kernels.cluster.layout import OFFSET_SHIFT
from xpusim.kernels.cluster.raw import compile_for_c, subroutine

# Marks our own explanation in the pages of text that Numba wraps round it.
_OURS = re.compile("«(.*?)»")


class ValueType(types.Type):
    """A pointer or a vector. A pointer's exact element type is part of its value."""

    def __init__(self, kind: Kind, is_float: bool) -> None:
        self.kind, self.is_float = kind, is_float
        super().__init__(kind.value if kind in VECTORS else f"a pointer to {'floats' if is_float else 'integers'}")


@register_model(ValueType)
class _ValueModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: ValueType) -> None:
        super().__init__(manager, value_type, VECTOR if value_type.kind in VECTORS else INT64)


@typeof_impl.register(Pointer)
def _type_of_pointer(pointer: Pointer, _: Any) -> ValueType:
    return ValueType(Kind.POINTER, pointer.is_float)


@lower_constant(ValueType)
def _constant_pointer(context: Any, builder: Any, _: Any, pointer: Pointer) -> Any:
    return INT64(int(pointer.word))


def _kind_of(numba_type: Any) -> Kind | str:
    if isinstance(numba_type, ValueType):
        return numba_type.kind
    if isinstance(numba_type, types.Integer | types.Boolean | types.Float):
        return Kind.FLOAT if isinstance(numba_type, types.Float) else Kind.INTEGER
    return "a tuple" if isinstance(numba_type, types.BaseTuple) else Kind.NOTHING


def _type_for(kind: Kind, is_float: bool) -> Any:
    if kind is Kind.POINTER or kind in VECTORS:
        return ValueType(kind, is_float if kind is Kind.POINTER else kind is Kind.FLOAT_VECTOR)
    if kind is Kind.FLOAT or (kind is Kind.NUMBER and is_float):
        return types.float32
    return types.none if kind is Kind.NOTHING else types.int64


def _widened(numba_type: Any) -> Any:
    kind = _kind_of(numba_type)
    return types.int64 if kind is Kind.INTEGER else types.float32 if kind is Kind.FLOAT else numba_type


@functools.cache
def _instruction(instruction: Instruction, is_inlined: bool) -> Any:
    llvmlite.binding.add_symbol(symbol_of(instruction), instruction.service.direct_address)

    @intrinsic
    def call_service(_: Any, *arguments: Any) -> Any:
        core, _, *passed = arguments
        for parameter, given in zip(instruction.parameters, passed):
            if not fits(parameter.kind, _kind_of(given)):
                raise TypingError(f"«{instruction.mismatch(parameter, _kind_of(given))}»")
        is_float = next((given.is_float for given in passed if _kind_of(given) is Kind.POINTER), False)
        packed = types.StarArgTuple.from_types([core, types.int64, *map(_widened, passed)])
        emit = functools.partial(emit_instruction, instruction, is_inlined)
        return _type_for(instruction.result, is_float)(packed), emit

    return call_service


def _emit_operator(symbol: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    left, right = values
    if symbol in COMPARISONS:
        if isinstance(signature.args[0], ValueType):
            left, right = (builder.and_(word, INT64(compared_bits(symbol))) for word in values)
        return builder.zext(compare(builder, "==" if symbol == "has type" else symbol, left, right), INT64)
    if symbol in ("min", "max"):
        return builder.select(compare(builder, "<" if symbol == "min" else ">", right, left), right, left)
    if symbol == "abs":
        return context.get_function(abs, signature.return_type(signature.args[0]))(builder, (left,))
    if isinstance(signature.return_type, ValueType):
        pointer, count = (left, right) if isinstance(signature.args[0], ValueType) else (right, left)
        count = call_llvm(builder, "llvm.smin.i64", INT64, count, INT64(FARTHEST_MOVE))
        count = call_llvm(builder, "llvm.smax.i64", INT64, count, INT64(-FARTHEST_MOVE))
        distance = builder.shl(count, builder.add(builder.and_(pointer, INT64(3)), INT64(OFFSET_SHIFT)))
        return builder.sub(pointer, distance) if symbol == "-" else builder.add(pointer, distance)
    if signature.return_type == types.int64 and symbol in ("+", "-", "*"):
        # Numba's own operators tell LLVM that they never overflow, but a kernel's integers wrap.
        return {"+": builder.add, "-": builder.sub, "*": builder.mul}[symbol](left, right)
    if symbol in ("<<", ">>"):
        right = builder.and_(right, INT64(63))
    result = context.get_function(OPERATORS[symbol], signature)(builder, (left, right))
    if symbol == "//" and left.type == INT64:
        # Numba gives 0 where the quotient overflows.
        return builder.select(compare(builder, "==", right, INT64(-1)), builder.neg(left), result)
    return result


@functools.cache
def _operator(symbol: str) -> Any:
    @intrinsic
    def operate(_: Any, left: Any, right: Any) -> Any:
        try:
            kind = result_kind(symbol, _kind_of(left), _kind_of(right))
        except TypeError as error:
            raise TypingError(f"«{error}»") from None
        operands = [_widened(left), _widened(right)]
        if kind is Kind.FLOAT or types.float32 in operands:
            operands = [types.float32] * 2
        is_float = any(getattr(operand, "is_float", False) for operand in operands)
        return _type_for(kind, is_float)(*operands), functools.partial(_emit_operator, symbol)

    return operate


@functools.cache
def _compiler_fingerprint() -> bytes:
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(vector_families.__file__)]
    return family_fingerprint("cluster").encode() + b"".join(source.read_bytes() for source in sources)


def fingerprint_of(lowered: LoweredKernel) -> str:
    """The cache's key is the lowered source, which has every constant and helper in it, but no line numbers."""
    trees = "".join(ast.dump(function.tree) for function in lowered.functions.values())
    return hashlib.sha256(_compiler_fingerprint() + trees.encode()).hexdigest()


def compile_lowered(lowered: LoweredKernel, fingerprint: str) -> Any:
    *helpers, kernel = lowered.functions.values()
    namespace: dict[str, Any] = {"__name__": __name__}
    is_inlined = len(lowered.sites) <= MOST_INLINED_SITES
    for name, thing in lowered.used.items():
        if isinstance(thing, Instruction):
            namespace[name] = _instruction(thing, is_inlined)
        else:
            namespace[name] = _operator(thing) if isinstance(thing, str) else thing
    for function in (*helpers, kernel):
        defined = define(function, namespace)
        # The linker would take one cached function for another of the same name.
        defined.__qualname__ = f"{function.name}_{fingerprint[:16]}"
        namespace[function.name] = defined if function is kernel else subroutine(defined)
    try:
        return compile_for_c(namespace[kernel.name], types.void, fingerprint, kernel.source.__name__)
    except COMPILE_ERRORS as error:
        raise _shortened(str(error), lowered) from None


def _shortened(message: str, lowered: LoweredKernel) -> CompileError:
    """Numba's pages of text as one problem, at the user's innermost line, which Numba names first."""
    sources = [function.source for function in lowered.functions.values() if not is_library(function.source)]
    files = {Path(source.file).resolve(): source.file for source in sources}
    message = re.sub(r"\x1b\[[0-9;]*m", "", message)
    places = re.findall(r'File "(.*?)", line (\d+)', message)
    lines = [(files[path], int(line)) for file, line in places if (path := Path(file).resolve()) in files]
    if ours := _OURS.search(message):
        problem = ours[1]
    elif clash := re.search(r"Cannot unify (.*?) and (.*?) for '([^'.]*)", message):
        subject = "the result" if clash[3] == "_xpu_result" else clash[3] if clash[3].isidentifier() else "the value"
        problem = f"{subject} is {clash[1]} on one path and {clash[2]} on another; it must keep one type"
    elif call := re.search(r"No implementation of function.*?>>> (.*?)\n", message, re.DOTALL):
        problem = f"a core has no {call[1]}"
    else:
        problem = next(line for line in message.splitlines() if line.strip() and not line.startswith("Failed in"))
    file, line = lines[0] if lines else (sources[-1].file, sources[-1].first_line)
    return compile_error(file, line, re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", problem))
