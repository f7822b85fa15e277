"""Works out, from shapes alone, how a correlation is laid out for the kernels.

The kernels multiply 32-bit *words*. A word holds one 32-bit value, or the int16 values of two neighbouring channels.

Where each group has a single column, as in a depthwise layer, the groups themselves become the columns. The image is
then *interleaved*: in place of each word stands a line of words, one for each group of a panel.
"""

import functools
import math
from typing import NamedTuple

from xpusim.kernels.base.vector import CACHE_LINE_BYTES
from xpusim.kernels.matrix.geometry import Axis, Correlation, Phases, Pitches, Walk
from xpusim.kernels.matrix.squares import SQUARE
from xpusim.kernels.matrix.tile import TILE_WORDS

# A padded image may be this many times as large as all three arrays together, or this small.
_MOST_GROWTH = 16
_ALWAYS_AFFORDABLE = 1 << 16

CACHE_LINE_WORDS = CACHE_LINE_BYTES // 4
# Planes that are a multiple of this apart crowd into a few cache sets.
_ALIASING_WORDS = 128


class Reach(NamedTuple):
    """The evenly spaced positions along an axis that cover all that the taps read, padding included."""

    first: int
    step: int
    length: int
    inside: tuple[int, int]  # The range of them that is not padding.


class Staging(NamedTuple):
    """The box that the taps reach, and where its copy for each word of channels lies."""

    box: tuple[Reach, ...]
    pitches: Pitches
    channel_words: int
    interleaved: bool = False
    is_whole_image: bool = False


class Arrangement(NamedTuple):
    correlation: Correlation
    phases: Phases
    outputs: int
    padded: bool
    affordable: bool
    # By channels per word. None where the image can be read as it lies.
    staging: dict[int, Staging | None]


class Phase(NamedTuple):
    """One matrix product for each group. The image's offsets count words or their lines, and the others elements."""

    groups: int
    columns: int
    image_group_pitch: int
    image_panel_pitch: int
    image_rows: Walk
    image_depth: Walk
    filters: Pitches
    filter_depth: Walk
    paired_depth: int  # The steps after these belong to a last channel that has no partner.
    out: Pitches
    out_rows: Walk


def arrange(correlation: Correlation, phases: Phases) -> Arrangement:
    groups, items, channels, columns, image_size = correlation[:5]
    outputs = groups * items * columns * math.prod(sum(axis.positions for axis in axes) for axes in phases)
    if not outputs:
        return Arrangement(correlation, phases, 0, False, False, {})
    box = tuple(map(_reach, phases, image_size))
    box_size = math.prod(reach.length for reach in box)
    padded = any(reach.inside != (0, reach.length) for reach in box)
    taps = math.prod(sum(axis.taps for axis in axes) for axes in phases)
    elements = outputs + groups * channels * (items * math.prod(image_size) + columns * taps)
    affordable = groups * items * channels * box_size <= _MOST_GROWTH * elements + _ALWAYS_AFFORDABLE

    interleaved = columns == 1 and 2 * groups >= TILE_WORDS and 2 * box_size >= SQUARE
    needs_copy = padded or interleaved or any(reach.step > 1 for reach in box)
    in_place = {
        1: not needs_copy and correlation.image.inner % _ALIASING_WORDS != 0,
        2: not needs_copy and correlation.image.inner == 1 and _is_all_pairs(correlation),
    }
    staging = {
        per_word: None if in_place[per_word] else _lay_out_staging(correlation, box, per_word, interleaved)
        for per_word in in_place
    }
    return Arrangement(correlation, phases, outputs, padded, affordable, staging)


def _reach(phases: tuple[Axis, ...], size: int) -> Reach:
    ends = [
        axis.origin + position * axis.stride + tap * axis.dilation
        for axis in phases
        for position in (0, axis.positions - 1)
        for tap in (0, axis.taps - 1)
    ]
    first = min(ends)
    moves = [axis.stride for axis in phases if axis.positions > 1] + [axis.dilation for axis in phases if axis.taps > 1]
    step = math.gcd(*moves, *(axis.origin - first for axis in phases)) or 1
    length = (max(ends) - first) // step + 1
    return Reach(first, step, length, (max(0, -(first // step)), min(length, -((first - size) // step))))


def _is_all_pairs(correlation: Correlation) -> bool:
    return not (correlation.channels % 2 or correlation.image.group % 2 or correlation.image.outer % 2)


def _lay_out_staging(correlation: Correlation, box: tuple[Reach, ...], per_word: int, interleaved: bool) -> Staging:
    plane = math.prod(reach.length for reach in box)
    if interleaved:
        plane += -plane % SQUARE
    if plane % _ALIASING_WORDS == 0:
        plane += CACHE_LINE_WORDS
    words = -(-correlation.channels // per_word)
    pitches = Pitches(correlation.items * words * plane, words * plane, plane)
    return Staging(box, pitches, words, interleaved, box == _whole(correlation.image_size))


def _whole(image_size: tuple[int, ...]) -> tuple[Reach, ...]:
    return tuple(Reach(0, 1, size, (0, size)) for size in image_size)


@functools.lru_cache(maxsize=1024)
def arrange_phase(correlation: Correlation, staging: Staging | None, axes: tuple[Axis, ...], per_word: int) -> Phase:
    groups, items, channels, columns, image_size, image, filters, out = correlation
    if staging is None:
        pitches = Pitches(image.group // per_word, image.outer // per_word, image.inner)
        staging = Staging(_whole(image_size), pitches, channels // per_word)
    _, height, width = (reach.length for reach in staging.box)
    in_box = list(zip(axes, staging.box, (height * width, width, 1)))
    origin = sum((axis.origin - reach.first) // reach.step * pitch for axis, reach, pitch in in_box)
    strides = [axis.stride // reach.step * pitch for axis, reach, pitch in in_box]
    dilations = [axis.dilation // reach.step * pitch for axis, reach, pitch in in_box]
    rows = (items, *(axis.positions for axis in axes))
    depth = (staging.channel_words, *(axis.taps for axis in axes))
    filter_pitches = (filters.inner * per_word, *(axis.filter_pitch for axis in axes))
    group_pitch, panel_pitch = staging.pitches.group, 0
    if staging.interleaved:
        groups, columns, group_pitch, panel_pitch = 1, groups, 0, group_pitch
        filters, out = Pitches(0, filters.group, filters.inner), Pitches(0, out.outer, out.group)
    return Phase(
        groups=groups,
        columns=columns,
        image_group_pitch=group_pitch,
        image_panel_pitch=panel_pitch,
        image_rows=_walk(origin, rows, (staging.pitches.outer, *strides)),
        image_depth=_walk(0, depth, (staging.pitches.inner, *dilations)),
        filters=filters,
        filter_depth=_walk(sum(axis.filter_start for axis in axes), depth, filter_pitches),
        paired_depth=channels // 2 * math.prod(depth[1:]),
        out=out,
        out_rows=_walk(sum(axis.out_start for axis in axes), rows, (out.outer, *(axis.out_pitch for axis in axes))),
    )


def _walk(start: int, extents: tuple[int, ...], pitches: tuple[int, ...]) -> Walk:
    """Loops of one step are moved outermost, where they cost nothing."""
    loops = [(extent, pitch) for extent, pitch in zip(extents, pitches) if extent > 1]
    return Walk(start, math.prod(extents), *zip(*[(1, 0)] * (4 - len(loops)), *loops))
