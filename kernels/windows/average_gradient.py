"""The vector path of average pooling's gradient, in which each input element gathers its windows' shares.

Elements whose positions agree modulo the stride form a phase. They are covered by the same taps, so in a plane of
shares ringed with zeros each of those taps is a fixed offset.
"""

import functools
from typing import NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import claimed_runs
from xpusim.kernels.base.vector import aligned_empty, lane_count, lanes, load, load_first, prefetch, read, splat, store
from xpusim.kernels.windows.divisors import Divisors, divide
from xpusim.kernels.windows.geometry import Axis
from xpusim.kernels.windows.staging import TILE_ROWS, clear, round_up, unstage_row


class Phases(NamedTuple):
    """Positions in the plane of shares, and in a row of sums that is split by phase."""

    shares_size: int
    shares_pitch: int
    first_share: int
    tap_offsets: np.ndarray  # By phase, and in tap order within each.
    phase_starts: np.ndarray
    row_stride: int
    column_stride: int
    phase_width: int
    column_offsets: np.ndarray


def _cover(axis: Axis, unit: int) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Each tap's phase and offset, the zeros that lie before the shares, and the extent of both together."""
    windows_back, phases = np.divmod(np.arange(axis.size) * axis.dilation - axis.pad_before, axis.stride)
    margin = max(int(windows_back[-1]), 0)
    reach = round_up(-(-axis.inputs // axis.stride), unit) - int(windows_back[0])
    return phases, margin - windows_back, margin, round_up(margin + max(reach, round_up(axis.outputs, unit)), unit)


@functools.lru_cache(maxsize=64)
def phases_of(rows: Axis, columns: Axis) -> Phases:
    """Only for geometry that has a staged layout, which bounds these sizes too."""
    row_phases, row_offsets, top, height = _cover(rows, TILE_ROWS)
    column_phases, column_offsets, left, pitch = _cover(columns, lane_count(4))
    phases = np.add.outer(row_phases * columns.stride, column_phases).ravel()
    order = np.argsort(phases, kind="stable")
    phase_width = round_up(-(-columns.inputs // columns.stride), lane_count(4))
    in_phase, column_phase = np.divmod(np.arange(columns.inputs), columns.stride)
    return Phases(
        shares_size=height * pitch,
        shares_pitch=pitch,
        first_share=top * pitch + left,
        tap_offsets=np.add.outer(row_offsets * pitch, column_offsets).ravel()[order],
        phase_starts=np.searchsorted(phases[order], np.arange(rows.stride * columns.stride + 1)),
        row_stride=rows.stride,
        column_stride=columns.stride,
        phase_width=phase_width,
        column_offsets=column_phase * phase_width + in_phase,
    )


@inline
def _stage_shares(dy: np.ndarray, plane: int, divisors: Divisors, shares: np.ndarray, phases: Phases) -> None:
    _, height, width = dy.shape
    for row in range(height):
        for column in range(0, width, lanes(dy)):
            gradients = load_first(dy, (plane * height + row) * width + column, width - column, splat(np.float32(0)))
            target = phases.first_share + row * phases.shares_pitch + column
            store(shares, target, divide(gradients, divisors, row, column))


@inline
def _sum_tile(
    shares: np.ndarray, phases: Phases, tile: int, row_phase: int, sums: np.ndarray, dx: np.ndarray, upcoming: int
) -> None:
    """Fill `sums` with a tile of rows of one phase, and prefetch as much of dx from `upcoming` on."""
    pitch, sums_pitch = phases.shares_pitch, phases.column_stride * phases.phase_width
    for column_phase in range(phases.column_stride):
        phase = row_phase * phases.column_stride + column_phase
        for column in range(0, phases.phase_width, lanes(shares)):
            target = column_phase * phases.phase_width + column
            prefetch(dx, upcoming + TILE_ROWS * target)
            prefetch(dx, upcoming + TILE_ROWS * target + 2 * lanes(dx))
            first = second = third = fourth = splat(np.float32(0))
            for tap in range(read(phases.phase_starts, phase), read(phases.phase_starts, phase + 1)):
                source = tile * pitch + column + read(phases.tap_offsets, tap)
                first, second = first + load(shares, source), second + load(shares, source + pitch)
                third, fourth = third + load(shares, source + 2 * pitch), fourth + load(shares, source + 3 * pitch)
            store(sums, target, first)
            store(sums, target + sums_pitch, second)
            store(sums, target + 2 * sums_pitch, third)
            store(sums, target + 3 * sums_pitch, fourth)


@inline
def _add_plane(shares: np.ndarray, phases: Phases, sums: np.ndarray, dx: np.ndarray, plane: int) -> None:
    _, height, width = dx.shape
    row_stride, sums_pitch = phases.row_stride, phases.column_stride * phases.phase_width
    for tile in range(0, -(-height // row_stride), TILE_ROWS):
        for row_phase in range(row_stride):
            upcoming = (plane * height + (tile + TILE_ROWS) * row_stride + row_phase * TILE_ROWS) * width
            _sum_tile(shares, phases, tile, row_phase, sums, dx, upcoming)
            for index in range(TILE_ROWS):
                row = (tile + index) * row_stride + row_phase
                if row < height:
                    start = (plane * height + row) * width
                    unstage_row(sums, index * sums_pitch, phases.column_stride, phases.column_offsets, dx, start, True)


@kernel
def add_average_gradient(
    part: int, parts: int, dy: np.ndarray, dx: np.ndarray, phases: Phases, divisors: Divisors, next_plane: np.ndarray
) -> None:
    sums_pitch = phases.column_stride * phases.phase_width
    shares, sums = aligned_empty(phases.shares_size, dy.dtype), aligned_empty(TILE_ROWS * sums_pitch, dy.dtype)
    clear(shares, np.float32(0))
    for first_plane, end_plane in claimed_runs(next_plane, len(dx), parts):
        for plane in range(first_plane, end_plane):
            _stage_shares(dy, plane, divisors, shares, phases)
            _add_plane(shares, phases, sums, dx, plane)
