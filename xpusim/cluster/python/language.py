"""The names that kernels call, apart from the vector ones. They keep the vendor's spelling and argument order."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from xpusim.cluster.machine.description import SiteKind
from xpusim.cluster.python.instruction import Instruction, Kind, Parameter, device
from xpusim.kernels.cluster import access, addresses, atomics, buffers, dma, fences, numbers, scheduler, waits
from xpusim.kernels.cluster.atomics import Atomic
from xpusim.kernels.cluster.layout import FULL_FENCE, GLOBAL_FENCE, LOCAL_FENCE, SHARED_FENCE, Space
from xpusim.kernels.cluster.numbers import Function
from xpusim.kernels.cluster.raw import Service
from xpusim.kernels.cluster.scheduler import Identity

T = TypeVar("T")


class GlobalPtr(Generic[T]):
    """Annotates a pointer parameter with its element type: `x: GlobalPtr[np.int32]`."""


_DTYPE, _POINTER = Parameter("dtype", Kind.TYPE), Parameter("ptr", Kind.POINTER)
_VALUE = Parameter("value", Kind.NUMBER)


def _identity(which: Identity, doc: str) -> Instruction:
    return Instruction(which.name, scheduler.identity, which, result=Kind.INTEGER, doc=doc)


core_id = _identity(Identity.core_id, "This core's index in its cluster.")
core_num = _identity(Identity.core_num, "The launch's cores in each cluster.")
cluster_id = _identity(Identity.cluster_id, "This cluster's index.")
cluster_num = _identity(Identity.cluster_num, "The launch's clusters.")


def _declaration(name: str, service: Service, doc: str) -> Instruction:
    buffer, count = Parameter("_buffer", Kind.INTEGER), Parameter("count", Kind.INTEGER)
    return Instruction(name, service, buffer, count, _DTYPE._replace(default=np.float32), result=Kind.POINTER, doc=doc)


local = _declaration("local", buffers.declare_local, "A buffer in this core's local memory, until its function ends.")
shared = _declaration("shared", buffers.declare_shared, "A buffer that the cores of one cluster share.")
group_shared = _declaration("group_shared", buffers.declare_group_shared, "A buffer that the cores of one group share.")
sizeof = Instruction("sizeof", buffers.size_of, _DTYPE, result=Kind.INTEGER, doc="The bytes of one element.")
reinterpret_cast = Instruction(
    "reinterpret_cast",
    buffers.cast_pointer,
    _DTYPE,
    _POINTER,
    result=Kind.POINTER,
    doc="The same address, as a pointer to `dtype`.",
)
global_ptr = Instruction(
    "global_ptr",
    addresses.pointer_at,
    _DTYPE,
    Parameter("address", Kind.INTEGER),
    result=Kind.POINTER,
    doc="A device address that the kernel has loaded, as a pointer to `dtype`. It is checked as an argument is.",
)


def _dma(name: str, space: Space) -> Instruction:
    is_blocking, is_incoming = not name.endswith("_ASYNC"), name.startswith("GM")
    route = f"from global to {space.name.lower()}" if is_incoming else f"from {space.name.lower()} to global"
    doc = (
        f"Copy `size` bytes {route} memory, and fence."
        if is_blocking
        else f"Start to copy `size` bytes {route} memory."
    )
    operands = (
        Parameter("source", Kind.POINTER),
        Parameter("destination", Kind.POINTER),
        Parameter("size", Kind.INTEGER),
    )
    kind = SiteKind.DMA if is_blocking else SiteKind.ASYNC_DMA
    return Instruction(name, dma.dma, space, is_incoming, is_blocking, *operands, site_kind=kind, doc=doc)


def _dmas(memory: str, space: Space) -> list[Instruction]:
    return [_dma(route + form, space) for form in ("", "_ASYNC") for route in (f"GM2{memory}", f"{memory}2GM")]


GM2LM, LM2GM, GM2LM_ASYNC, LM2GM_ASYNC = _dmas("LM", Space.LOCAL)
GM2SM, SM2GM, GM2SM_ASYNC, SM2GM_ASYNC = _dmas("SM", Space.SHARED)
GM2GSM, GSM2GM, GM2GSM_ASYNC, GSM2GM_ASYNC = _dmas("GSM", Space.GROUP)


def _fence(suffix: str, mask: int, memories: str) -> Instruction:
    return Instruction(f"mfence_{suffix}", fences.fence, mask, doc=f"`mfence`, for {memories} memory alone.")


mfence = Instruction("mfence", fences.fence, FULL_FENCE, doc="Wait for all this core's DMAs, loads and stores.")
mfence_lm = _fence("lm", LOCAL_FENCE, "local")
mfence_sm = _fence("sm", SHARED_FENCE, "shared")
mfence_gm = _fence("gm", GLOBAL_FENCE, "global")
mfence_lm_sm = _fence("lm_sm", LOCAL_FENCE | SHARED_FENCE, "local and shared")
mfence_lm_gm = _fence("lm_gm", LOCAL_FENCE | GLOBAL_FENCE, "local and global")
mfence_sm_gm = _fence("sm_gm", SHARED_FENCE | GLOBAL_FENCE, "shared and global")

_wait = functools.partial(Instruction, may_wait=True)
sync_all = _wait(
    "sync_all", waits.barrier, doc="Wait for every core of this cluster that has not returned. It is no fence."
)
sync_cluster = _wait("sync_cluster", waits.barrier, doc="The same as `sync_all`.")
sync_local = _wait("sync_local", waits.own_group_barrier, doc="`sync_all`, for this core's group alone.")
sync_group = _wait(
    "sync_group",
    waits.groups_barrier,
    Parameter("mask", Kind.INTEGER),
    doc="`sync_all`, for the groups whose bits are set.",
)
ticket_lock_mix = _wait("ticket_lock_mix", waits.lock, scalar_ops=3, doc="Take this cluster's lock, once it is free.")
ticket_unlock_mix = Instruction("ticket_unlock_mix", waits.unlock, scalar_ops=1, doc="Release this cluster's lock.")

_FORMULAS = {
    Atomic.add: "`old + value`",
    Atomic.sub: "`old - value`",
    Atomic.max: "`max(old, value)`",
    Atomic.min: "`min(old, value)`",
    Atomic.inc: "`0 if old >= value else old + 1`",
    Atomic.dec: "`value if old == 0 or old > value else old - 1`",
    Atomic.and_: "`old & value`",
    Atomic.or_: "`old | value`",
    Atomic.xor: "`old ^ value`",
    Atomic.exch: "`value`",
    Atomic.cas: "`value if old == expected else old`",
}
_atomic_access = functools.partial(Instruction, result=Kind.NUMBER, scalar_ops=3, site_kind=SiteKind.ATOMIC)


def _atomic(operation: Atomic) -> Instruction:
    name = f"atomic{operation.name.rstrip('_')}"
    doc = f"Store {_FORMULAS[operation]} at `ptr`, in shared memory, and return `old`."
    expected: Sequence[int | Parameter] = [Parameter("expected", Kind.NUMBER)] if operation is Atomic.cas else [0, 0]
    return _atomic_access(name, atomics.shared_atomic, operation, _POINTER, *expected, _VALUE, doc=doc)


def _global_atomic(name: str, operation: Atomic) -> Instruction:
    doc = f"Store {_FORMULAS[operation]} at `ptr`, in global memory, and return `old`."
    return _atomic_access(name, atomics.global_atomic, operation, Parameter("value", Kind.INTEGER), _POINTER, doc=doc)


atomicadd, atomicsub, atomicmax, atomicmin = map(_atomic, (Atomic.add, Atomic.sub, Atomic.max, Atomic.min))
atomicand, atomicor, atomicxor = map(_atomic, (Atomic.and_, Atomic.or_, Atomic.xor))
atomicinc, atomicdec, atomicexch, atomiccas = map(_atomic, (Atomic.inc, Atomic.dec, Atomic.exch, Atomic.cas))
amoadd, amoswap = _global_atomic("amoadd", Atomic.add), _global_atomic("amoswap", Atomic.exch)
amomax, amomin = _global_atomic("amomax", Atomic.max), _global_atomic("amomin", Atomic.min)
amoand, amoor = _global_atomic("amoand", Atomic.and_), _global_atomic("amoor", Atomic.or_)
amoxor = _global_atomic("amoxor", Atomic.xor)

SM2REG_atomic = _atomic_access(
    "SM2REG_atomic", atomics.load_linked, _POINTER, scalar_ops=1, doc="Load from shared memory, and link to it."
)
REG2SM_atomic = _atomic_access(
    "REG2SM_atomic",
    atomics.store_conditional,
    _POINTER,
    _VALUE,
    result=Kind.INTEGER,
    scalar_ops=1,
    doc="Store and return 0 if the core is still linked to `ptr`. If not, return 1.",
)


@device
def roundup_div(a: int, b: int) -> int:
    """`a / b`, rounded up."""
    return (a + b - 1) // b


@device
def partition(tid: int, nthreads: int, len: int, align: int) -> tuple[int, int]:
    """Thread `tid`'s `start, end` when `len` elements are dealt out evenly in blocks of `align`. It may be empty."""
    blocks = (len + align - 1) // align
    each, left_over = blocks // nthreads, blocks % nthreads
    start = (tid * each + min(tid, left_over)) * align
    return min(start, len), min(start + (each + (tid < left_over)) * align, len)


def _function(function: Function) -> Instruction:
    x, y = Parameter("x", Kind.NUMBER), Parameter("y", Kind.NUMBER)
    if function >= Function.fmin:
        return Instruction(function.name, numbers.binary_function, function, x, y, result=Kind.FLOAT, scalar_ops=1)
    return Instruction(function.name, numbers.unary_function, function, x, result=Kind.FLOAT, scalar_ops=1)


FUNCTIONS = {function.name: _function(function) for function in Function}
STANDARD_FUNCTIONS: dict[Any, Instruction] = {
    getattr(module, name): instruction
    for name, instruction in FUNCTIONS.items()
    for module in (math, np)
    if hasattr(module, name)
}
"""What `math.exp`, `np.exp` and their like mean in a kernel."""

# What the compiler turns Python's own syntax into.
LOAD = Instruction("indexing", access.load, _POINTER, result=Kind.NUMBER, scalar_ops=1, site_kind=SiteKind.ELEMENT)
STORE = Instruction("assignment", access.store, _VALUE, _POINTER, scalar_ops=1, site_kind=SiteKind.ELEMENT)
CONVERT = Instruction("conversion", numbers.convert, _DTYPE, _VALUE, result=Kind.NUMBER, scalar_ops=1)
COUNT = Instruction(
    "count", scheduler.count_operations, *(Parameter(name, Kind.INTEGER) for name in ("line", "scalar", "vector"))
)
LOOP_PASS = Instruction("loop", scheduler.loop_pass, Parameter("count", Kind.INTEGER), result=Kind.INTEGER)
LOOP_STEP = Instruction("range", scheduler.loop_step, Parameter("step", Kind.INTEGER), result=Kind.INTEGER)
ENTER_SCOPE = Instruction("enter_scope", buffers.enter_scope, result=Kind.INTEGER)
LEAVE_SCOPE = Instruction("leave_scope", buffers.leave_scope, Parameter("scope", Kind.INTEGER))

_INDEX = Parameter("index", Kind.INTEGER)
INTEGER_ARGUMENT = Instruction("integer_argument", scheduler.argument, _INDEX, result=Kind.INTEGER)
FLOAT_ARGUMENT = Instruction("float_argument", scheduler.argument, _INDEX, result=Kind.FLOAT)
POINTER_ARGUMENT = Instruction("pointer_argument", scheduler.pointer_argument, _INDEX, _DTYPE, result=Kind.POINTER)
