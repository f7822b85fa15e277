"""Decides when the tile must carry an int16 sum out of its 32 bits.

The filters alone decide, for the worst image there could be: every few steps for bell-shaped int16 data, at every step
for full-scale data, and hardly ever for int8.

An image with no negative value, as a ReLU leaves, is *centred*: it is staged less `CENTRE`, which halves its largest
magnitude and so doubles the steps between carries. Each result then gets back `CENTRE` times the sum of its column.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.ir import FLOAT64, INT8, INT32, array_data, call_llvm, first_lanes, pointer_at, type_suffix
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.matrix.tile import TILE_WORDS

# After a carry a sum lies in [-2^16, -1]. That leaves room for any one step, even 2 * (-2^15)^2, or for any steps whose
# filter magnitudes add up to the budget.
_MAGNITUDE_BUDGET = 2**16 - 2
CENTRE = 2**14

_LINE = ir.VectorType(INT32, TILE_WORDS)


def _constant(value: int) -> Any:
    return _LINE([value] * TILE_WORDS)


def _pair_at(builder: Any, words: Any, step: Any, width: Any) -> list[Any]:
    """The two int16 of each column at one step of a panel, and zeros past its width."""
    line = builder.load(pointer_at(builder, words, builder.mul(step, width), _LINE), align=4)
    line = builder.select(first_lanes(builder, width, TILE_WORDS), line, _constant(0))
    return [builder.ashr(half, _constant(16)) for half in (line, builder.shl(line, _constant(16)))]


@inline
def centred(word: int, is_centred: bool) -> int:
    """Take `CENTRE` from both halves of a word: add it, which cannot carry, and flip the sign bits."""
    both = (CENTRE | CENTRE << 16) * is_centred
    return (word + both) ^ (both << 1)


@intrinsic
def mark_carries(_: Any, panel: Any, width: Any, marks: Any, is_centred: Any) -> Any:
    """Mark each step of an integer panel before which some column has used up its budget, and the first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        words, mark_array = array_data(context, builder, panel, arguments[0]), arguments[2]
        mark_array = context.make_array(marks)(context, builder, mark_array)
        budget = builder.select(arguments[3], _constant(2 * _MAGNITUDE_BUDGET), _constant(_MAGNITUDE_BUDGET))
        spent = cgutils.alloca_once_value(builder, builder.add(budget, _constant(1)))
        with cgutils.for_range(builder, mark_array.nitems) as loop:
            magnitudes = (
                call_llvm(builder, f"llvm.abs.{type_suffix(_LINE)}", _LINE, value, cgutils.false_bit)
                for value in _pair_at(builder, words, loop.index, arguments[1])
            )
            cost = builder.add(*magnitudes)
            total = builder.add(builder.load(spent), cost)
            over = builder.bitcast(builder.icmp_signed(">", total, budget), ir.IntType(TILE_WORDS))
            carry = cgutils.is_true(builder, over)
            builder.store(builder.zext(carry, INT8), builder.gep(mark_array.data, [loop.index]))
            builder.store(builder.select(carry, cost, total), spent)

    return types.void(panel, types.int64, marks, types.boolean), generate


@intrinsic
def add_centring_losses(_: Any, panel: Any, width: Any, steps: Any, losses: Any) -> Any:
    """Add to a line of float64 what centring takes from each column's sum over these steps."""
    doubles = ir.VectorType(FLOAT64, TILE_WORDS)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        words, total = (
            array_data(context, builder, panel, arguments[0]),
            cgutils.alloca_once_value(builder, _LINE(None)),
        )
        with cgutils.for_range(builder, arguments[2]) as loop:
            pair = _pair_at(builder, words, loop.index, arguments[1])
            builder.store(builder.add(builder.load(total), builder.add(*pair)), total)
        line = pointer_at(builder, array_data(context, builder, losses, arguments[3]), INT32(0), doubles)
        loss = builder.fmul(builder.sitofp(builder.load(total), doubles), doubles([float(CENTRE)] * TILE_WORDS))
        builder.store(builder.fadd(builder.load(line, align=8), loss), line, align=8)

    return types.void(panel, types.int64, types.int64, losses), generate
