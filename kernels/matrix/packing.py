"""Copies the operands into the words that the tile reads."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.matrix.geometry import Correlation, list_offsets
from xpusim.kernels.matrix.planning import Phase, Staging
from xpusim.kernels.matrix.tile import TILE_WORDS, mark_carries

_PACKING_DEPTH = 256


@kernel
def stage_image(
    part: int,
    parts: int,
    bits: np.ndarray,
    correlation: Correlation,
    staging: Staging,
    words: np.ndarray,
) -> None:
    """Copy the staging box out of each plane, with zeros for padding. 16-bit channels are joined in pairs."""
    items, image = correlation.items, correlation.image
    depth, height, width = correlation.image_size
    box_depth, box_height, box_width = staging.size
    front, top, left = staging.corner
    per_word = 4 // bits.itemsize
    skipped = max(0, -left)
    run = min(box_width, width - left) - skipped
    planes = correlation.groups * items * staging.channel_words
    for plane in range(planes * part // parts, planes * (part + 1) // parts):
        channel = plane % staging.channel_words * per_word
        sample = plane // staging.channel_words
        source_plane = sample // items * image.group + sample % items * image.outer + channel * image.inner
        paired = per_word == 2 and channel + 1 < correlation.channels
        target_plane = plane * staging.pitches.inner
        for index in range(staging.pitches.inner):
            words[np.uint64(target_plane + index)] = 0
        for z in range(max(0, front), min(depth, front + box_depth)):
            for y in range(max(0, top), min(height, top + box_height)):
                source = source_plane + (z * height + y) * width + left + skipped
                target = target_plane + ((z - front) * box_height + y - top) * box_width + skipped
                if paired:
                    for x in range(run):
                        partner = bits[np.uint64(source + image.inner + x)]
                        words[np.uint64(target + x)] = bits[np.uint64(source + x)] | partner << 16
                else:
                    for x in range(run):
                        words[np.uint64(target + x)] = bits[np.uint64(source + x)]


def _read_word(filters: np.ndarray, source: int, partner: int) -> Any:
    """The bits of a 32-bit value, or an int16 beside the one `partner` elements on (0 for none)."""


@overload(_read_word)
def _read_word_of_type(filters: Any, source: Any, partner: Any) -> Any:
    def float_bits(filters: Any, source: Any, partner: Any) -> Any:
        return np.float32(filters[np.uint64(source)]).view(np.uint32)

    def integer_bits(filters: Any, source: Any, partner: Any) -> Any:
        return np.uint32(filters[np.uint64(source)])

    def pair(filters: Any, source: Any, partner: Any) -> Any:
        second = np.uint16(filters[np.uint64(source + partner)]) * np.uint16(partner != 0)
        return np.uint32(np.uint16(filters[np.uint64(source)]) | second << 16)

    return {types.float32: float_bits, types.int32: integer_bits, types.int16: pair}[filters.dtype]


@kernel
def pack_filters(
    part: int, parts: int, filters: np.ndarray, phase: Phase, panels: np.ndarray, carries: np.ndarray
) -> None:
    """Lay out each panel of up to `TILE_WORDS` columns as [depth][column], and for int16 mark its carries."""
    depth = phase.filter_depth.length
    group_panels = -(-phase.columns // TILE_WORDS)
    all_panels = phase.groups * group_panels
    sources = np.empty(_PACKING_DEPTH, np.int64)
    jobs = -(-depth // _PACKING_DEPTH) * all_panels
    listed = -1
    for job in range(jobs * part // parts, jobs * (part + 1) // parts):
        block, panel = divmod(job, all_panels)
        first_step = block * _PACKING_DEPTH
        steps = min(_PACKING_DEPTH, depth - first_step)
        if block != listed:
            list_offsets(phase.filter_depth, first_step, steps, sources)
            listed = block
        group, first_column = panel // group_panels, panel % group_panels * TILE_WORDS
        width = min(TILE_WORDS, phase.columns - first_column)
        source = group * phase.filters.group + first_column * phase.filters.outer
        target = panels[(group * phase.columns + first_column) * depth + first_step * width :]
        paired_steps = phase.paired_depth - first_step
        if phase.filters.outer == 1:
            for step in range(steps):
                line, partner = source + sources[step], phase.filters.inner if step < paired_steps else 0
                for column in range(width):
                    target[np.uint64(step * width + column)] = _read_word(filters, line + column, partner)
        else:
            for column in range(width):
                line = source + column * phase.filters.outer
                for step in range(steps):
                    partner = phase.filters.inner if step < paired_steps else 0
                    target[np.uint64(step * width + column)] = _read_word(filters, line + sources[step], partner)
        if carries.size:
            marks_at = panel * depth + first_step
            mark_carries(target, width, carries[marks_at : marks_at + steps])
