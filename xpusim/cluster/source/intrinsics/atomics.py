"""Atomic updates, and the linked load and conditional store."""

from collections.abc import Iterator
from functools import partial

from xpusim.cluster.machine.description import SiteKind
from xpusim.cluster.source.intrinsics.intrinsic import Expander, Intrinsic
from xpusim.cluster.source.ir.model import Instruction, Value
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.kernels.cluster import addresses, atomics
from xpusim.kernels.cluster.atomics import Atomic
from xpusim.kernels.cluster.layout import Element

_C_TYPES = {Element.int32: "int", Element.uint32: "unsigned", Element.float32: "float"}
_INTEGERS = (Element.int32, Element.uint32)
_ON_GLOBAL_MEMORY = {
    "amoswap": Atomic.exch,
    **{f"amo{each.name.rstrip('_')}": each for each in (Atomic.add, Atomic.max, Atomic.min)},
    **{f"amo{each.name.rstrip('_')}": each for each in (Atomic.and_, Atomic.or_, Atomic.xor)},
}
_ALSO_ON_FLOATS = (Atomic.add, Atomic.sub, Atomic.max, Atomic.min, Atomic.exch, Atomic.cas)


def _number(emit: Emitter, element: Element, value: Value) -> tuple[bool, Value]:
    return element is Element.float32, emit.word(value, signed=element is not Element.uint32)


def _shared(operation: Atomic, element: Element, emit: Emitter, call: Instruction) -> Value:
    pointer = emit.service(addresses.pointer_at, element, call.operands[0])
    expected, value = _number(emit, element, call.operands[1]), _number(emit, element, call.operands[-1])
    return emit.from_word(emit.service(atomics.shared_atomic, operation, pointer, *expected, *value), call.type)


def _global(operation: Atomic, element: Element, emit: Emitter, call: Instruction) -> Value:
    (_, value), pointer = _number(emit, element, call.operands[0]), call.operands[1]
    old = emit.service(atomics.global_atomic, operation, value, emit.service(addresses.pointer_at, element, pointer))
    return emit.from_word(old, call.type)


def _load_linked(element: Element, emit: Emitter, call: Instruction) -> Value:
    pointer = emit.service(addresses.pointer_at, element, call.operands[0])
    return emit.from_word(emit.service(atomics.load_linked, pointer), call.type)


def _store_conditional(element: Element, emit: Emitter, call: Instruction) -> Value:
    pointer = emit.service(addresses.pointer_at, element, call.operands[0])
    failed = emit.service(atomics.store_conditional, pointer, *_number(emit, element, call.operands[1]))
    return emit.from_word(failed, call.type)


def _intrinsic(result: str, name: str, parameters: str, expand: Expander, element: Element, cost: int) -> Intrinsic:
    """`T` stands for the element's type."""
    result, parameters = (text.replace("T", _C_TYPES[element]) for text in (result, parameters))
    return Intrinsic(result, name, parameters, expand, SiteKind.ATOMIC, cost, overload=f"_{element.name}")


def for_all_generations() -> Iterator[Intrinsic]:
    for name, operation in _ON_GLOBAL_MEMORY.items():
        for each in _INTEGERS:
            yield _intrinsic("T", name, "T value, volatile T* pointer", partial(_global, operation, each), each, 3)
    for each in _C_TYPES:
        yield _intrinsic("T", "SM2REG_atomic", "const volatile T* pointer", partial(_load_linked, each), each, 1)
        store = partial(_store_conditional, each)
        yield _intrinsic("int", "REG2SM_atomic", "volatile T* pointer, T value", store, each, 1)


def on_shared_memory() -> Iterator[Intrinsic]:
    for operation in Atomic:
        name = f"atomic{operation.name.rstrip('_')}"
        parameters = f"volatile T* pointer, {'T expected, ' * (operation is Atomic.cas)}T value"
        for each in _C_TYPES if operation in _ALSO_ON_FLOATS else _INTEGERS:
            yield _intrinsic("T", name, parameters, partial(_shared, operation, each), each, 3)
