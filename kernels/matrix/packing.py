"""Copies the operands into the words that the tile reads."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.matrix.geometry import Pitches, list_offsets
from xpusim.kernels.matrix.planning import Phase, Staging
from xpusim.kernels.matrix.tile import TILE_WORDS

_PACKING_DEPTH = 128


@kernel
def stage_image(
    part: int,
    parts: int,
    bits: np.ndarray,
    counts: tuple[int, int, int],
    image_size: tuple[int, int, int],
    image: Pitches,
    staging: Staging,
    words: np.ndarray,
) -> None:
    """Copy the staging box out of each plane, with zeros for padding. 16-bit channels are joined in pairs."""
    groups, items, channels = counts
    depth, height, width = image_size
    box_depth, box_height, box_width = staging.size
    front, top, left = staging.corner
    per_word = 4 // bits.itemsize
    skipped = max(0, -left)
    run = min(box_width, width - left) - skipped
    planes = groups * items * staging.channel_words
    for plane in range(planes * part // parts, planes * (part + 1) // parts):
        channel = plane % staging.channel_words * per_word
        sample = plane // staging.channel_words
        source_plane = sample // items * image.group + sample % items * image.outer + channel * image.inner
        paired = per_word == 2 and channel + 1 < channels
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
    """The bits of a float, or two integers side by side."""


@overload(_read_word)
def _read_word_of_type(filters: Any, source: Any, partner: Any) -> Any:
    def float_bits(filters: Any, source: Any, partner: Any) -> Any:
        return np.float32(filters[np.uint64(source)]).view(np.uint32)

    def pair(filters: Any, source: Any, partner: Any) -> Any:
        return np.uint32(np.uint16(filters[np.uint64(source)]) | np.uint16(filters[np.uint64(partner)]) << 16)

    return float_bits if filters.dtype == types.float32 else pair


@kernel
def pack_filters(part: int, parts: int, filters: np.ndarray, phase: Phase, split: bool, panels: np.ndarray) -> None:
    """Lay out each panel of columns as [depth][column], or when `split` as [depth][high, low][column]."""
    depth = phase.filter_depth.length
    halves = 2 if split else 1
    panel_width = TILE_WORDS // halves
    group_panels = -(-phase.columns // panel_width)
    blocks = -(-depth // _PACKING_DEPTH)
    sources = np.empty(_PACKING_DEPTH, np.int64)
    jobs = blocks * phase.groups * group_panels
    listed = -1
    for job in range(jobs * part // parts, jobs * (part + 1) // parts):
        block, panel = divmod(job, phase.groups * group_panels)
        first_step = block * _PACKING_DEPTH
        steps = min(_PACKING_DEPTH, depth - first_step)
        if block != listed:
            list_offsets(phase.filter_depth, first_step, steps, sources)
            listed = block
        group, first_column = panel // group_panels, panel % group_panels * panel_width
        width = min(panel_width, phase.columns - first_column)
        source = group * phase.filters.group + first_column * phase.filters.outer
        target = ((group * phase.columns + first_column) * depth + first_step * width) * halves
        for step in range(steps):
            # A channel with no partner is repeated: the image has zeros there.
            partner = phase.filters.inner if first_step + step < phase.paired_depth else 0
            for column in range(width):
                place = source + sources[step] + column * phase.filters.outer
                _put_word(_read_word(filters, place, place + partner), panels, target + column, width, split)
            target += width * halves


@inline
def _put_word(word: int, panels: np.ndarray, target: int, width: int, split: bool) -> None:
    if split:
        first, second = np.int16(word), np.int16(word >> 16)
        panels[np.uint64(target)] = np.uint16(first + 128 >> 8) | np.uint16(second + 128 >> 8) << 16
        panels[np.uint64(target + width)] = np.uint16(np.int8(first)) | np.uint16(np.int8(second)) << 16
    else:
        panels[np.uint64(target)] = word
