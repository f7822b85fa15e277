"""Takes a panel's results to the output, and finishes them while they are in cache."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import helper, inline
from xpusim.kernels.base.ir import FLOAT32, INT32, INT64, array_data, broadcast, call_llvm, pointer_at, type_suffix
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.matrix.quantisation import MAGNITUDE_BITS
from xpusim.kernels.matrix.squares import SQUARE, transpose_square
from xpusim.kernels.matrix.tile import TILE_WORDS

_ABSENT = np.empty(0, np.float32)


class Finish(NamedTuple):
    """A result is `product + bias[column] + branch`, raised to `floor`. The arrays are flat, or empty if absent."""

    bias: np.ndarray
    branch: np.ndarray  # It may be the output itself, but not overlap it otherwise.
    floor: np.float32

    @classmethod
    def of(cls, bias: np.ndarray | None, branch: np.ndarray | None, is_rectified: bool) -> "Finish":
        bias, branch = (_ABSENT if addend is None else addend.reshape(-1) for addend in (bias, branch))
        return cls(bias, branch, np.float32(0 if is_rectified else -np.inf))


UNFINISHED = Finish.of(None, None, is_rectified=False)


def finish_plainly(out: np.ndarray, finish: Finish) -> None:
    """Of a whole output, whose axis 1 is the columns."""
    with np.errstate(all="ignore"):
        if finish.bias.size:
            out += finish.bias.reshape(-1, *[1] * (out.ndim - 2))
        if finish.branch.size:
            out += finish.branch.reshape(out.shape)
        out[out < finish.floor] = finish.floor


class Destination(NamedTuple):
    """The output, and what a thread needs to store a task's rows in it."""

    out: np.ndarray
    column_pitch: int
    branch: np.ndarray
    floor: np.float32
    row_offsets: np.ndarray
    stretch_ends: np.ndarray  # For each row, the first after it that does not follow on in `out`.
    turned: np.ndarray  # Room for a panel's results, column by column.
    largest: np.ndarray  # The bits of the largest magnitudes so far, in `SQUARE` lanes and one more.


@helper
def new_destination(out: np.ndarray, column_pitch: int, finish: Finish, task_rows: int) -> Destination:
    offsets, ends = np.empty(task_rows, np.int64), np.empty(task_rows, np.int64)
    turned, largest = np.empty((task_rows + SQUARE) * TILE_WORDS, np.float32), np.zeros(SQUARE + 1, np.int32)
    return Destination(out, column_pitch, finish.branch, finish.floor, offsets, ends, turned, largest)


@inline
def find_stretches(to: Destination, rows: int) -> None:
    end = rows
    for row in range(rows - 1, -1, -1):
        write(to.stretch_ends, row, end)
        if row and read(to.row_offsets, row - 1) + 1 != read(to.row_offsets, row):
            end = row


@inline
def store_panel(values: np.ndarray, rows: int, width: int, to: Destination, start: int) -> None:
    """`start` is where the panel's first column begins in the output.

    `values` has a line for each row, and room for a last square. It is used up.
    """
    out, column_pitch, branch, floor, offsets, ends, turned, largest = to
    if column_pitch == 1:
        for row in range(rows):
            _store(values, row * TILE_WORDS, width, out, start + read(offsets, row), branch, floor, largest)
        return
    pitch = rows + -rows % SQUARE
    for row in range(0, rows, SQUARE):
        for column in range(0, width, SQUARE):
            transpose_square(values, row * TILE_WORDS + column, TILE_WORDS, turned, column * pitch + row, pitch)
    # Columns often lie a power of two apart, where they evict each other, so each is finished before the next.
    are_apart = rows > 1 and read(ends, 1) == 2  # As in a strided transposed convolution.
    for column in range(width):
        source, target = column * pitch, start + column * column_pitch
        if are_apart and not branch.size:
            _store(turned, source, rows, values, 0, branch, floor, largest)
            for row in range(rows):
                write(out, target + read(offsets, row), read(values, row))
            continue
        row = 0
        while row < rows:
            end = read(ends, row)
            _store(turned, source + row, end - row, out, target + read(offsets, row), branch, floor, largest)
            row = end


@intrinsic
def _store(
    _: Any, values: Any, start: Any, count: Any, out: Any, out_at: Any, branch: Any, floor: Any, largest: Any
) -> Any:
    """Finish and store some neighbours, in whole vectors and then one by one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target, addend, most = (
            array_data(context, builder, signature.args[index], arguments[index]) for index in (0, 3, 5, 7)
        )
        _, start, count, _, out_at, _, floor, _ = arguments
        has_branch = cgutils.is_true(builder, context.make_array(branch)(context, builder, arguments[5]).nitems)

        def store_range(first: Any, end: Any, lanes: int, most_at: int) -> None:
            floats, words = ir.VectorType(FLOAT32, lanes), ir.VectorType(INT32, lanes)
            home, floors = pointer_at(builder, most, INT64(most_at), words), broadcast(builder, floor, lanes)
            bits = cgutils.alloca_once_value(builder, builder.load(home, align=4))
            with cgutils.for_range_slice(builder, first, end, INT64(lanes)) as (index, _):
                at, product = builder.add(out_at, index), pointer_at(builder, source, builder.add(start, index), floats)
                total = cgutils.alloca_once_value(builder, builder.load(product, align=4))
                with builder.if_then(has_branch):
                    added = builder.load(pointer_at(builder, addend, at, floats), align=4)
                    builder.store(builder.fadd(builder.load(total), added), total)
                result = builder.load(total)
                result = builder.select(builder.fcmp_ordered("<", result, floors), floors, result)
                builder.store(result, pointer_at(builder, target, at, floats), align=4)
                magnitude = builder.and_(builder.bitcast(result, words), words([MAGNITUDE_BITS] * lanes))
                larger = call_llvm(builder, f"llvm.smax.{type_suffix(words)}", words, builder.load(bits), magnitude)
                builder.store(larger, bits)
            builder.store(builder.load(bits), home, align=4)

        whole = builder.and_(count, INT64(-SQUARE))
        for first, end, lanes, most_at in ((INT64(0), whole, SQUARE, 0), (whole, count, 1, SQUARE)):
            with builder.if_then(builder.icmp_signed("<", first, end)):
                store_range(first, end, lanes, most_at)

    integer = types.int64
    return types.void(values, integer, integer, out, integer, branch, types.float32, largest), generate
