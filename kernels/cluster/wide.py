"""Steps on a whole vector at once. As loops they would be unrolled into scalar code, several times slower."""

import functools
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import FLOAT32, INT32, INT64, call_llvm, compare
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.cluster.layout import LANES, REGISTER_WORDS

FLOATS, INTEGERS = ir.VectorType(FLOAT32, LANES), ir.VectorType(INT32, LANES)


class Operation(IntEnum):
    """From `eq` on, the result is a mask."""

    add = 0
    sub = 1
    mul = 2
    mac = 3
    max = 4
    min = 5
    and_ = 6
    or_ = 7
    xor = 8
    eq = 9
    neq = 10
    lt = 11
    le = 12


_COMPARISONS = {Operation.eq: "==", Operation.neq: "!=", Operation.lt: "<", Operation.le: "<="}


def apply_to_lanes(builder: Any, operation: Operation, load: Callable[[int], Any]) -> Any:
    """`load` gives an operand by its number. A comparison gives its mask as a word."""
    left, right = load(0), load(1)
    if operation in _COMPARISONS:
        holds = compare(builder, _COMPARISONS[operation], left, right)
        return builder.zext(builder.bitcast(holds, ir.IntType(LANES)), INT64)
    if operation in (Operation.max, Operation.min):  # A number beats NaN.
        is_better = compare(builder, ">" if operation is Operation.max else "<", right, left)
        return builder.select(builder.or_(is_better, compare(builder, "!=", left, left)), right, left)
    if operation is Operation.mac:
        return call_llvm(builder, "llvm.fma.v16f32", FLOATS, left, right, load(2))
    return getattr(builder, f"f{operation.name}" if left.type == FLOATS else operation.name)(left, right)


@intrinsic
def compute_lanes(_: Any, registers: Any, operation: Any, is_float: Any) -> Any:
    """Work on the registers at this address. Arithmetic replaces the first; a comparison returns its mask."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def register(vector_type: Any, index: int) -> Any:
            return builder.inttoptr(builder.add(values[0], INT64(4 * REGISTER_WORDS * index)), vector_type.as_pointer())

        def load(vector_type: Any, index: int) -> Any:
            return builder.load(register(vector_type, index), align=4)

        mask, done = cgutils.alloca_once_value(builder, INT64(0)), builder.append_basic_block()
        switch = builder.switch(builder.add(builder.shl(values[1], INT64(1)), values[2]), done)
        for each in Operation:
            is_bitwise = each in (Operation.and_, Operation.or_, Operation.xor)
            for vector_type in (FLOATS,) if each is Operation.mac else (INTEGERS, FLOATS)[: 2 - is_bitwise]:
                builder.position_at_end(builder.append_basic_block())
                switch.add_case(INT64(2 * each + (vector_type == FLOATS)), builder.block)
                result = apply_to_lanes(builder, each, functools.partial(load, vector_type))
                if each in _COMPARISONS:
                    builder.store(result, mask)
                else:
                    builder.store(result, register(vector_type, 0), align=4)
                builder.branch(done)
        builder.position_at_end(done)
        return builder.load(mask)

    return types.int64(types.int64, types.int64, types.int64), emit
