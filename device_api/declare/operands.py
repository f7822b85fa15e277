"""A pointer argument as its declaration sees it: a type, and the shape of what it points to."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self

import numpy as np

from xpusim.device.calls import require
from xpusim.device.memory.extent import Extent, Use
from xpusim.device_api.declare.selection import Indices, Locate, SelectedRows
from xpusim.device_api.dtypes import HALVES, QUANTISED_LIMITS, T, storage_type

NULL: Any = None
"""The default of a pointer parameter."""

Dims = Mapping[str, int]


class Interior(NamedTuple):
    operand: "Operand[Any]"
    elements: int


class Operand(Indices, Generic[T]):
    """It is false when the pointer is null. The kernel gets a C-contiguous array in its place, or None.

    A half type reaches the kernel as float32, and is rounded on its way back.
    """

    nullable: ClassVar[bool] = False
    const: ClassVar[bool] = True

    def __init__(self, name: str, type_name: str, null: bool) -> None:
        self.name = name
        self.type = type_name
        self.null = null
        self.dtype = storage_type(type_name)
        self.kernel_dtype = np.dtype(np.float32) if type_name in HALVES else self.dtype
        self.use: Use | None = None
        self.dims: Mapping[str, int | tuple[int, ...]] = {}
        self.shape: tuple[int, ...] = ()
        self.strides: tuple[int, ...] | None = None
        """In elements, for each axis of `shape`; None if memory holds it as the kernel takes it."""
        self.is_channels_last = False
        self.in_place: set[Operand[Any]] = set()
        self.scale: Operand[Any] | None = None
        self.factor_max: Operand[Any] | None = None
        """If it is a factor of a product, its max pointer. The kernel then gets it converted for the TGEMM."""
        self.is_weights = False
        self.is_converted = False
        self.rows: SelectedRows | None = None
        self.is_counted = False
        self._part: tuple[Sequence[int], Sequence[int], Sequence[int]] | None = None

    def __bool__(self) -> bool:
        return not self.null

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_integer(self) -> bool:
        """Or bool."""
        return storage_type(self.type).kind in "biu"

    @property
    def is_staged(self) -> bool:
        return self.strides is not None or self.kernel_dtype != self.dtype or self.is_counted

    @property
    def is_partial(self) -> bool:
        return bool(self.rows or self._part or self.is_counted)

    # What the call does with it. The keywords are the dimensions, outermost first, as a finding will quote them.

    def reads(self, **dims: int | tuple[int, ...]) -> Self:
        return self._touch("read", dims)

    def writes(self, **dims: int | tuple[int, ...]) -> Self:
        return self._touch("write", dims)

    def updates(self, **dims: int | tuple[int, ...]) -> Self:
        return self._touch("update", dims)

    def moves(self, **dims: int | tuple[int, ...]) -> Self:
        """The kernel only moves its bits, so they may be unwritten, and the outputs' then are too."""
        return self._touch("move", dims).as_bits()

    def converts(self, **dims: int | tuple[int, ...]) -> Self:
        """Each element becomes the same one of the only output, in another type. It may be unwritten, as in a move."""
        self.is_converted = True
        return self._touch("move", dims)

    def ignores(self, **dims: int | tuple[int, ...]) -> Self:
        """The call has no use for it, but a pointer that is given must still be good."""
        return self._touch("none", dims)

    def required(self) -> Self:
        require(self, f"{self.name} is null")
        return self

    def may_coincide_with(self, *inputs: "Operand[Any]") -> Self:
        self.in_place.update(inputs)
        return self

    # How memory holds it.

    def channels_last(self, in_memory: bool) -> Self:
        """Memory holds axis 1 last. The kernel still gets it channels first."""
        if in_memory:
            self.is_channels_last = True
            outer, channels, *inner = self.shape
            inner_strides = (channels * math.prod(inner[axis + 1 :]) for axis in range(len(inner)))
            self.strides = (self.size // outer, 1, *inner_strides)
        return self

    def strided(self, *strides: int) -> Self:
        """Memory holds it with these strides in elements, none negative. The gaps are neither read nor written."""
        dense = all(
            size == 1 or stride == math.prod(self.shape[axis + 1 :])
            for axis, (size, stride) in enumerate(zip(self.shape, strides))
        )
        self.strides = None if dense else strides
        return self

    # What the kernel gets.

    def as_bits(self) -> Self:
        """Unsigned integers of the same width, so that one kernel moves every type."""
        self.dtype = self.kernel_dtype = np.dtype(f"u{self.dtype.itemsize}")
        return self

    def as_float32(self) -> Self:
        """Integers too are widened. On the way back they are rounded to nearest even, and saturate."""
        self.kernel_dtype = np.dtype(np.float32)
        return self

    def as_weights(self) -> Self:
        """It is a factor that is likely to stay the same from call to call, so its converted form is kept."""
        self.is_weights = True
        return self

    def scaled_by(self, maximum: "Operand[Any]") -> Self:
        """If it is int8 or int16, float32 values for which the type's limit stands for that max."""
        if self and self.type in QUANTISED_LIMITS:
            require(maximum, f"{self.name} is {self.type}, so {maximum.name} must give its scale")
            self.scale = maximum
            self.as_float32()
        return self

    # Operators that select. The whole shape must be in bounds, but only what is selected counts as touched.

    def only_rows(
        self,
        ids: Indices,
        axis: int,
        *,
        axes: int = 1,
        first: int = 0,
        skipped: int | None = None,
        locate: Locate | None = None,
        distinct: int | None = None,
    ) -> Self:
        """Along `axis`, the call touches only the positions that `ids` name. Memory must hold it densely.

        With several `axes` from that one on, the last axis of `ids` holds a position along each. Ids that are no
        positions in themselves come with a function to `locate` them. Each id costs a row, unless the call visits a
        row only once and says how many `distinct` ones to expect.
        """
        outer, lengths, row = self.shape[:axis], self.shape[axis : axis + axes], self.shape[axis + axes :]
        self.rows = SelectedRows(
            ids, math.prod(outer), lengths, math.prod(row) * self.dtype.itemsize, first, skipped, locate, distinct
        )
        return self

    def only_part(self, start: int | Sequence[int], shape: Sequence[int], strides: Sequence[int]) -> Self:
        """The call touches only this view of it, in elements, from each start. Strides may be negative."""
        lowest = sum((size - 1) * stride for size, stride in zip(shape, strides) if stride < 0)
        starts = [each + lowest for each in ([start] if isinstance(start, int) else start)]
        self._part = (starts, shape, [abs(stride) for stride in strides])
        return self

    def only_found(self) -> Self:
        """The kernel returns how many rows it found, and only that many of this output are written and costed.

        The first dimension is the room that there is, which the kernel keeps within. To find more is `out-of-bounds`.
        """
        self.is_counted = True
        return self

    def at(self, elements: int) -> Interior:
        """A pointer into it, for a part of a `Composition`."""
        return Interior(self, elements)

    def extent(self) -> Extent:
        assert self.use is not None, f"the declaration does not say what it does with {self.name}"
        item = self.dtype.itemsize
        sizes = "x".join(map(str, self.shape))
        origin = "" if self.type == "void" else f"{' x '.join(self.dims)} = {sizes} {self.type}"
        if self._part:
            elements, shape, strides = self._part
            starts = (np.array(elements, np.int64) * item).tobytes()
            return Extent(self.name, self.use, self.size * item, item, origin, *_runs(shape, strides, item), starts)
        run, repeats = _runs(self.shape, self.strides, item) if self.strides else (self.size * item, ())
        span = run + sum((count - 1) * stride for count, stride in repeats)
        return Extent(self.name, self.use, span, item, origin, run if repeats else None, repeats)

    def view(self, memory: np.ndarray, offset: int) -> np.ndarray:
        """The operand where it lies in a buffer's bytes."""
        if self.strides is None:
            return np.ndarray(self.shape, self.dtype, memory, offset)
        strides = [stride * self.dtype.itemsize * (size > 1) for size, stride in zip(self.shape, self.strides)]
        return np.ndarray(self.shape, self.dtype, memory, offset, strides)

    def _touch(self, use: Use, dims: Mapping[str, int | tuple[int, ...]]) -> Self:
        self.use, self.dims = use, dims
        self.shape = tuple(size for dim in dims.values() for size in (dim if isinstance(dim, tuple) else (dim,)))
        return self


def _runs(shape: Sequence[int], strides: Sequence[int], item: int) -> tuple[int, tuple[tuple[int, int], ...]]:
    """The bytes of each unbroken run, and the (count, byte stride) of each axis along which the runs repeat."""
    run = 1
    repeats: list[tuple[int, int]] = []
    for stride, count in sorted(zip(strides, shape)):
        if stride == run and not repeats:
            run *= count
        elif count > 1 and stride > 0:
            repeats.append((count, stride * item))
    return run * item, tuple(repeats)


class In(Operand[T]):
    """`const T*`"""


class OptionalIn(In[T]):
    nullable = True


class Out(Operand[T]):
    """`T*`"""

    const = False


class OptionalOut(Out[T]):
    nullable = True
