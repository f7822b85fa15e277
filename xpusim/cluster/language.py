"""The names that kernels call, apart from the vector ones. They keep the vendor's spelling and argument order."""

import math
from typing import Any, Generic, TypeVar

import numpy as np

from xpusim.cluster.instruction import Instruction, Kind, Parameter, device
from xpusim.kernels.cluster import access, buffers, dma, numbers, scheduler
from xpusim.kernels.cluster.access import Atomic
from xpusim.kernels.cluster.layout import Space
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
sizeof = Instruction("sizeof", buffers.size_of, _DTYPE, result=Kind.INTEGER, doc="The bytes of one element.")
reinterpret_cast = Instruction(
    "reinterpret_cast",
    buffers.cast_pointer,
    _DTYPE,
    _POINTER,
    result=Kind.POINTER,
    doc="The same address, as a pointer to `dtype`.",
)


def _dma(name: str) -> Instruction:
    space, is_blocking = Space.LOCAL if "LM" in name else Space.SHARED, not name.endswith("_ASYNC")
    is_incoming = name.startswith("GM")
    route = f"from global to {space.name.lower()}" if is_incoming else f"from {space.name.lower()} to global"
    doc = (
        f"Copy `size` bytes {route} memory, and fence."
        if is_blocking
        else f"Start to copy `size` bytes {route} memory."
    )
    ends = Parameter("source", Kind.POINTER), Parameter("destination", Kind.POINTER)
    return Instruction(name, dma.dma, space, is_incoming, is_blocking, *ends, Parameter("size", Kind.INTEGER), doc=doc)


GM2LM, LM2GM, GM2SM, SM2GM = map(_dma, ("GM2LM", "LM2GM", "GM2SM", "SM2GM"))
GM2LM_ASYNC, LM2GM_ASYNC = map(_dma, ("GM2LM_ASYNC", "LM2GM_ASYNC"))
GM2SM_ASYNC, SM2GM_ASYNC = map(_dma, ("GM2SM_ASYNC", "SM2GM_ASYNC"))

mfence = Instruction("mfence", dma.fence, dma.FULL_FENCE, doc="Wait for all this core's DMAs, loads and stores.")
mfence_lm = Instruction("mfence_lm", dma.fence, dma.LOCAL_FENCE, doc="`mfence`, for local memory alone.")
mfence_sm = Instruction("mfence_sm", dma.fence, dma.SHARED_FENCE, doc="`mfence`, for shared memory alone.")
sync_all = Instruction(
    "sync_all", scheduler.barrier, doc="Wait for every core of this cluster that has not returned. It is no fence."
)
sync_cluster = Instruction("sync_cluster", scheduler.barrier, doc="The same as `sync_all`.")


def _atomic(operation: Atomic, formula: str) -> Instruction:
    name, doc = f"atomic{operation.name}", f"Store {formula} at `ptr`, in shared memory, and return `old`."
    return Instruction(name, access.atomic, operation, _POINTER, _VALUE, result=Kind.NUMBER, scalar_ops=3, doc=doc)


atomicadd, atomicsub = _atomic(Atomic.add, "`old + value`"), _atomic(Atomic.sub, "`old - value`")
atomicmax, atomicmin = _atomic(Atomic.max, "`max(old, value)`"), _atomic(Atomic.min, "`min(old, value)`")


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
LOAD = Instruction("indexing", access.load, _POINTER, result=Kind.NUMBER, scalar_ops=1)
STORE = Instruction("assignment", access.store, _VALUE, _POINTER, scalar_ops=1)
CONVERT = Instruction("conversion", numbers.convert, _DTYPE, _VALUE, result=Kind.NUMBER, scalar_ops=1)
COUNT = Instruction("count", scheduler.count_scalar_ops, Parameter("count", Kind.INTEGER))
LOOP_PASS = Instruction("loop", scheduler.loop_pass, Parameter("count", Kind.INTEGER), result=Kind.INTEGER)
LOOP_STEP = Instruction("range", scheduler.loop_step, Parameter("step", Kind.INTEGER), result=Kind.INTEGER)
ENTER_SCOPE = Instruction("enter_scope", buffers.enter_scope, result=Kind.INTEGER)
LEAVE_SCOPE = Instruction("leave_scope", buffers.leave_scope, Parameter("scope", Kind.INTEGER))

_INDEX = Parameter("index", Kind.INTEGER)
INTEGER_ARGUMENT = Instruction("integer_argument", scheduler.argument, _INDEX, result=Kind.INTEGER)
FLOAT_ARGUMENT = Instruction("float_argument", scheduler.argument, _INDEX, result=Kind.FLOAT)
POINTER_ARGUMENT = Instruction("pointer_argument", scheduler.pointer_argument, _INDEX, _DTYPE, result=Kind.POINTER)
