"""Takes a panel's results to the output, and finishes them while they are in cache."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.ir import FLOAT32, INT32, INT64, array_data, broadcast, call_llvm, pointer_at, type_suffix
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.matrix.quantisation import MAGNITUDE_BITS
from xpusim.kernels.matrix.squares import SQUARE, transposed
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
    out: np.ndarray
    branch: np.ndarray
    floor: np.float32
    largest: np.ndarray  # The bits of the largest magnitudes stored so far, one for each lane of a square.
    column_pitch: int
    row_offsets: np.ndarray  # Of a task's rows. They ascend.


@inline
def store_panel(values: np.ndarray, rows: int, width: int, to: Destination, start: int) -> None:
    """`values` has a line for each row. `start` is where the panel's first column begins in the output."""
    offsets, column_pitch = to.row_offsets, to.column_pitch
    whole_columns, largest = width - width % SQUARE, np.int32(0)
    if column_pitch == 1:
        for row in range(rows):
            for column in range(0, whole_columns, SQUARE):
                _store_line(values, row * TILE_WORDS + column, to, start + read(offsets, row) + column)
    elif _is_adjacent(offsets, 0, rows) or _is_adjacent(offsets, SQUARE, rows):
        # Columns often lie a power of two apart, where they evict each other, so each is finished before the next.
        for first_column in range(0, whole_columns, SQUARE):
            row = 0
            while row < rows:
                source = row * TILE_WORDS + first_column
                target = start + read(offsets, row) + first_column * column_pitch
                if _is_adjacent(offsets, row, rows):
                    _store_square(values, source, to, target)
                    row += SQUARE
                else:
                    for column in range(SQUARE):
                        largest = max(largest, _store_one(values, source + column, to, target + column * column_pitch))
                    row += 1
    else:
        whole_columns = 0
    for column in range(whole_columns, width):
        for row in range(rows):
            target = start + read(offsets, row) + column * column_pitch
            largest = max(largest, _store_one(values, row * TILE_WORDS + column, to, target))
    write(to.largest, 0, max(read(to.largest, 0), largest))


@inline
def _is_adjacent(offsets: np.ndarray, first_row: int, rows: int) -> bool:
    last_row = first_row + SQUARE - 1
    return last_row < rows and read(offsets, last_row) - read(offsets, first_row) == SQUARE - 1


@inline
def _store_one(values: np.ndarray, source: int, to: Destination, target: int) -> np.int32:
    """Returns the bits of its magnitude."""
    total = read(values, source) + read(to.branch, target) if to.branch.size else read(values, source)
    result = to.floor if total < to.floor else total
    write(to.out, target, result)
    return np.int32(np.float32(result).view(np.int32) & MAGNITUDE_BITS)


def _storer(is_square: bool) -> Any:
    """As `_store_one`, for `SQUARE` columns of one row, or for a square whose rows are neighbours in the output."""
    floats, words = (ir.VectorType(element, SQUARE) for element in (FLOAT32, INT32))

    @intrinsic
    def store(_: Any, values: Any, source: Any, to: Any, target: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            fields = Destination(*cgutils.unpack_tuple(builder, arguments[2]))
            out, branch, largest = (
                context.make_array(to[index])(context, builder, fields[index]) for index in (0, 1, 3)
            )
            first = builder.gep(array_data(context, builder, values, arguments[0]), [arguments[1]])
            numbers = range(SQUARE if is_square else 1)
            rows = [pointer_at(builder, first, INT64(row * TILE_WORDS), floats) for row in numbers]
            lines = [builder.load(row, align=4) for row in rows]
            if is_square:
                lines = transposed(builder, lines)
            totals = [cgutils.alloca_once_value(builder, line) for line in lines]
            places = [builder.add(arguments[3], builder.mul(fields.column_pitch, INT64(column))) for column in numbers]
            with builder.if_then(cgutils.is_true(builder, branch.nitems)):
                for total, place in zip(totals, places):
                    added = builder.load(pointer_at(builder, branch.data, place, floats), align=4)
                    builder.store(builder.fadd(builder.load(total), added), total)
            floors, home = broadcast(builder, fields.floor, SQUARE), builder.bitcast(largest.data, words.as_pointer())
            bits = builder.load(home, align=4)
            for total, place in zip(map(builder.load, totals), places):
                result = builder.select(builder.fcmp_ordered("<", total, floors), floors, total)
                builder.store(result, pointer_at(builder, out.data, place, floats), align=4)
                magnitude = builder.and_(builder.bitcast(result, words), words(MAGNITUDE_BITS))
                bits = call_llvm(builder, f"llvm.smax.{type_suffix(words)}", words, bits, magnitude)
            builder.store(bits, home, align=4)

        return types.void(values, types.int64, to, types.int64), generate

    return store


_store_line, _store_square = _storer(is_square=False), _storer(is_square=True)
