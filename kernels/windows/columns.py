"""Fold and unfold, between an image [planes,h,w] and the columns [planes,kh,kw,oh,ow] of its windows."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import aligned_empty, lanes, load, load_first, read, splat, store
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.geometry import Axis, axes_of, tap_position
from xpusim.kernels.windows.staging import Layout, clear, stage, staged_layout, store_ahead, unstage_row


def unfold(image: np.ndarray, columns: np.ndarray, window: Window) -> None:
    """Copy out every tap of every window; padding gives 0."""
    axes = axes_of(window, image.shape[1:], columns.shape[3:])
    if layout := staged_layout(*axes, image.itemsize):
        run_parallel(_unfold, columns.size, image, columns, layout)
    else:
        run_parallel(_plain_unfold, columns.size, image, columns, *axes)


def fold(columns: np.ndarray, image: np.ndarray, window: Window) -> None:
    """Overwrite each element of the image with the sum, in tap order, of the taps that fall on it."""
    axes = axes_of(window, image.shape[1:], columns.shape[3:])
    if layout := staged_layout(*axes, image.itemsize):
        run_parallel(_fold, columns.size, columns, image, layout)
    else:
        image.fill(0)
        run_parallel(_plain_fold, columns.size, columns, image, *axes)


@kernel
def _unfold(part: int, parts: int, image: np.ndarray, columns: np.ndarray, layout: Layout) -> None:
    planes, _, _, height, width = columns.shape
    first_plane, end_plane = planes * part // parts, planes * (part + 1) // parts
    position, end = first_plane * (columns.size // planes), end_plane * (columns.size // planes)
    zero = image.dtype.type(0)
    staged = aligned_empty(layout.size, image.dtype)
    clear(staged, zero)
    for plane in range(first_plane, end_plane):
        stage(image, plane, staged, layout, zero)
        for tap in range(layout.tap_offsets.size):
            for row in range(height):
                source = read(layout.tap_offsets, tap) + row * layout.output_pitch
                for column in range(0, width, lanes(image)):
                    store_ahead(columns, position + column, load(staged, source + column), end)
                position += width


@kernel
def _fold(part: int, parts: int, columns: np.ndarray, image: np.ndarray, layout: Layout) -> None:
    planes, _, _, height, width = columns.shape
    step, zero = lanes(image), image.dtype.type(0)
    vectors, tail = divmod(width, step)
    staged = aligned_empty(layout.size, image.dtype)
    for plane in range(planes * part // parts, planes * (part + 1) // parts):
        clear(staged, zero)
        source = plane * (columns.size // planes)
        for tap in range(layout.tap_offsets.size):
            for row in range(height):
                target = read(layout.tap_offsets, tap) + row * layout.output_pitch
                for _ in range(vectors):
                    store(staged, target, load(staged, target) + load(columns, source))
                    source, target = source + step, target + step
                if tail:
                    store(staged, target, load(staged, target) + load_first(columns, source, tail, splat(zero)))
                    source += tail
        for row in range(image.shape[1]):
            staged_row = layout.first_row + row * layout.input_pitch
            start = (plane * image.shape[1] + row) * image.shape[2]
            unstage_row(staged, staged_row, layout.stride, layout.column_offsets, image, start, False)


@kernel
def _plain_unfold(part: int, parts: int, image: np.ndarray, columns: np.ndarray, down: Axis, across: Axis) -> None:
    for plane in range(len(image) * part // parts, len(image) * (part + 1) // parts):
        for tap_row, tap_column, row, column in np.ndindex(columns.shape[1:]):
            image_row, image_column = tap_position(down, row, tap_row), tap_position(across, column, tap_column)
            is_real = 0 <= image_row < down.inputs and 0 <= image_column < across.inputs
            value = image[plane, image_row, image_column] if is_real else image.dtype.type(0)
            columns[plane, tap_row, tap_column, row, column] = value


@kernel
def _plain_fold(part: int, parts: int, columns: np.ndarray, image: np.ndarray, down: Axis, across: Axis) -> None:
    for plane in range(len(image) * part // parts, len(image) * (part + 1) // parts):
        for tap_row, tap_column, row, column in np.ndindex(columns.shape[1:]):
            image_row, image_column = tap_position(down, row, tap_row), tap_position(across, column, tap_column)
            if 0 <= image_row < down.inputs and 0 <= image_column < across.inputs:
                image[plane, image_row, image_column] += columns[plane, tap_row, tap_column, row, column]
