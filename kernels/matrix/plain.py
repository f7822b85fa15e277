"""A correlation by plain loops, which need no scratch memory and never touch the padding."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.ir import FLOAT32, FLOAT64, INT64, call_llvm
from xpusim.kernels.matrix.geometry import Arithmetic, Axis, Correlation


@intrinsic
def _add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """As in the tile: fused for float32, in float64 for int32, and exact for int16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        so_far, *factors = arguments
        if left == types.float32:
            return call_llvm(builder, "llvm.fma.f32", FLOAT32, *factors, so_far)
        if left == types.int32:
            return builder.fadd(so_far, builder.fmul(*(builder.sitofp(factor, FLOAT64) for factor in factors)))
        return builder.add(so_far, builder.mul(*(builder.sext(factor, INT64) for factor in factors)))

    return total(total, left, right), generate


@inline
def _taps_inside(axis: Axis, position: int, size: int) -> tuple[int, int, int]:
    """Where tap 0 of `position` lies, and the range of taps that fall inside the image."""
    place = axis.origin + position * axis.stride
    distance = place if axis.dilation >= 0 else size - 1 - place
    step = max(abs(axis.dilation), 1)
    return place, max(0, -(distance // step)), min(axis.taps, (size - 1 - distance) // step + 1)


@kernel
def correlate_plainly(
    part: int,
    parts: int,
    correlation: Correlation,
    axes: tuple[Axis, Axis, Axis],
    image: np.ndarray,
    filters: np.ndarray,
    arithmetic: Arithmetic,
    out: np.ndarray,
) -> None:
    groups, items, channels, columns, (depth, height, width), image_pitches, filter_pitches, out_pitches = correlation
    z_axis, y_axis, x_axis = axes
    filter_start = z_axis.filter_start + y_axis.filter_start + x_axis.filter_start
    out_start = z_axis.out_start + y_axis.out_start + x_axis.out_start
    outputs = groups * items * columns * z_axis.positions * y_axis.positions * x_axis.positions
    for output in range(outputs * part // parts, outputs * (part + 1) // parts):
        rest, x = divmod(output, x_axis.positions)
        rest, y = divmod(rest, y_axis.positions)
        rest, z = divmod(rest, z_axis.positions)
        rest, column = divmod(rest, columns)
        group, item = divmod(rest, items)
        z_place, z_first, z_stop = _taps_inside(z_axis, z, depth)
        y_place, y_first, y_stop = _taps_inside(y_axis, y, height)
        x_place, x_first, x_stop = _taps_inside(x_axis, x, width)
        total = arithmetic.zero
        for channel in range(channels):
            plane = group * image_pitches.group + item * image_pitches.outer + channel * image_pitches.inner
            taps = group * filter_pitches.group + column * filter_pitches.outer + channel * filter_pitches.inner
            for z_tap in range(z_first, z_stop):
                for y_tap in range(y_first, y_stop):
                    line = (z_place + z_tap * z_axis.dilation) * height + y_place + y_tap * y_axis.dilation
                    tap_line = filter_start + taps + z_tap * z_axis.filter_pitch + y_tap * y_axis.filter_pitch
                    for x_tap in range(x_first, x_stop):
                        pixel = image[np.uint64(plane + line * width + x_place + x_tap * x_axis.dilation)]
                        total = _add_product(total, pixel, filters[np.uint64(tap_line + x_tap * x_axis.filter_pitch)])
        out_plane = out_start + group * out_pitches.group + item * out_pitches.outer + column * out_pitches.inner
        place = out_plane + z * z_axis.out_pitch + y * y_axis.out_pitch + x * x_axis.out_pitch
        out[place] = np.float32(total) * arithmetic.scale
