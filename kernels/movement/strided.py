"""A copy between any two views. NumPy moves unbroken runs well, so only a transposition needs a kernel."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.movement.transposition import transpose_last_axes

# Below this many elements, choosing a method costs more than it saves.
_SMALL = 16_384
# An axis this long splits evenly enough among the threads.
_SHAREABLE = 16


def strided_copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy the bits between views of one shape and one item size, of 1, 2, 4 or 8 bytes. They may overlap."""
    bits = f"u{target.itemsize}"
    source, target = source.view(bits), target.view(bits)
    if target.size < _SMALL or np.may_share_memory(source, target):
        np.copyto(target, source)
        return
    source, target = _with_fewest_axes(source, target)
    if _is_transposition(source, target):
        dense_axis = source.strides.index(source.itemsize)
        transpose_last_axes(np.moveaxis(source, dense_axis, -2), np.moveaxis(target, dense_axis, -2))
    else:
        axis = int(np.argmax(np.minimum(target.shape, _SHAREABLE)))
        run_parallel(_copy_share, target.size // 2, source.swapaxes(0, axis), target.swapaxes(0, axis))


def _with_fewest_axes(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put the axes in the target's memory order, and merge those that both views step through as one."""
    axes: list[tuple[int, int, int]] = []
    for target_stride, source_stride, size in sorted(zip(target.strides, source.strides, target.shape), reverse=True):
        if axes and axes[-1][:2] == (target_stride * size, source_stride * size):
            size *= axes.pop()[2]
        if size > 1:
            axes.append((target_stride, source_stride, size))
    target_strides, source_strides, shape = zip(*axes)
    return as_strided(source, shape, source_strides), as_strided(target, shape, target_strides)


def _is_transposition(source: np.ndarray, target: np.ndarray) -> bool:
    """Whether each view is dense along an axis of its own, and steps forwards by whole elements along the rest."""
    item = target.itemsize
    return (
        target.strides[-1] == item != source.strides[-1]
        and item in source.strides
        and all(stride >= 0 and stride % item == 0 for stride in source.strides + target.strides)
    )


def _copy_share(part: int, parts: int, source: np.ndarray, target: np.ndarray) -> None:
    share = slice(len(target) * part // parts, len(target) * (part + 1) // parts)
    np.copyto(target[share], source[share])
