"""Reading and writing what integer indices select from a strided view. Only the selected elements move."""

import math

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.indexing import put_rows
from xpusim.frontends.lowering.movement import gather
from xpusim.frontends.lowering.strided import Strided
from xpusim.frontends.lowering.target import Target, broadcast_shapes, dims
from xpusim.schema.arguments import expect


class Selection:
    """As NumPy's indexing, with an index for some of the axes. With `from_end`, a negative one counts from the end."""

    def __init__(self, view: Strided, indices: dict[int, Tensor], from_end: bool) -> None:
        self._view, self._indices, self._from_end = view, indices, from_end
        axes, whole = list(indices), [axis for axis in range(len(view.shape)) if axis not in indices]
        # The indices' own axes come first if the indexed ones are not neighbours.
        first = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
        self._before, self._after = whole[:first], whole[first:]
        self._points = broadcast_shapes(*(index.shape for index in indices.values()))
        self.shape = (*self._sizes(self._before), *self._points, *self._sizes(self._after))
        has_positions = all(self._sizes(axes)) or not math.prod(self._points)
        expect(has_positions, f"an indexed axis of {tuple(view.shape)} is empty")

    def read(self, target: Target) -> Tensor:
        if not math.prod(self.shape):
            return target.empty(self.shape, self._view.memory.dtype)
        return gather(target, *self._rows(target), 0).view(self.shape)

    def write(self, target: Target, values: Tensor, accumulate: bool) -> None:
        if values.size:
            put_rows(target, *self._rows(target), values, accumulate)

    def _sizes(self, axes: list[int]) -> list[int]:
        return [self._view.shape[axis] for axis in axes]

    def _row(self) -> tuple[int, list[int]]:
        """How many elements can move as one row, and the whole axes after the indices that are no part of it."""
        shape, strides = self._view.shape, self._view.strides
        row, outer = 1, list(self._after)
        while outer and (shape[outer[-1]] == 1 or strides[outer[-1]] == row):
            longer, others = row * shape[outer[-1]], (*self._before, *self._indices, *outer[:-1])
            if any(strides[axis] % longer for axis in others if shape[axis] > 1):
                break
            row, outer = longer, outer[:-1]
        return row, outer

    def _rows(self, target: Target) -> tuple[Tensor, Tensor]:
        """The view's memory as a table, and the rows of it that are selected."""
        (row, after), span, indices = self._row(), self._view.span(), list(self._indices.values())
        table, sizes = span.view((span.size // row, row)), self._sizes(list(self._indices))
        shape = (*self._sizes(self._before), *dims(self._points), *self._sizes(after))
        if not self._from_end and sizes == [table.shape[0]] and math.prod(shape) == indices[0].size:
            return table, indices[0]

        def pitches(axes: list[int]) -> list[int]:
            return [self._view.strides[axis] // row for axis in axes]

        rows = target.empty(shape, np.int64)
        shapes = [(*dims(index.shape), *[1] * len(after)) for index in indices]
        steps = *pitches(self._before), *[0] * len(dims(self._points)), *pitches(after)
        layout = shapes, sizes, pitches(list(self._indices)), shape, steps
        target.launch("plugin.locate", indices, rows, *layout, self._from_end)
        return table, rows
