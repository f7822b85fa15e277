"""Decides when the tile must carry an int16 sum out of its 32 bits.

The filters alone decide, for the worst image there could be: every few steps for bell-shaped int16 data, at every step
for full-scale data, and hardly ever for int8. An image with no negative value, as a ReLU leaves, needs fewer, since
positive and negative filter values then cannot add up.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from xpusim.kernels.base.ir import INT8, INT32, array_data, call_llvm, first_lanes, pointer_at, type_suffix
from xpusim.kernels.matrix.tile import TILE_WORDS

# After a carry a sum lies in [-2^16, -1]. That leaves room for any one step, even 2 * (-2^15)^2, or for any steps whose
# filter magnitudes add up to the budget.
_MAGNITUDE_BUDGET = 2**16 - 2


@intrinsic
def mark_carries(_: Any, panel: Any, width: Any, marks: Any, image_is_signed: Any) -> Any:
    """Mark each step of an integer panel before which some column has used up its budget, and the first."""
    line_type = ir.VectorType(INT32, TILE_WORDS)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def constant(value: int) -> Any:
            return line_type([value] * TILE_WORDS)

        def call(name: str, *operands: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.{type_suffix(line_type)}", line_type, *operands)

        def mark(costs: Callable[[list[Any]], list[Any]], budgets: int) -> None:
            spent = [cgutils.alloca_once_value(builder, constant(_MAGNITUDE_BUDGET + 1)) for _ in range(budgets)]
            with cgutils.for_range(builder, mark_array.nitems) as loop:
                line = builder.load(pointer_at(builder, words, builder.mul(loop.index, width), line_type), align=4)
                line = builder.select(in_panel, line, constant(0))
                step = costs([builder.ashr(half, constant(16)) for half in (line, builder.shl(line, constant(16)))])
                totals = [builder.add(builder.load(so_far), cost) for so_far, cost in zip(spent, step)]
                over = builder.icmp_signed(">", call("smax", totals[0], totals[-1]), constant(_MAGNITUDE_BUDGET))
                carry = cgutils.is_true(builder, builder.bitcast(over, ir.IntType(TILE_WORDS)))
                builder.store(builder.zext(carry, INT8), builder.gep(mark_array.data, [loop.index]))
                for so_far, cost, total in zip(spent, step, totals):
                    builder.store(builder.select(carry, cost, total), so_far)

        def magnitude(pair: list[Any]) -> list[Any]:
            return [builder.add(*(call("abs", value, cgutils.false_bit) for value in pair))]

        def rise_and_fall(pair: list[Any]) -> list[Any]:
            rise = builder.add(*(call("smax", value, constant(0)) for value in pair))
            return [rise, builder.sub(rise, builder.add(*pair))]

        words, width = array_data(context, builder, panel, arguments[0]), arguments[1]
        mark_array = context.make_array(marks)(context, builder, arguments[2])
        in_panel = first_lanes(builder, width, TILE_WORDS)
        with builder.if_else(arguments[3]) as (signed, never_negative):
            with signed:
                mark(magnitude, budgets=1)
            with never_negative:
                mark(rise_and_fall, budgets=2)

    return types.void(panel, types.int64, marks, types.boolean), generate
