"""The register tile: a few rows of the image, broadcast, against a panel of filter columns held in vectors.

A float sum is one chain of fused multiply-adds in depth order, so the tile's shape cannot change it. An int32
sum is such a chain in float64, with each product rounded before it is added.

An int16 sum runs in int32, and its upper half is *carried* out to a second int32 after each run of steps.
`carries` plans the runs, as a line of words for each. A word's upper half becomes that of its column's sums when the
run starts, and its lower half is the step at which the run ends. The line before the first run's makes up for all those
upper halves.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import (
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    array_data,
    broadcast,
    call_llvm,
    lane_constants,
    pointer_at,
    prefetch_line,
    type_suffix,
)
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.base.target import instruction_set

TILE_ROWS, SHORT_TILE_ROWS = 6, 2
_VECTORS, _LANES = {"avx512": (4, 16), "avx2": (2, 8), "portable": (2, 4)}[instruction_set()]
TILE_WORDS = _VECTORS * _LANES

_FLOATS, _DOUBLES, _WORDS = (ir.VectorType(element, _LANES) for element in (FLOAT32, FLOAT64, INT32))


def _tile_of(height: int) -> Any:
    @intrinsic
    def multiply(_: Any, operands: Any, places: Any, steps: Any, width: Any, resume: Any) -> Any:
        """Multiply `steps` of depth into the sums, on top of what they hold if `resume`.

        `operands` are the image, its row offsets, the panels, the runs, the sums and the image's depth offsets.
        `places` says where to start in each, in words for the image. Lanes past the panel's `width` get junk.
        A 2-D image is interleaved: it has a line of words, one for each lane, in place of each word.
        """
        factor_type, interleaved = operands[0].dtype, operands[0].ndim == 2
        vector_type = _FLOATS if factor_type == types.float32 else _WORDS
        is_int16 = factor_type == types.int16

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            arrays, starts = (cgutils.unpack_tuple(builder, argument) for argument in arguments[:2])
            data = [array_data(context, builder, *array) for array in zip(operands, arrays)]
            image_unit = ir.ArrayType(vector_type, _VECTORS) if interleaved else vector_type.element
            data[0] = builder.bitcast(data[0], image_unit.as_pointer())
            passed = [*(builder.gep(pointer, [start]) for pointer, start in zip(data, starts)), *arguments[2:]]
            function_type = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
            function = ir.Function(builder.module, function_type, builder.module.get_unique_name("multiply_tile"))
            function.linkage = "internal"
            # Inlined, an int16 tile has too few registers left for its pointers.
            function.attributes.add("noinline" if is_int16 else "alwaysinline")
            _define_tile(function, vector_type, is_int16=is_int16, interleaved=interleaved, height=height)
            builder.call(function, passed)

        return types.void(operands, places, types.int64, types.int64, types.boolean), generate

    return multiply


multiply_tile, multiply_short_tile = _tile_of(TILE_ROWS), _tile_of(SHORT_TILE_ROWS)


def _define_tile(function: Any, vector_type: Any, *, is_int16: bool, interleaved: bool, height: int) -> None:
    builder = ir.IRBuilder(function.append_basic_block())
    image, row_offsets, panel, runs, sums, depth_offsets, steps, width, resume = function.args
    rows = [builder.gep(image, [_element(builder, row_offsets, INT64(row))]) for row in range(height)]
    slots = height * _VECTORS
    accumulator = (
        _IntegerSums(builder, sums, slots, resume, runs) if is_int16 else _FloatSums(builder, sums, slots, resume)
    )
    next_line = cgutils.alloca_once_value(builder, panel)
    with accumulator.each_step(steps) as step:
        depth_offset = _element(builder, depth_offsets, step)
        line = builder.load(next_line)
        builder.store(builder.gep(line, [width]), next_line)
        columns = [builder.load(at, align=4) for at in _vectors_at(builder, line, vector_type, _VECTORS)]
        if not is_int16:  # That one has no instructions to spare.
            # What the next tiles read at this step. Steps lie too far apart for the hardware to foresee.
            ahead = builder.gep(builder.bitcast(builder.gep(rows[-1], [depth_offset]), INT8.as_pointer()), [INT64(64)])
            prefetch_line(builder, ahead, cache_level=1)
        for row, row_data in enumerate(rows):
            pixel = _element(builder, row_data, depth_offset)
            if interleaved:
                words = [builder.extract_value(pixel, vector) for vector in range(_VECTORS)]
            else:
                words = [broadcast(builder, pixel, _LANES)] * _VECTORS
            for slot, word, column in zip(accumulator.slots[row * _VECTORS :], words, columns):
                builder.store(_multiply_add(builder, word, column, builder.load(slot)), slot)
            _memory_barrier(builder, row_data)  # Or every row is loaded first, and the sums spill.
    for slot, home in zip(accumulator.slots, accumulator.homes):
        builder.store(builder.load(slot), home, align=4)
    builder.ret_void()


class _FloatSums:
    """Each vector of sums has a slot, which becomes a register, and a home in memory between calls."""

    def __init__(self, builder: Any, sums: Any, slots: int, resume: Any) -> None:
        self._builder = builder
        sum_type = ir.VectorType(sums.type.pointee, _LANES)
        self.homes = _vectors_at(builder, sums, sum_type, slots)
        self.slots = [cgutils.alloca_once_value(builder, sum_type(None)) for _ in range(slots)]
        with builder.if_then(resume):
            for slot, home in zip(self.slots, self.homes):
                builder.store(builder.load(home, align=4), slot)

    def each_step(self, steps: Any) -> contextlib.AbstractContextManager[Any]:
        return _rolled_loop(self._builder, INT64(0), steps)


class _IntegerSums:
    """A row of sums is a line of `low` words and then one of `upper` words, and each sum is `low + 2^16 * upper`."""

    def __init__(self, builder: Any, sums: Any, slots: int, resume: Any, runs: Any) -> None:
        self._builder = builder
        vectors = _vectors_at(builder, builder.bitcast(sums, INT32.as_pointer()), _WORDS, 2 * slots)
        lines = [vectors[start : start + _VECTORS] for start in range(0, 2 * slots, _VECTORS)]
        self.homes, self._uppers = ([vector for line in lines[first::2] for vector in line] for first in (0, 1))
        self.slots = [cgutils.alloca_once_value(builder, _WORDS(0)) for _ in range(slots)]
        self._run = cgutils.alloca_once_value(builder, runs)
        shortfalls = self._run_line()
        with builder.if_else(resume) as (resuming, starting):
            with resuming:
                for slot, home, upper, shortfall in zip(self.slots, self.homes, self._uppers, shortfalls):
                    value = builder.load(home, align=4)
                    builder.store(value, slot)
                    self._add(upper, builder.add(builder.ashr(value, _WORDS(16)), shortfall))
            with starting:
                for upper, shortfall in zip(self._uppers, shortfalls):
                    builder.store(shortfall, upper, align=4)
        self._start_run()

    @contextlib.contextmanager
    def each_step(self, steps: Any) -> Iterator[Any]:
        builder = self._builder
        first = cgutils.alloca_once_value(builder, INT64(0))
        running, carrying, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(running)
        builder.position_at_end(running)
        end = builder.zext(builder.trunc(builder.load(builder.load(self._run)), INT16), INT64)
        with _rolled_loop(builder, builder.load(first), end) as step:
            yield step
        builder.store(end, first)
        builder.cbranch(builder.icmp_signed("<", end, steps), carrying, done)
        builder.position_at_end(carrying)
        for slot, upper in zip(self.slots, self._uppers):
            self._add(upper, builder.ashr(builder.load(slot), _WORDS(16)))
        self._start_run()
        builder.branch(running)
        builder.position_at_end(done)

    def _run_line(self) -> list[Any]:
        """A vector for each slot."""
        builder = self._builder
        line = _vectors_at(builder, builder.load(self._run), _WORDS, _VECTORS)
        return [builder.load(vector, align=4) for vector in line] * (len(self.slots) // _VECTORS)

    def _start_run(self) -> None:
        builder, narrow = self._builder, ir.VectorType(INT16, 2 * _LANES)
        builder.store(builder.gep(builder.load(self._run), [INT64(TILE_WORDS)]), self._run)
        lower_then_upper = lane_constants(half + half % 2 * 2 * _LANES for half in range(2 * _LANES))
        for slot, start in zip(self.slots, self._run_line()):
            halves = (builder.bitcast(words, narrow) for words in (builder.load(slot), start))
            builder.store(builder.bitcast(builder.shuffle_vector(*halves, lower_then_upper), _WORDS), slot)

    def _add(self, upper: Any, amount: Any) -> None:
        builder = self._builder
        builder.store(builder.add(builder.load(upper, align=4), amount), upper, align=4)
        _memory_barrier(builder, self.homes[0])  # Or the uppers take the sums' registers.


def _element(builder: Any, data: Any, index: Any) -> Any:
    return builder.load(builder.gep(data, [index]), align=1)


def _vectors_at(builder: Any, data: Any, vector_type: Any, count: int) -> list[Any]:
    return [pointer_at(builder, data, INT64(index * _LANES), vector_type) for index in range(count)]


def _memory_barrier(builder: Any, pointer: Any) -> None:
    """Emits no instruction, but LLVM must assume that it changes memory, that at `pointer` included."""
    builder.asm(ir.FunctionType(ir.VoidType(), [pointer.type]), "", "r,~{memory}", [pointer], side_effect=True)


@contextlib.contextmanager
def _rolled_loop(builder: Any, first: Any, end: Any) -> Iterator[Any]:
    """Unrolled, the loop spills its sums. LLVM wants a loop's metadata to begin with itself."""
    with cgutils.for_range(builder, end, first) as steps:
        yield steps.index
        latch = builder.block
    module = builder.module
    request = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, request)
    latch.terminator.set_metadata("llvm.loop", loop)


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    if total.type == _FLOATS:
        return call_llvm(builder, f"llvm.fma.{type_suffix(_FLOATS)}", _FLOATS, left, right, total)
    if total.type == _DOUBLES:
        return builder.fadd(total, builder.fmul(*(builder.sitofp(factor, _DOUBLES) for factor in (left, right))))
    return builder.add(total, multiply_pairs(builder, left, right))


def multiply_pairs(builder: Any, left: Any, right: Any) -> Any:
    """In each lane, the sum of the two products of int16. It wraps only if all four are -2^15."""
    # LLVM recognises this shape as one instruction (pmaddwd, or vpdpwssd with an addition).
    halves = 2 * left.type.count
    narrow, wide = ir.VectorType(INT16, halves), ir.VectorType(INT32, halves)
    products = builder.mul(*(builder.sext(builder.bitcast(factor, narrow), wide) for factor in (left, right)))
    even, odd = (builder.shuffle_vector(products, products, lane_constants(range(at, halves, 2))) for at in (0, 1))
    return builder.add(even, odd)
