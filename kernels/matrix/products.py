"""Each product, described as a correlation.

Operands are two float32 arrays or two `Quantised`, C-contiguous and channels first. Results are float32 and are
overwritten. Sizes come from the arrays, and padding adds nothing to a sum, even opposite an infinity.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.window import Window
from xpusim.kernels.matrix import subpixels
from xpusim.kernels.matrix.arrangement import Arrangement, arrange
from xpusim.kernels.matrix.correlate import correlate, unpack
from xpusim.kernels.matrix.geometry import Axis, Correlation, Pitches
from xpusim.kernels.matrix.quantisation import Multiplicand, Quantised
from xpusim.kernels.matrix.scratch import scratch
from xpusim.kernels.matrix.storing import UNFINISHED, Finish
from xpusim.kernels.matrix.thin import MOST_THIN_ROWS, multiply_thin

Shape = tuple[int, ...]

_remembered = functools.lru_cache(maxsize=256)


def matmul(
    a: Multiplicand, b: Multiplicand, out: np.ndarray, transpose_a: bool = False, transpose_b: bool = False
) -> None:
    """`out = a @ b`, where either operand may be stored transposed.

    A third, leading axis makes a batch of products. An operand with a batch of 1, or none, is shared by all.
    """
    arrangement = _arrange_matmul(a.shape, b.shape, out.shape, transpose_a, transpose_b)
    has_fixed_order = isinstance(a, Quantised) and a.integers.dtype == np.int32
    is_thin = len(a.shape) == len(b.shape) == out.ndim == 2 and len(out) <= MOST_THIN_ROWS
    if is_thin and not (transpose_a or has_fixed_order):
        left, right, arithmetic = unpack(a, b)
        columns = right if transpose_b else _kept_transposed(b)
        if columns is not None:
            run_parallel(multiply_thin, columns.size, left, columns, arithmetic.scale, out)
            return
    correlate(arrangement, a, b, out)


def _kept_transposed(b: Multiplicand) -> np.ndarray | None:
    """Transposing pays only if the result is kept."""
    if not isinstance(b, Quantised) or b.recall is None:
        return None
    integers = b.integers
    return b.recall("transposed", integers.nbytes, lambda is_kept: integers.T.copy() if is_kept else None)


def convolve(
    x: Multiplicand, weight: Multiplicand, y: np.ndarray, window: Window, groups: int, finish: Finish = UNFINISHED
) -> float | None:
    """Compute `y` [n, f, *out] from `x` [n, c, *in] and `weight` [f, c / groups, *taps].

    Returns the largest magnitude in `y`, if it saw that in passing.
    """
    return correlate(_arrange_forward(x.shape, weight.shape, y.shape, window, groups), x, weight, y, finish)


def convolve_transposed(y: Multiplicand, weight: Multiplicand, x: np.ndarray, window: Window, groups: int) -> None:
    """The adjoint of `convolve` in `x`."""
    arrangement = _arrange_transposed(x.shape, weight.shape, y.shape, window, groups)
    if (
        isinstance(weight, Quantised)
        and weight.integers.dtype == np.int16
        and groups == 1
        and subpixels.saves_work(weight.shape, x.shape, window)
    ):
        filters, unstrided = subpixels.phase_filters(weight.integers, window)
        phases = scratch((len(x), len(filters), *subpixels.positions(x.shape, window)), np.float32)
        convolve(y, weight._replace(integers=filters, recall=None), phases, unstrided, 1)
        subpixels.interleave(phases, x, window)
        return
    if arrangement.outputs < x.size:
        x.fill(0)
    if arrangement.outputs:
        correlate(arrangement, y, weight, x)


def filter_gradient(x: Multiplicand, y: Multiplicand, weight_out: np.ndarray, window: Window, groups: int) -> None:
    """The adjoint of `convolve` in `weight`."""
    correlate(_arrange_filter_gradient(x.shape, weight_out.shape, y.shape, window, groups), x, y, weight_out)


@_remembered
def _arrange_matmul(a: Shape, b: Shape, out: Shape, transpose_a: bool, transpose_b: bool) -> Arrangement:
    (a_batch, *a_matrix), (b_batch, *b_matrix), (batch, *out_matrix) = ((1, *shape)[-3:] for shape in (a, b, out))
    rows, depth = a_matrix[::-1] if transpose_a else a_matrix
    b_depth, columns = b_matrix[::-1] if transpose_b else b_matrix
    if depth != b_depth or out_matrix != [rows, columns] or not {a_batch, b_batch} <= {1, batch}:
        raise ValueError(f"matrices of shapes {a} and {b} have no product of shape {out}")
    # A transposed `a` is one image with a pixel for each row; otherwise each row is an image of one pixel.
    items, pixels = (1, rows) if transpose_a else (rows, 1)
    # A shared `b` is packed only once if the batch counts as more items.
    groups, items = (1, batch * items) if b_batch < a_batch else (batch, items)
    b_pitch = depth * columns if b_batch > 1 else 0
    return _arrange(
        (groups, items, depth, columns),
        (pixels,),
        image=Pitches(rows * depth if a_batch > 1 else 0, pixels * depth, pixels),
        filters=Pitches(b_pitch, depth, 1) if transpose_b else Pitches(b_pitch, 1, columns),
        out=Pitches(rows * columns, pixels * columns, 1),
        phases=[(Axis(positions=pixels, stride=1, out_pitch=columns),)],
    )


@_remembered
def _arrange_forward(x: Shape, weight: Shape, y: Shape, window: Window, groups: int) -> Arrangement:
    batch, channels, filters = _group_sizes(x, weight, y, groups)
    return _arrange(
        (groups, batch, channels, filters),
        x[2:],
        image=_activation_pitches(x, groups),
        filters=_weight_pitches(weight, groups),
        out=_activation_pitches(y, groups),
        phases=_single_phases(y, weight, window.pad_before, window.stride, window.dilation),
    )


@_remembered
def _arrange_filter_gradient(x: Shape, weight: Shape, y: Shape, window: Window, groups: int) -> Arrangement:
    """`y` slides over `x`: batch and channels trade places, as do stride and dilation."""
    batch, channels, filters = _group_sizes(x, weight, y, groups)
    return _arrange(
        (groups, channels, batch, filters),
        x[2:],
        image=_swapped(_activation_pitches(x, groups)),
        filters=_swapped(_activation_pitches(y, groups)),
        out=_swapped(_weight_pitches(weight, groups)),
        phases=_single_phases(weight, y, window.pad_before, window.dilation, window.stride),
    )


@_remembered
def _arrange_transposed(x: Shape, weight: Shape, y: Shape, window: Window, groups: int) -> Arrangement:
    batch, channels, filters = _group_sizes(x, weight, y, groups)
    return _arrange(
        (groups, batch, filters, channels),
        y[2:],
        image=_activation_pitches(y, groups),
        filters=_swapped(_weight_pitches(weight, groups)),
        out=_activation_pitches(x, groups),
        phases=[_transposed_phases(x, weight, window, axis) for axis in range(len(x) - 2)],
    )


def _single_phases(out: Shape, filters: Shape, pads: Shape, strides: Shape, dilations: Shape) -> list[tuple[Axis, ...]]:
    return [
        (
            Axis(
                positions=out[2 + axis],
                taps=filters[2 + axis],
                origin=-pads[axis],
                stride=strides[axis],
                dilation=dilations[axis],
                out_pitch=math.prod(out[3 + axis :]),
                filter_pitch=math.prod(filters[3 + axis :]),
            ),
        )
        for axis in range(len(out) - 2)
    ]


def _transposed_phases(x: Shape, weight: Shape, window: Window, axis: int) -> tuple[Axis, ...]:
    """Positions of `x` a stride apart are reached by the same taps, which read `y` backwards."""
    size, taps = x[2 + axis], weight[2 + axis]
    x_pitch, weight_pitch = math.prod(x[3 + axis :]), math.prod(weight[3 + axis :])
    stride, dilation = window.stride[axis], window.dilation[axis]
    common = math.gcd(stride, dilation)
    tap_step = stride // common
    phases = []
    for first_tap in range(min(taps, tap_step)):
        strides_ahead, first = divmod(first_tap * dilation - window.pad_before[axis], stride)
        if first < size:
            phase = Axis(
                positions=len(range(first, size, stride)),
                taps=len(range(first_tap, taps, tap_step)),
                origin=-strides_ahead,
                stride=1,
                dilation=-dilation // common,
                out_start=first * x_pitch,
                out_pitch=stride * x_pitch,
                filter_start=first_tap * weight_pitch,
                filter_pitch=tap_step * weight_pitch,
            )
            phases.append(phase)
    return tuple(phases)


def _arrange(
    counts: tuple[int, int, int, int],
    image_size: Shape,
    *,
    image: Pitches,
    filters: Pitches,
    out: Pitches,
    phases: Sequence[tuple[Axis, ...]],
) -> Arrangement:
    """`counts` are the groups, items, channels and columns."""
    absent = 3 - len(image_size)
    all_phases = ((Axis(),),) * absent + tuple(phases)
    return arrange(Correlation(*counts, (1,) * absent + image_size, image, filters, out), all_phases)


def _group_sizes(x: Shape, weight: Shape, y: Shape, groups: int) -> tuple[int, int, int]:
    """The batch, and the channels and filters of one group."""
    ranks_agree = len(x) == len(weight) == len(y)
    if not ranks_agree or x[1] != weight[1] * groups or y[:2] != (x[0], weight[0]) or weight[0] % groups:
        raise ValueError(f"shapes {x}, {weight} and {y} are not those of a convolution in {groups} groups")
    return x[0], weight[1], weight[0] // groups


def _activation_pitches(shape: Shape, groups: int) -> Pitches:
    sample = math.prod(shape[1:])
    return Pitches(sample // groups, sample, math.prod(shape[2:]))


def _weight_pitches(shape: Shape, groups: int) -> Pitches:
    return Pitches(math.prod(shape) // groups, math.prod(shape[1:]), math.prod(shape[2:]))


def _swapped(pitches: Pitches) -> Pitches:
    return Pitches(pitches.group, pitches.inner, pitches.outer)
