"""Reaching the machine's records and bytes by address, and making a service callable by address."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.cache import KernelCache, family_fingerprint
from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.ir import INT8
from xpusim.kernels.base.numba_internals import (
    NO_REFERENCE_COUNTS,
    cached_cfunc,
    cgutils,
    retype_calls,
    unwrapped_address,
)
from xpusim.kernels.base.progress import compiling
from xpusim.kernels.cluster import layout
from xpusim.kernels.cluster.layout import BUFFER_MASK, BUFFER_SHIFT, ELEMENT_MASK, FIRST_GROUP, OFFSET_SHIFT, Record

CORE_TYPE = numba.from_dtype(layout.CORE)
OPTIONS = {"nopython": True, "error_model": "numpy", **NO_REFERENCE_COUNTS}
_STAGE = layout.field_offset(layout.CORE, "stage")


def _array_at(element: Any) -> Any:
    @intrinsic
    def array_at(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return array_at


def _record_at(dtype: np.dtype) -> Any:
    record = numba.from_dtype(dtype)

    @intrinsic
    def record_at(_: Any, address: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            offset = builder.mul(values[1], values[1].type(dtype.itemsize))
            return builder.inttoptr(builder.add(values[0], offset), context.get_value_type(record))

        return record(types.int64, types.int64), emit

    return record_at


uint8_at, uint16_at, int32_at, int64_at = map(_array_at, (types.uint8, types.uint16, types.int32, types.int64))
machine_at, core_at, memory_at, buffer_at, transfer_at, incident_at = map(
    _record_at, (layout.MACHINE, layout.CORE, layout.MEMORY, layout.BUFFER, layout.TRANSFER, layout.INCIDENT)
)
allocation_at, stack_at = _record_at(layout.ALLOCATION), _record_at(layout.STACK)


@intrinsic
def address_of(_: Any, record: Any) -> Any:
    return types.int64(record), lambda _, builder, __, values: builder.ptrtoint(values[0], ir.IntType(64))


def _copier(copy: Callable[..., Any]) -> Any:
    @intrinsic
    def copier(_: Any, target: Any, source: Any, size: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
            into, out_of = (builder.inttoptr(address, INT8.as_pointer()) for address in values[:2])
            copy(builder, into, out_of, values[2], 1)

        return types.void(types.int64, types.int64, types.int64), emit

    return copier


copy_bytes, move_bytes = _copier(cgutils.raw_memcpy), _copier(cgutils.raw_memmove)


@inline
def stage_of(core: Record) -> int:
    return address_of(core) + _STAGE


@inline
def machine_of(core: Record) -> Record:
    return machine_at(core.machine, 0)


@inline
def memory_of(core: Record, index: int) -> Record:
    return memory_at(machine_of(core).memories, index)


@inline
def buffer_id_of(pointer: int) -> int:
    return pointer >> BUFFER_SHIFT & BUFFER_MASK


@inline
def buffer_of(core: Record, pointer: int) -> Record:
    buffer_id = buffer_id_of(pointer)
    if buffer_id >= FIRST_GROUP:
        return buffer_at(core.buffers, buffer_id - FIRST_GROUP)
    return buffer_at(machine_of(core).buffers, buffer_id)


@inline
def offset_of(pointer: int) -> int:
    return pointer >> OFFSET_SHIFT


@inline
def element_of(pointer: int) -> int:
    return pointer & ELEMENT_MASK


@inline
def element_bytes(pointer: int) -> int:
    return 1 << (pointer & 3)


@inline
def moved(pointer: int, size: int) -> int:
    return pointer + (size << OFFSET_SHIFT)


def subroutine(function: Callable[..., Any]) -> Any:
    """Like `helper`, with no reference counting. Integer arguments are all int64, so it is compiled only once."""
    dispatcher = numba.jit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)

    def widen(argument: Any) -> Any:
        return types.int64 if isinstance(argument, types.Integer | types.IntEnumMember) else types.unliteral(argument)

    retype_calls(dispatcher, widen)
    return dispatcher


def compile_for_c(function: Callable[..., Any], result: Any, fingerprint: str, label: str) -> Any:
    """`function(core, *integers)` with C's calling convention, from the disk cache if it is there."""
    parameters = (CORE_TYPE, *[types.int64] * (function.__code__.co_argcount - 1))
    cache = KernelCache(f"{function.__module__}.{function.__qualname__}", fingerprint)
    return cached_cfunc(function, (parameters, result), OPTIONS, cache, lambda: compiling(label))


class Service:
    """A function that a core calls. It takes the core and integers, and returns an integer."""

    def __init__(self, function: Callable[..., int]) -> None:
        self.name = function.__name__
        self.arity = function.__code__.co_argcount
        self._function = function

    @functools.cached_property
    def compiled(self) -> Any:
        return compile_for_c(self._function, types.int64, family_fingerprint("cluster"), f"cluster {self.name}")

    @property
    def direct_address(self) -> int:
        """Past the C wrapper, which doubles the cost of a call."""
        return unwrapped_address(self.compiled)
