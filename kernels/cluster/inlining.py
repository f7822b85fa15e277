"""Builds shortcuts: the usual case of a service, as LLVM code that goes into its caller.

A call costs several times as much as a local access or a vector's arithmetic. A shortcut first requires all that it
needs, and changes nothing until then, so that the service can take over any other case from its start.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from xpusim.kernels.base.ir import INT8, INT32, INT64, call_llvm, compare
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.cluster.layout import (
    BUFFER,
    BUFFER_MASK,
    BUFFER_SHIFT,
    CORE,
    FIRST_GROUP,
    FIRST_LOCAL,
    IN_FLIGHT,
    INCOMING,
    LOADED,
    OFFSET_SHIFT,
    STORED,
    UNWRITTEN,
    Use,
    field_offset,
)

MOST_INLINED_SITES = 256
"""A kernel with more sites calls its shortcuts, as inlining them all would triple the time to compile it."""


class CoreCode:
    """Emits reads and updates of a core's record. Addresses are 64-bit integers."""

    def __init__(self, builder: Any, core: Any) -> None:
        self.builder, self.core = builder, core

    def at(self, address: Any, pointee: Any, offset: int = 0) -> Any:
        byte = self.builder.gep(self.builder.inttoptr(address, INT8.as_pointer()), [INT64(offset)])
        return self.builder.bitcast(byte, pointee.as_pointer())

    def _within(self, region: str, access: Any) -> Any:
        """Tell LLVM that regions never overlap, so that it can keep a core's fields in registers across stores."""
        node = self.builder.module.add_metadata
        kind = node([region, node(["cluster machine"])])
        access.set_metadata("tbaa", node([kind, kind, INT64(0)]))
        return access

    def load(self, region: str, place: Any) -> Any:
        return self._within(region, self.builder.load(place, align=1))

    def store(self, region: str, place: Any, value: Any) -> None:
        self._within(region, self.builder.store(value, place, align=1))

    def read(self, address: Any, record: np.dtype, field: str) -> Any:
        """A field that only services change."""
        return self.load("tables", self.at(address, INT64, field_offset(record, field)))

    def get(self, field: str) -> Any:
        return self.load("core", self.at(self.core, INT64, field_offset(CORE, field)))

    def set(self, field: str, value: Any) -> None:
        self.store("core", self.at(self.core, INT64, field_offset(CORE, field)), value)

    def _add(self, region: str, words: Any, index: Any, amount: Any) -> None:
        place = self.builder.gep(words, [index])
        self.store(region, place, self.builder.add(self.load(region, place), amount))

    def count(self, counter: Any, amount: Any) -> None:
        self._add("core", self.at(self.core, INT64, field_offset(CORE, "counts")), counter, amount)

    def tally(self, line: Any, counter: Any, amount: Any) -> None:
        columns = self.at(self.core, INT64, field_offset(CORE, "tallies"))
        self._add("tallies", self.at(self.load("core", self.builder.gep(columns, [counter])), INT64), line, amount)


class Shortcut(CoreCode):
    def __init__(self, builder: Any, core: Any, detour: Any) -> None:
        super().__init__(builder, core)
        self._detour = detour

    def require(self, left: Any, symbol: str, right: Any) -> None:
        """Go on only if the comparison holds. `right` may be a Python integer."""
        builder, onward = self.builder, self.builder.append_basic_block()
        holds = compare(builder, symbol, left, left.type(int(right)) if isinstance(right, int) else right)
        builder.cbranch(holds, onward, self._detour).set_weights([1000, 1])
        builder.position_at_end(onward)

    def require_bits(self, word: Any, mask: int, bits: int) -> None:
        self.require(self.builder.and_(word, INT64(mask)), "==", bits)

    def choose(self, word: Any, choices: Sequence[int], emit: Callable[[int], Any]) -> Any:
        """What `emit` gives for the choice that `word` has to equal. For a constant, LLVM keeps only that one."""
        builder, joined = self.builder, self.builder.append_basic_block()
        switch, result = builder.switch(word, self._detour), ir.IRBuilder(joined).phi(INT64)
        for choice in choices:
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(INT64(choice), builder.block)
            result.add_incoming(emit(choice), builder.block)
            builder.branch(joined)
        builder.position_at_end(joined)
        return result

    def copy(self, target: Any, source: Any, size: Any) -> None:
        cgutils.raw_memcpy(self.builder, self.at(target, INT8), self.at(source, INT8), size, 1)

    def touch(self, use: Use, pointer: Any, size: int) -> Any:
        """The usual access: local, aligned to its size, and with nothing to report. Gives the address of its bytes.

        It notes the access, so nothing may be required after it.
        """
        builder = self.builder
        buffer_id = builder.and_(builder.lshr(pointer, INT64(BUFFER_SHIFT)), INT64(BUFFER_MASK))
        offset = builder.ashr(pointer, INT64(OFFSET_SHIFT))
        self.require(buffer_id, ">=", FIRST_LOCAL)
        self.require_bits(offset, -1 << 63 | size - 1, 0)
        distance = builder.mul(builder.sub(buffer_id, INT64(FIRST_GROUP)), INT64(BUFFER.itemsize))
        buffer = builder.add(self.get("buffers"), distance)
        self.require(self.read(buffer, BUFFER, "uses"), "!=", 0)
        self.require(builder.add(offset, INT64(size)), "<=", self.read(buffer, BUFFER, "size"))
        position = builder.add(self.read(buffer, BUFFER, "start"), offset)

        def each(bits: int) -> Any:
            return ir.VectorType(INT8, size)([bits] * size)

        forbidden, added = (INCOMING | UNWRITTEN, LOADED) if use == Use.READ else (IN_FLIGHT, STORED)
        place = self.at(builder.add(self.get("local_flags"), position), ir.VectorType(INT8, size))
        flags = self.load("flags", place)
        self.require(builder.bitcast(builder.and_(flags, each(forbidden)), ir.IntType(8 * size)), "==", 0)
        kept = flags if use == Use.READ else builder.and_(flags, each(~UNWRITTEN))
        self.store("flags", place, builder.or_(kept, each(added)))

        for field, extreme, edge in (("unfenced_low", "smin", 0), ("unfenced_high", "smax", size)):
            edges = self.get(field), builder.add(position, INT64(edge))
            self.set(field, call_llvm(builder, f"llvm.{extreme}.i64", INT64, *edges))
        return builder.add(self.get("local_data"), position)


def define_shortcut(
    module: Any, name: str, signature: Any, usual: Callable[..., Any], detour: Callable[..., Any], is_inlined: bool
) -> Any:
    """A function of a core and more, which gives `usual(shortcut, *more)`, or else `detour(builder, core, *more)`."""
    function = cgutils.get_or_insert_function(module, signature, name)
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("alwaysinline" if is_inlined else "noinline")
        start, other = (ir.IRBuilder(function.append_basic_block()) for _ in range(2))
        core, *more = function.args
        start.ret(usual(Shortcut(start, core, other.block), *more))
        other.ret(detour(other, core, *more))
    return function


def call_directly(builder: Any, symbol: str, words: Sequence[Any]) -> Any:
    """Call a service by Numba's convention: the result's place, then that of an exception, which none raises."""
    result = cgutils.alloca_once(builder, INT64)
    call_llvm(builder, symbol, INT32, result, result, *words).attributes.add("nounwind")
    return builder.load(result)
