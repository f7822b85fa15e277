"""Global average pooling. One sum is a chain of dependent additions, so each lane of a vector sums a plane."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.ir import FLOAT32, INT64, array_data, lane_constants, pointer_at
from xpusim.kernels.base.vector import CACHE_LINE_BYTES, Vector, lane_count, prefetch, splat, store
from xpusim.kernels.windows.geometry import Axis

_ABREAST = lane_count(4)
# Elements taken from each plane at a time: 16 bytes, within which shuffles are cheap.
_RUN = 4


def suits_whole_planes(planes: int, rows: Axis, columns: Axis) -> bool:
    return (
        planes >= _ABREAST and rows.inputs * columns.inputs >= _RUN and _is_one_window(rows) and _is_one_window(columns)
    )


def _is_one_window(axis: Axis) -> bool:
    return axis.outputs == axis.dilation == 1 and axis.size == axis.inputs and axis.pad_before == 0


@intrinsic
def _load_across(_: Any, x: Any, position: Any, area: Any) -> Any:
    """A run of elements from each of several planes, as vectors that have a lane for each plane."""
    vectors = types.UniTuple(Vector(types.float32, _ABREAST), _RUN)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = array_data(context, builder, x, values[0])
        starts = (builder.add(values[1], builder.mul(values[2], INT64(plane))) for plane in range(_ABREAST))
        runs = [
            builder.load(pointer_at(builder, data, start, ir.VectorType(FLOAT32, _RUN)), align=1) for start in starts
        ]
        # Every fourth plane goes in the same vector, which leaves a 4x4 transposition in each 16 bytes.
        while len(runs) > _RUN:
            half = [(runs[index], runs[index + _RUN]) for index in range(len(runs)) if index // _RUN % 2 == 0]
            runs = [builder.shuffle_vector(*pair, lane_constants(range(2 * pair[0].type.count))) for pair in half]
        zips = [
            lane_constants(lane // 4 * 4 + first + lane % 4 // 2 + lane % 2 * _ABREAST for lane in range(_ABREAST))
            for first in (0, 2)
        ]
        for _round in range(2):
            runs = [builder.shuffle_vector(*pair, picks) for pair in zip(runs[:2], runs[2:]) for picks in zips]
        return context.make_tuple(builder, vectors, runs)

    return vectors(x, types.intp, types.intp), emit


@kernel
def average_whole_planes(part: int, parts: int, x: np.ndarray, y: np.ndarray) -> None:
    area, groups = x.size // len(x), -(-len(x) // _ABREAST)
    for group in range(groups * part // parts, groups * (part + 1) // parts):
        # The last group steps back over its neighbour so that it is whole, and so does a plane's last run.
        plane = min(group * _ABREAST, len(x) - _ABREAST)
        totals = splat(np.float32(0))
        for position in range(0, area - _RUN + 1, _RUN):
            upcoming = (plane + 2 * _ABREAST) * area + position * _ABREAST
            for line in range(0, _RUN * _ABREAST, CACHE_LINE_BYTES // 4):
                prefetch(x, upcoming + line)
            first, second, third, fourth = _load_across(x, plane * area + position, area)
            totals = totals + first + second + third + fourth
        last_run = _load_across(x, (plane + 1) * area - _RUN, area)
        for index in range(_RUN - area % _RUN, _RUN):
            totals = totals + last_run[index]
        store(y, plane, totals / splat(np.float32(area)))
