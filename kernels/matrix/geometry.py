"""The one computation that every product reduces to, and where its operands lie.

    out[group, item, column, position] = the sum, over channel and then tap, of
        image[group, item, channel, origin + position * stride + tap * dilation] * filters[group, column, channel, tap]

Taps that fall outside the image are left out. Seen as a matrix product, a *row* is an (item, position) and
a step of *depth* is a (channel, tap). A *pitch* is the distance between neighbours in a flat array.
"""

from typing import NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import helper


class Axis(NamedTuple):
    """One spatial axis. The defaults describe an axis that is not there."""

    positions: int = 1
    taps: int = 1
    origin: int = 0
    stride: int = 0
    dilation: int = 0
    out_start: int = 0
    out_pitch: int = 0
    filter_start: int = 0
    filter_pitch: int = 0


class Pitches(NamedTuple):
    """The pitches of an array's three leading indices, in the order of the formula above."""

    group: int
    outer: int
    inner: int


class Correlation(NamedTuple):
    """All but the spatial axes, of which there are always three."""

    groups: int
    items: int
    channels: int
    columns: int
    image_size: tuple[int, ...]
    image: Pitches
    filters: Pitches
    out: Pitches


# The phases of each axis. Every combination is computed. Only a strided transposed convolution has more than one:
# there, a phase is a set of outputs that use the same taps.
Phases = tuple[tuple[Axis, ...], ...]


class Arithmetic(NamedTuple):
    zero: np.float32 | np.float64 | np.int64  # Its type is that of the sums.
    scale: np.float32  # Applied to each sum, once it is rounded to float32.


class Walk(NamedTuple):
    """The offsets of a four-deep loop nest, outermost first."""

    start: int
    length: int
    extents: tuple[int, ...]
    pitches: tuple[int, ...]


@helper
def list_offsets(walk: Walk, first: int, count: int, offsets: np.ndarray) -> None:
    """Write the offsets of `count` steps of the walk, from step `first` on."""
    _, depth, height, width = walk.extents
    line, x = first // width, first % width
    plane, y = line // height, line % height
    outer, z = plane // depth, plane % depth
    line_start = walk.start + outer * walk.pitches[0] + z * walk.pitches[1] + y * walk.pitches[2]
    for step in range(count):
        offsets[step] = line_start + x * walk.pitches[3]
        x += 1
        if x == width:
            x, y = 0, y + 1
            if y == height:
                y, z = 0, z + 1
                if z == depth:
                    z, outer = 0, outer + 1
            line_start = walk.start + outer * walk.pitches[0] + z * walk.pitches[1] + y * walk.pitches[2]
