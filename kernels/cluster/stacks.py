"""Gives each core of a compiled kernel a stack of its own, so that it can stop at a barrier from any depth of calls.

libc's `makecontext` starts a stack. Later switches use `_setjmp` and `_longjmp`, because `swapcontext` makes a system
call that takes fifty times as long.
"""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import INT32, INT64
from xpusim.kernels.base.numba_internals import cgutils

STACK_BYTES = 320 << 10
GUARD_BYTES = 64 << 10
"""A whole page on any host."""
_PROT_NONE = 0
_CONTEXT_BYTES = 8 << 10
_libc = ctypes.CDLL(None)


class _Context(ctypes.Structure):
    """How `ucontext_t` begins."""

    _fields_ = [(name, ctypes.c_int64) for name in ("flags", "link", "stack", "stack_flags", "stack_bytes")]


def prepare_stack(address: int, skew: int, function: int, argument: int) -> int:
    """Make the STACK_BYTES at `address` a stack, and return a context on it that calls `function(argument)`.

    That must never return. The stack grows down towards a guard, so an overflow faults before it reaches a neighbour.
    It leaves `skew` bytes at its top unused.
    """
    if _libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(GUARD_BYTES), _PROT_NONE):
        raise MemoryError
    bottom, top = address + GUARD_BYTES, address + STACK_BYTES - _CONTEXT_BYTES - skew
    context = _Context.from_address(top)
    _libc.getcontext(ctypes.byref(context))
    context.link, context.stack, context.stack_bytes = 0, bottom, top - bottom
    _libc.makecontext(ctypes.byref(context), ctypes.c_void_p(function), 1, ctypes.c_void_p(argument))
    return top


def _switch_through(jump: str) -> Any:
    def define(module: Any) -> Any:
        function = cgutils.get_or_insert_function(
            module, ir.FunctionType(ir.VoidType(), [INT64, INT64]), f"save.{jump}"
        )
        if function.is_declaration:
            function.linkage = "internal"
            function.attributes.add("noinline")
            save = cgutils.get_or_insert_function(module, ir.FunctionType(INT32, [INT64]), "_setjmp")
            save.attributes.add("returns_twice")
            leave = cgutils.get_or_insert_function(module, ir.FunctionType(INT32, [INT64, INT32]), jump)
            builder = ir.IRBuilder(function.append_basic_block())
            with builder.if_then(builder.icmp_signed("==", builder.call(save, function.args[:1]), INT32(0))):
                builder.call(leave, [function.args[1], INT32(1)])
            builder.ret_void()
        return function

    @intrinsic
    def switch(_: Any, here: Any, there: Any) -> Any:
        """Save this place in the jump buffer at `here`, and go on from `there`."""

        def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
            builder.call(define(builder.module), values)

        return types.void(types.int64, types.int64), emit

    return switch


switch_to_saved, switch_to_new = _switch_through("_longjmp"), _switch_through("setcontext")


@intrinsic
def call_address(_: Any, function: Any, argument: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], ir.FunctionType(ir.VoidType(), [INT64]).as_pointer()), values[1:])

    return types.void(types.int64, types.int64), emit
