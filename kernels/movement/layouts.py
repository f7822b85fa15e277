"""Rearrangements of whole tensors, as copies between views."""

from collections.abc import Iterator, Sequence

import numpy as np

from xpusim.kernels.movement.strided import strided_copy


def broadcast(x: np.ndarray, y: np.ndarray) -> None:
    strided_copy(np.broadcast_to(x, y.shape), y)


def transpose(x: np.ndarray, y: np.ndarray, order: Sequence[int]) -> None:
    strided_copy(x.transpose(order), y)


def concat(whole: np.ndarray, axis: int, *pieces: np.ndarray) -> None:
    for piece, place in zip(pieces, _places(whole, axis, pieces)):
        strided_copy(piece, place)


def split(whole: np.ndarray, axis: int, *pieces: np.ndarray) -> None:
    for piece, place in zip(pieces, _places(whole, axis, pieces)):
        strided_copy(place, piece)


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


def select(condition: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    strided_copy(np.where(condition, x, y), z)


def _along(array: np.ndarray, axis: int, start: int, stop: int | None) -> np.ndarray:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def _places(whole: np.ndarray, axis: int, pieces: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    stop = 0
    for piece in pieces:
        start, stop = stop, stop + piece.shape[axis]
        yield _along(whole, axis, start, stop)


def _part(array: np.ndarray, kept: Sequence[range]) -> np.ndarray:
    # A range that runs down through 0 stops at -1, which a slice would count from the end.
    return array[tuple(slice(each.start, None if each.stop < 0 else each.stop, each.step) for each in kept)]
