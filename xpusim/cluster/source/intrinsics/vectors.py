"""The vector instructions: the shared table's families, and the steps that the headers make others from."""

from collections.abc import Callable, Iterator
from functools import partial

from xpusim.cluster.machine.description import SiteKind
from xpusim.cluster.machine.vector_families import TYPES, Shape, VectorInstruction, VectorType, vector_instructions
from xpusim.cluster.source.intrinsics import lanes
from xpusim.cluster.source.intrinsics.control import SPACES
from xpusim.cluster.source.intrinsics.intrinsic import Intrinsic
from xpusim.cluster.source.ir.model import Instruction, Value, constant
from xpusim.cluster.source.ir.types import BIT, FLOAT, INT8, INT32, INT64, integer
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.translator.native import STAGE
from xpusim.kernels.cluster import ranges
from xpusim.kernels.cluster.layout import LANES, VECTOR_BYTES

_C_ELEMENTS = {
    "float32": "float",
    "float16": "_Float16",
    "bfloat16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int16": "short",
    "int8": "signed char",
}
TYPEDEFS = [
    f"typedef {_C_ELEMENTS[each.element]} {each.name}_t __attribute__((ext_vector_type({each.lanes})));"
    for each in TYPES.values()
]
_REGISTER_BITS = 8 * VECTOR_BYTES


def _mask_of(emit: Emitter, entry: VectorInstruction, call: Instruction) -> Value:
    return lanes.flags_of(emit, call.operands[-1], entry.type.lanes)


def _byte_mask(emit: Emitter, entry: VectorInstruction, call: Instruction) -> Value:
    if not entry.masking:
        return constant(INT64, -1)
    flags, lane_bytes = _mask_of(emit, entry, call), VECTOR_BYTES // entry.type.lanes
    return emit.bitcast(emit.shuffle(flags, flags, (byte // lane_bytes for byte in range(VECTOR_BYTES))), INT64)


def _masked(emit: Emitter, entry: VectorInstruction, call: Instruction, result: Value) -> Value:
    if not entry.masking:
        return result
    return emit.select(_mask_of(emit, entry, call), result, call.operands[-2] if entry.masking == "_mh" else 0)


def _check_simd(emit: Emitter, pointer: Value) -> None:
    targets = emit.targets(pointer)
    if not targets or not all(each.is_simd for each in targets):
        emit.service(ranges.check_simd, pointer)


def _load(entry: VectorInstruction, emit: Emitter, call: Instruction) -> Value:
    pointer, wanted = call.operands[0], _byte_mask(emit, entry, call)
    unwritten = emit.service(ranges.load_vector_bytes, SPACES[entry.variant], pointer, wanted, STAGE)
    _check_simd(emit, pointer)
    return _masked(emit, entry, call, emit.stage_in(call.type, unwritten, "a vector's lane"))


def _store(entry: VectorInstruction, emit: Emitter, call: Instruction) -> None:
    pointer, value = call.operands[:2]
    stored = _byte_mask(emit, entry, call) if entry.masking == "_mh" else -1
    unwritten = emit.stage_out(_masked(emit, entry, call, value) if entry.masking == "_mz" else value)
    emit.service(ranges.store_vector_bytes, SPACES[entry.variant], pointer, stored, STAGE, unwritten)
    _check_simd(emit, pointer)


def _operands(emit: Emitter, entry: VectorInstruction, call: Instruction, count: int) -> list[Value]:
    first, *rest = call.operands[:count]
    if entry.variant == "sv":
        first = emit.splat(lanes.narrow(emit, entry.type, first), entry.type.lanes)
    return [first, *rest]


def _arithmetic(entry: VectorInstruction, emit: Emitter, call: Instruction) -> Value:
    operands = _operands(emit, entry, call, {"unary": 1, "binary": 2, "accumulate": 3}[entry.family.shape])
    if entry.family.operation == "shuffle2":
        return emit.shuffle(operands[0], operands[0], (lane ^ 1 for lane in range(entry.type.lanes)))
    return _masked(emit, entry, call, lanes.compute(emit, entry.type, entry.family.operation, operands, entry.rounding))


def _compare(entry: VectorInstruction, emit: Emitter, call: Instruction) -> Value:
    bits = emit.resize(
        lanes.compare(emit, entry.type, entry.family.operation, *_operands(emit, entry, call, 2)), call.type
    )
    return emit.binary("and", bits, call.operands[-1]) if entry.masking else bits


def _extract(entry: VectorInstruction, emit: Emitter, call: Instruction) -> Value:
    """The lowest lane in the mask, or 0 if there is none."""
    value, mask = call.operands[0], emit.resize(call.operands[1], integer(entry.type.lanes))
    lane = emit.binary("urem", emit.llvm("cttz", mask, constant(BIT, 0)), entry.type.lanes)
    element = emit.make("extractelement", value.type.lane, value, lane)
    return lanes.widen(emit, entry.type, emit.select(emit.compare("ne", mask, 0), element, 0))


def _slide(_: VectorInstruction, emit: Emitter, call: Instruction) -> Value:
    distance, value = call.operands
    whole = emit.bitcast(value, integer(_REGISTER_BITS))
    moved = emit.binary("lshr", whole, emit.resize(emit.binary("urem", distance, _REGISTER_BITS), whole.type))
    return emit.bitcast(emit.select(emit.compare("ult", distance, _REGISTER_BITS), moved, 0), value.type)


def _widen_half(type: VectorType, half: str, emit: Emitter, call: Instruction) -> Value:
    (value,), start = call.operands, LANES if half == "h" else 0
    return lanes.widen(emit, type, emit.shuffle(value, value, range(start, start + LANES)))


def _convert(entry: VectorInstruction, emit: Emitter, call: Instruction) -> Value:
    source, (value,) = TYPES[entry.family.source], call.operands
    if not source.is_float:
        return emit.cast("sitofp", value, FLOAT)
    if source.lanes > entry.type.lanes:
        return _widen_half(source, entry.variant, emit, call)
    half = lanes.narrow(emit, entry.type, value)
    low, high = (half, constant(half.type, 0))[:: 1 if entry.variant == "l" else -1]
    return emit.shuffle(low, high, range(entry.type.lanes))


def _constant(entry: VectorInstruction, _: Emitter, call: Instruction) -> Value:
    return constant(call.type, entry.family.operation == "one")


# In a signature V is the vector, S its scalar, M its mask, F the first operand and X what it converts from.
_SHAPES: dict[Shape, tuple[str, str, Callable[[VectorInstruction, Emitter, Instruction], Value | None]]] = {
    "load": ("V", "const void* pointer", _load),
    "store": ("void", "void* pointer, V", _store),
    "binary": ("V", "F, V", _arithmetic),
    "accumulate": ("V", "F, V, V", _arithmetic),
    "unary": ("V", "V", _arithmetic),
    "compare": ("M", "F, V", _compare),
    "extract": ("S", "V, M mask = 1", _extract),
    "slide": ("V", "int bits, V", _slide),
    "convert": ("V", "X", _convert),
    "constant": ("V", "", _constant),
}


def _of_table(entry: VectorInstruction) -> Intrinsic:
    type, shape = entry.type, entry.family.shape
    result, parameters, expand = _SHAPES[shape]
    parameters += ", V held" * (entry.masking == "_mh" and shape != "store") + ", M mask = -1" * bool(entry.masking)
    whole, scalar = f"{type.name}_t", "float" if type.is_float else _C_ELEMENTS[type.element]
    mask, first = "long long" if type.lanes > INT32.bits else "int", scalar if entry.variant == "sv" else whole
    letters = str.maketrans({"V": whole, "S": scalar, "M": mask, "F": first, "X": f"{entry.family.source}_t"})
    return Intrinsic(
        result.translate(letters),
        entry.name,
        parameters.translate(letters),
        partial(expand, entry),
        SiteKind.VECTOR_LOAD if shape == "load" else SiteKind.OTHER,
        vector_ops=shape not in ("load", "store"),
    )


def _narrow_pair(type: VectorType, emit: Emitter, call: Instruction) -> Value:
    low, high = (lanes.narrow(emit, type, each) for each in call.operands)
    return emit.shuffle(low, high, range(type.lanes))


def _truncate(emit: Emitter, call: Instruction) -> Value:
    return emit.to_integer(call.operands[0], INT32)


def _fill_quarter(quarter: int, emit: Emitter, call: Instruction) -> Value:
    held, value = call.operands
    part = emit.to_integer(emit.llvm("rint", value), INT8)
    repeated = emit.shuffle(part, part, (byte % LANES for byte in range(VECTOR_BYTES)))
    return emit.shuffle(
        held, repeated, (byte + VECTOR_BYTES * (byte // LANES == quarter) for byte in range(VECTOR_BYTES))
    )


def intrinsics() -> Iterator[Intrinsic]:
    yield from map(_of_table, vector_instructions())
    floats = "float32x16_t"
    # With its load or store, converting 32 halves counts two vector instructions and a scalar one, as in Python.
    for type in (TYPES["float16x32"], TYPES["bfloat16x32"]):
        halves, overload = f"{type.name}_t", f"_{type.element}"
        for half in "lh":
            widen, cost = partial(_widen_half, type, half), int(half == "h")
            yield Intrinsic(floats, f"xpusim_widen_{half}", halves, widen, SiteKind.OTHER, cost, cost, overload)
        narrow = partial(_narrow_pair, type)
        yield Intrinsic(halves, f"xpusim_narrow{overload}", f"{floats}, {floats}", narrow, scalar_ops=1, vector_ops=1)
    yield Intrinsic("int32x16_t", "xpusim_truncate", floats, _truncate, vector_ops=1)
    for quarter, name in enumerate(("ll", "lh", "hl", "hh")):
        fill = partial(_fill_quarter, quarter)
        yield Intrinsic("int8x64_t", f"xpusim_to_int8_{name}", f"int8x64_t held, {floats}", fill, vector_ops=1)
