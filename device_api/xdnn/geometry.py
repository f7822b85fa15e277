"""Sliding windows as the operators take them, and the sizes that follow."""

import math
from collections.abc import Iterable

from xpusim.device_api.declare import Vector, require
from xpusim.kernels.base.window import Window

_INT_MAX = 2**31 - 1


def make_window(rank: int, ksize: Vector, stride: Vector, pad: Vector, dilation: Vector = (1,)) -> Window:
    """A vector of one element serves every axis. `pad` has one value an axis, or a (before, after) pair for each."""

    def per_axis(name: str, values: Vector, least: int, counts: str = f"1 or {rank}") -> Vector:
        require(len(values) in (1, rank), f"{name} has {len(values)} values; it needs {counts}")
        for value in values:
            require(least <= value <= _INT_MAX, f"{name} holds {value}; it must be from {least} to {_INT_MAX}")
        return values * rank if len(values) == 1 else values

    before, after = (pad[::2], pad[1::2]) if len(pad) == 2 * rank else (pad, pad)
    pad_counts = f"1, {rank} or {2 * rank}"
    return Window(
        per_axis("ksize", ksize, 1),
        per_axis("stride", stride, 1),
        per_axis("pad", before, 0, pad_counts),
        per_axis("pad", after, 0, pad_counts),
        per_axis("dilation", dilation, 1),
    )


def paired_window(ksize: Vector, stride: Vector, pad: Vector, dilation: Vector) -> Window:
    """From vectors that are known to be good, with a (before, after) pair in `pad` for each axis."""
    return Window(ksize, stride, pad[::2], pad[1::2], dilation)


def overhangs(window: Window) -> Iterable[int]:
    """By how much the dilated window exceeds the padding on each axis."""
    for size, _, before, after, dilation in zip(*window):
        yield (size - 1) * dilation + 1 - before - after


def window_count(window: Window, image: Iterable[int], *, ceiling: bool = False) -> Vector:
    """How many windows fit along each axis. It is not positive where none does."""
    return tuple(
        (size - overhang + (stride - 1 if ceiling else 0)) // stride + 1
        for size, overhang, stride in zip(image, overhangs(window), window.stride)
    )


def output_size(window: Window, image: Iterable[int], *, ceiling: bool = False) -> Vector:
    """`window_count`, but the call is refused if no window fits."""
    image = tuple(image)
    output = window_count(window, image, ceiling=ceiling)
    require(min(output) > 0, f"the {by(window.size)} window does not fit in the {by(image)} input with its padding")
    return output


def smallest_image(window: Window, output: Iterable[int]) -> Vector:
    """The smallest image that has `output` windows along each axis.

    A size is not positive where the padding alone has room for that many.
    """
    return tuple(
        (count - 1) * stride + overhang for count, overhang, stride in zip(output, overhangs(window), window.stride)
    )


def transposed_size(window: Window, output: Iterable[int]) -> Vector:
    """`smallest_image`, but the call is refused if that is empty."""
    image = smallest_image(window, output)
    require(min(image) > 0, f"the padding leaves nothing of the result, which would be {by(image)}")
    return image


def require_indexable(plane: Vector) -> None:
    """Max pools count positions in 32 bits."""
    require(math.prod(plane) <= _INT_MAX, f"a {by(plane)} plane has more elements than a 32-bit index can count")


def by(sizes: Iterable[int]) -> str:
    """Sizes as a message shows them, such as "3x3"."""
    return "x".join(map(str, sizes))
