"""Arithmetic on the lanes of vectors. Half types are widened and rounded around that of float32."""

from collections.abc import Sequence

from xpusim.cluster.machine.vector_families import VectorType
from xpusim.cluster.source.ir.builder import Builder
from xpusim.cluster.source.ir.model import Value, constant
from xpusim.cluster.source.ir.types import BIT, DOUBLE, FLOAT, HALF, INT16, INT32, as_integers, integer, vector

_QUIET_BIT = 1 << 22
_PREDICATES = {"eq": ("oeq", "eq"), "neq": ("une", "ne"), "lt": ("olt", "{}lt"), "le": ("ole", "{}le")}


def widen(build: Builder, type: VectorType, value: Value) -> Value:
    if type.element == "bfloat16":
        return build.bitcast(build.binary("shl", build.resize(value, INT32), 16), value.type.with_lanes(FLOAT))
    return build.cast("fpext", value, FLOAT) if type.is_float else value


def narrow(build: Builder, type: VectorType, value: Value) -> Value:
    """Round float32 lanes to the type's own: to nearest, and a tie to even."""
    if type.element != "bfloat16":
        return build.cast("fptrunc", value, HALF) if type.element == "float16" else value
    bits = as_bits(build, value)
    is_odd = build.binary("and", build.binary("lshr", bits, 16), 1)
    rounded = build.binary("add", build.binary("add", bits, 0x7FFF), is_odd)
    chosen = build.select(build.compare("uno", value, value), build.binary("or", bits, _QUIET_BIT), rounded)
    return build.resize(build.binary("lshr", chosen, 16), INT16)


def as_bits(build: Builder, value: Value) -> Value:
    return build.bitcast(value, as_integers(value.type))


def flags_of(build: Builder, mask: Value, count: int) -> Value:
    return build.bitcast(build.resize(mask, integer(count)), vector(BIT, count))


def _sign(type: VectorType) -> str:
    return "u" if type.element.startswith("u") else "s"


def compare(build: Builder, type: VectorType, operation: str, left: Value, right: Value) -> Value:
    """An integer with a bit for each lane."""
    predicate = _PREDICATES[operation][not type.is_float].format(_sign(type))
    flags = build.compare(predicate, widen(build, type, left), widen(build, type, right))
    return build.bitcast(flags, integer(type.lanes))


def compute(build: Builder, type: VectorType, operation: str, operands: Sequence[Value], rounding: str = "") -> Value:
    if operation in ("and", "or", "xor"):
        return build.bitcast(build.binary(operation, *(as_bits(build, each) for each in operands)), operands[0].type)
    if not type.is_float:
        return _on_integers(build, type, operation, operands)
    wide = [widen(build, type, each) for each in operands]
    if name := {"max": "maxnum", "min": "minnum", "mac": "fma", "abs": "fabs"}.get(operation):
        nearest = narrow(build, type, build.llvm(name, *wide))
    else:
        nearest = narrow(build, type, build.binary(f"f{operation}", *wide))
    if not rounding:
        return nearest
    exact, error = _exact(build, operation, [build.cast("fpext", each, DOUBLE) for each in wide])
    missed = build.binary("fsub", exact, build.cast("fpext", widen(build, type, nearest), DOUBLE))
    return _directed(build, nearest, build.binary("fadd", missed, error), rounding)


def _on_integers(build: Builder, type: VectorType, operation: str, operands: Sequence[Value]) -> Value:
    first, *rest = operands
    match operation:
        case "max" | "min":
            return build.llvm(_sign(type) + operation, first, *rest)
        case "mac":
            return build.binary("add", build.binary("mul", first, rest[0]), rest[1])
        case "sll":
            return build.binary("shl", rest[0], build.binary("urem", first, first.type.lane.bits))
        case "abs":
            return first if _sign(type) == "u" else build.llvm("abs", first, constant(BIT, 0))
    return build.binary(operation, first, *rest)


def _exact(build: Builder, operation: str, operands: Sequence[Value]) -> tuple[Value, Value]:
    """Two doubles whose sum is the true result. A product of floats fits in one, and Knuth's two-sum does the rest."""
    left, right = operands[0], operands[-1]
    if operation in ("mul", "mac"):
        left = build.binary("fmul", left, operands[1])
    if operation == "mul":
        return left, constant(left.type, 0)
    if operation == "sub":
        right = build.make("fneg", right.type, right)
    total = build.binary("fadd", left, right)
    of_right = build.binary("fsub", total, left)
    of_left = build.binary("fsub", total, of_right)
    return total, build.binary("fadd", build.binary("fsub", left, of_left), build.binary("fsub", right, of_right))


def _directed(build: Builder, nearest: Value, excess: Value, rounding: str) -> Value:
    """Round up, down or towards zero, from `nearest` and `excess`, which is the true result less `nearest`."""
    bits = as_bits(build, nearest)
    is_negative = build.compare("slt", bits, 0)
    is_low, is_high = build.compare("ogt", excess, 0), build.compare("olt", excess, 0)
    must_step = {"_ru": is_low, "_rd": is_high}.get(rounding) or build.select(is_negative, is_low, is_high)
    towards_zero = build.binary("xor", is_negative, is_high)
    stepped = build.binary("add", bits, build.select(towards_zero, constant(bits.type, -1), 1))
    return build.bitcast(build.select(must_step, stepped, bits), nearest.type)
