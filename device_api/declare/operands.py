"""A pointer argument as its declaration sees it: a type, and the shape of what it points to."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Self

import numpy as np

from xpusim.device.calls import require
from xpusim.device.extent import Extent, Use
from xpusim.device_api.dtypes import T, storage_type

NULL: Any = None
"""The default of a pointer parameter."""

Dims = Mapping[str, int]


class Operand(Generic[T]):
    """It is false when the pointer is null. The kernel gets a C-contiguous array in its place, or None."""

    nullable: ClassVar[bool] = False
    const: ClassVar[bool] = True

    def __init__(self, name: str, type_name: str, null: bool) -> None:
        self.name = name
        self.type = type_name
        self.null = null
        self.dtype = storage_type(type_name)
        self.use: Use | None = None
        self.dims: Mapping[str, int | tuple[int, ...]] = {}
        self.shape: tuple[int, ...] = ()
        self.strides: tuple[int, ...] | None = None
        """In elements, for each axis of `shape`; None if memory holds it as the kernel takes it."""
        self.in_place: set[Operand[Any]] = set()
        self.index_check: Callable[[np.ndarray], str | None] | None = None

    def __bool__(self) -> bool:
        return not self.null

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reads(self, **dims: int | tuple[int, ...]) -> Self:
        return self._touch("read", dims)

    def writes(self, **dims: int | tuple[int, ...]) -> Self:
        return self._touch("write", dims)

    def updates(self, **dims: int | tuple[int, ...]) -> Self:
        return self._touch("update", dims)

    def ignores(self, **dims: int | tuple[int, ...]) -> Self:
        """The call has no use for it, but a pointer that is given must still be good."""
        return self._touch("none", dims)

    def required(self) -> Self:
        require(self, f"{self.name} is null")
        return self

    def channels_last(self, in_memory: bool) -> Self:
        """Memory holds axis 1 last. The kernel still gets it channels first."""
        if in_memory:
            outer, channels, *inner = self.shape
            inner_strides = (channels * math.prod(inner[axis + 1 :]) for axis in range(len(inner)))
            self.strides = (self.size // outer, 1, *inner_strides)
        return self

    def may_coincide_with(self, *inputs: "Operand[Any]") -> Self:
        self.in_place.update(inputs)
        return self

    def indexes(self, table: str, length: int, *, skipped: int | None = None) -> Self:
        """Each value is a position in `table`, or the `skipped` one."""

        def first_outside(indices: np.ndarray) -> str | None:
            if indices.min() >= 0 and indices.max() < length:
                return None
            outside = np.flatnonzero(((indices < 0) | (indices >= length)) & (indices != skipped))
            if not len(outside):
                return None
            return f"{self.name}[{outside[0]}] is {indices.flat[outside[0]]}, outside the {length} {table}"

        self.index_check = first_outside
        return self

    def extent(self) -> Extent:
        assert self.use is not None, f"the declaration does not say what it does with {self.name}"
        item = self.dtype.itemsize
        sizes = "x".join(map(str, self.shape))
        origin = "" if self.type == "void" else f"{' x '.join(self.dims)} = {sizes} {self.type}"
        run = self.size
        repeats: list[tuple[int, int]] = []
        if self.strides is not None:
            run = 1
            for stride, count in sorted(zip(self.strides, self.shape)):
                if stride == run and not repeats:
                    run *= count
                elif count > 1 and stride > 0:
                    repeats.append((count, stride * item))
        span = run * item + sum((count - 1) * stride for count, stride in repeats)
        return Extent(self.name, self.use, span, item, origin, run * item if repeats else None, tuple(repeats))

    def view(self, memory: np.ndarray, offset: int) -> np.ndarray:
        """The operand where it lies in a buffer's bytes."""
        if self.strides is None:
            return np.ndarray(self.shape, self.dtype, memory, offset)
        strides = [stride * self.dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, offset, strides)

    def _touch(self, use: Use, dims: Mapping[str, int | tuple[int, ...]]) -> Self:
        self.use, self.dims = use, dims
        self.shape = tuple(size for dim in dims.values() for size in (dim if isinstance(dim, tuple) else (dim,)))
        return self


class In(Operand[T]):
    """`const T*`"""


class OptionalIn(In[T]):
    nullable = True


class Out(Operand[T]):
    """`T*`"""

    const = False


class OptionalOut(Out[T]):
    nullable = True
