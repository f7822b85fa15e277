"""Vectors of sixteen lanes on every instruction set, so that a sum's order does not depend on the CPU."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import Kernel, inline
from xpusim.kernels.base.ir import (
    INT32,
    array_data,
    broadcast,
    call_llvm,
    first_lanes,
    lane_constants,
    pointer_at,
    type_suffix,
)
from xpusim.kernels.base.vector import Vector

PACK = 16


@intrinsic
def pack_of(_: Any, scalar: Any) -> Any:
    pack = Vector(types.unliteral(scalar), PACK)
    return pack(pack.element), lambda _, builder, __, values: broadcast(builder, values[0], PACK)


@intrinsic
def load_pack(_: Any, array: Any, position: Any, count: Any, rest: Any) -> Any:
    """Up to `count` elements, converted to the type of the pack `rest`, which gives the other lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored, wanted = context.get_value_type(Vector(array.dtype, PACK)), values[3].type
        pointer = pointer_at(builder, array_data(context, builder, array, values[0]), values[1], stored)
        mask = first_lanes(builder, values[2], PACK)
        name = f"llvm.masked.load.{type_suffix(stored)}.p0"
        loaded = call_llvm(builder, name, stored, pointer, INT32(1), mask, stored(None))
        if isinstance(array.dtype, types.Float):
            convert = builder.fpext
        else:
            convert = builder.sitofp if isinstance(rest.element, types.Float) else builder.sext
        return builder.select(mask, convert(loaded, wanted), values[3])

    return rest(array, types.intp, types.intp, rest), emit


@intrinsic
def _rotated(_: Any, pack: Any, distance: Any) -> Any:
    if not isinstance(distance, types.IntegerLiteral):
        return None
    picks = lane_constants(range(distance.literal_value, distance.literal_value + PACK))
    return pack(pack, distance), lambda _, builder, __, values: builder.shuffle_vector(values[0], values[0], picks)


@intrinsic
def _first_lane(_: Any, pack: Any) -> Any:
    return pack.element(pack), lambda _, builder, __, values: builder.extract_element(values[0], INT32(0))


def lane_folder(combine: Callable[[Any, Any], Any]) -> Kernel:
    """A helper that combines a pack's lanes into one scalar."""

    @inline
    def fold_lanes(pack: Any) -> Any:
        pack = combine(pack, _rotated(pack, 8))
        pack = combine(pack, _rotated(pack, 4))
        pack = combine(pack, _rotated(pack, 2))
        return _first_lane(combine(pack, _rotated(pack, 1)))

    return fold_lanes
