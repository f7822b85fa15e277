"""Checks and arithmetic on the shapes and axes that the operators are given."""

import math

from xpusim.device_api.declare import Dims, Shape, Vector, require


def require_axis(shape: Vector, axis: int) -> None:
    require(0 <= axis < len(shape), f"axis is {axis}; for {list(shape)} it must be from 0 to {len(shape) - 1}")


def with_size(shape: Vector, axis: int, size: int) -> Vector:
    """The shape with another size on one axis, which it must have."""
    require_axis(shape, axis)
    return (*shape[:axis], size, *shape[axis + 1 :])


def around(shape: Vector, axis: int) -> Dims:
    """The shape as three axes, with this one in the middle."""
    require_axis(shape, axis)
    return {"outer": math.prod(shape[:axis]), "length": shape[axis], "inner": math.prod(shape[axis + 1 :])}


def pitches_of(shape: Vector) -> list[int]:
    """How many elements apart the neighbours along each axis lie, in a contiguous array."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def aligned(**shapes: Shape) -> tuple[Shape, ...]:
    """The shapes, padded on the left with 1s to one rank, and then the shape that they broadcast to."""
    rank = max(map(len, shapes.values()))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes.values()]
    compatible = all(len({*sizes} - {1}) <= 1 for sizes in zip(*padded))
    require(compatible, f"{' and '.join(f'{name} {list(shape)}' for name, shape in shapes.items())} do not broadcast")
    return *padded, tuple(map(max, *padded))
