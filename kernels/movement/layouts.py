"""Rearrangements of whole tensors, as copies between views."""

from collections.abc import Iterator, Sequence

import numpy as np

from xpusim.kernels.movement.strided import strided_copy


def broadcast(x: np.ndarray, y: np.ndarray) -> None:
    strided_copy(np.broadcast_to(x, y.shape), y)


def tile(x: np.ndarray, y: np.ndarray) -> None:
    """Each axis of `y` is taken as two: the repeats, and the axis of `x`."""
    sizes = (1,) * (y.ndim - x.ndim) + x.shape
    pairs = [pair for size, goal in zip(sizes, y.shape) for pair in ((1, goal // size), (size, size)) if pair[1] > 1]
    xshape, yshape = zip((1, 1), *pairs)
    broadcast(x.reshape(xshape), y.reshape(yshape))


def transpose(x: np.ndarray, y: np.ndarray, order: Sequence[int]) -> None:
    strided_copy(x.transpose(order), y)


def concat(whole: np.ndarray, axis: int, *pieces: np.ndarray) -> None:
    for piece, place in zip(pieces, _places(whole, axis, [each.shape[axis] for each in pieces])):
        strided_copy(piece, place)


def split(whole: np.ndarray, axis: int, sizes: Sequence[int], *pieces: np.ndarray | None) -> None:
    for piece, place in zip(pieces, _places(whole, axis, sizes)):
        if piece is not None:
            strided_copy(place, piece)


def assign(x: np.ndarray | None, value: np.ndarray | None, y: np.ndarray, kept: Sequence[range]) -> None:
    """Copy x to y, then broadcast `value` to the `kept` positions. None leaves a step out."""
    if x is not None:
        strided_copy(x, y)
    if value is not None:
        broadcast(value, _part(y, kept))


def slice_out(x: np.ndarray, y: np.ndarray, kept: Sequence[range]) -> None:
    """Copy the positions of x that are `kept` along each axis."""
    strided_copy(_part(x, kept), y)


def pad(x: np.ndarray, y: np.ndarray, kept: Sequence[range], before: Sequence[int], bits: np.unsignedinteger) -> None:
    """Put the `kept` positions of x in y, `before` elements in along each axis, and `bits` all around them."""
    for axis, (positions, start) in enumerate(zip(kept, before)):
        stop = start + len(positions)
        for border in (_along(y, axis, 0, start), _along(y, axis, stop, None)):
            broadcast(np.asarray(bits), border)
        y = _along(y, axis, start, stop)
    slice_out(x, y, kept)


def extend(x: np.ndarray, y: np.ndarray, before: Sequence[int], reflects: bool) -> None:
    """Put x in y, `before` elements in along each axis, and around it its edges or its reflections in them."""
    filled = [slice(start, start + size) for start, size in zip(before, x.shape)]
    strided_copy(x, y[tuple(filled)])
    for axis in reversed(range(x.ndim)):
        start, stop, filled[axis] = filled[axis].start, filled[axis].stop, slice(None)
        wider = y[tuple(filled)]
        low, inner, high = np.split(wider, [start, stop], axis)
        # Each pair runs away from the edge between them.
        for border, source in ((np.flip(low, axis), inner), (high, np.flip(inner, axis))):
            if width := border.shape[axis]:
                broadcast(_along(source, axis, 1, 1 + width) if reflects else _along(source, axis, 0, 1), border)


def pad_sequences(x: np.ndarray, y: np.ndarray, offsets: np.ndarray, bits: np.unsignedinteger) -> None:
    """Each run of x's rows between two offsets starts an entry of y, and `bits` fill the rest."""
    for padded, start, stop in zip(y, offsets.tolist(), offsets[1:].tolist()):
        padded[: stop - start] = x[start:stop]
        padded[stop - start :] = bits


def select(condition: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    strided_copy(np.where(condition, x, y), z)


def _along(array: np.ndarray, axis: int, start: int, stop: int | None) -> np.ndarray:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def _places(whole: np.ndarray, axis: int, sizes: Sequence[int]) -> Iterator[np.ndarray]:
    stop = 0
    for size in sizes:
        start, stop = stop, stop + size
        yield _along(whole, axis, start, stop)


def _part(array: np.ndarray, kept: Sequence[range]) -> np.ndarray:
    # A range that runs down through 0 stops at -1, which a slice would count from the end.
    return array[tuple(slice(each.start, None if each.stop < 0 else each.stop, each.step) for each in kept)]
