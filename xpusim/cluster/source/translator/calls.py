"""Expands the calls of the card's instructions, and refuses any other call that could reach memory."""

from xpusim.cluster.source.intrinsics.catalogue import BY_SYMBOL
from xpusim.cluster.source.ir.model import Instruction, Unsupported, Value
from xpusim.cluster.source.names import plain_name
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.translator.guards import END_OF_CODE
from xpusim.cluster.source.translator.printf import PRINTF, expand_printf
from xpusim.cluster.source.undefined import SERVICE_PREFIX, is_math
from xpusim.kernels.cluster import scheduler
from xpusim.kernels.cluster.layout import SCALAR_OPS, VECTOR_OPS

_TRAPS = {
    "llvm.trap": "__builtin_trap()",
    "llvm.debugtrap": "__builtin_debugtrap()",
    END_OF_CODE: "code that must be unreachable, such as the end of a function that has to return a value",
}
_HINTS = ("llvm.assume", "llvm.prefetch", "llvm.var.annotation", "llvm.invariant")
_LEFT_TO_OTHER_PASSES = ("xpusim.", "llvm.lifetime.", "llvm.stack", "llvm.memcpy", "llvm.memmove", "llvm.memset")
_HOSTS_OWN = ("llvm.x86.", "llvm.read")


def refuse_unknown_calls(emit: Emitter) -> None:
    for call in emit.function:
        callee = call.callee
        if not callee or callee in BY_SYMBOL or callee in (PRINTF, *_TRAPS):
            continue
        if callee.startswith("%") or emit.module.defines(callee):
            raise Unsupported(call.place, "xpusim cannot follow this call through a pointer or a virtual function")
        if callee.startswith(SERVICE_PREFIX):
            raise Unsupported(call.place, "another release of xpusim compiled this kernel, so compile it again")
        is_arithmetic = is_math(callee) or (callee.startswith("llvm.") and not callee.startswith(_HOSTS_OWN))
        has_pointers = any(each.type.lane.kind == "pointer" for each in (call.result, *call.operands))
        if not callee.startswith(_HINTS + _LEFT_TO_OTHER_PASSES) and (has_pointers or not is_arithmetic):
            raise Unsupported(call.place, f"xpusim cannot check a call of {plain_name(callee)}")


def expand_calls(emit: Emitter) -> None:
    emit.rewrite(lambda each: each.callee in _TRAPS or each.callee.startswith((SERVICE_PREFIX, *_HINTS)), _expand)


def _expand(emit: Emitter, call: Instruction) -> Value | None:
    if intrinsic := BY_SYMBOL.get(call.callee):
        emit.describe(intrinsic.name, intrinsic.site_kind)
        emit.count(SCALAR_OPS, intrinsic.scalar_ops)
        emit.count(VECTOR_OPS, intrinsic.vector_ops)
        return intrinsic.expand(emit, call)
    if call.callee == PRINTF:
        return expand_printf(emit, call)
    if call.callee in _TRAPS:
        emit.describe(_TRAPS[call.callee])
        emit.service(scheduler.trap)
    return None
