"""How a front end wants its operators run: the arithmetic, where results go, and whether maxima are passed on."""

import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xpusim.device.calls import check
from xpusim.device.tensor import Tensor, empty
from xpusim.device_api import dtypes
from xpusim.device_api.context import Context, default_context
from xpusim.device_api.declare import Operator
from xpusim.device_api.library import operators
from xpusim.ops.attributes import choice
from xpusim.schema.errors import InvalidArgument

Shape = tuple[int, ...]
_OPERATORS = operators()


@dataclass
class Target:
    tgemm: Any = np.int16
    passes_maxima: bool = False
    """Only for a front end whose tensors never change once they are written."""
    _maxima: "weakref.WeakKeyDictionary[Tensor, Tensor]" = field(default_factory=weakref.WeakKeyDictionary)

    def empty(self, shape: Sequence[int], dtype: Any) -> Tensor:
        """Every result comes from here, so a subclass can place them."""
        return empty(shape, dtype)

    def launch(self, name: str, *arguments: Any, types: tuple[Any, ...] = ()) -> None:
        """Raises TypeError for a type that the operator lacks."""
        check(operator_named(name, types)(self.context(), *arguments))

    def written_by(
        self, name: str, inputs: Sequence[Tensor], shape: Sequence[int], *rest: Any, dtype: Any = None
    ) -> Tensor:
        """A new result, from name(*inputs, result, *rest). Its type defaults to that of the first input."""
        out = self.empty(shape, inputs[0].dtype if dtype is None else dtype)
        if out.size:
            self.launch(name, *inputs, out, *rest)
        return out

    def context(self) -> Context:
        """That of the stream on which work goes."""
        return default_context()

    def product_types(self, x: Tensor, w: Tensor) -> tuple[Any, ...]:
        return x.dtype, w.dtype, x.dtype, self.tgemm

    def max_of(self, tensor: Tensor) -> Tensor | None:
        """A max pointer that bounds the tensor, if one is known."""
        return self._maxima.get(tensor)

    def new_max(self, result: Tensor) -> Tensor | None:
        """Where the operator that is about to write `result` should put its max."""
        if not self.passes_maxima:
            return None
        return self.set_max(result, self.empty([default_context().max_ptr_size()], np.float32))

    def set_max(self, tensor: Tensor, maximum: Tensor | None) -> Tensor | None:
        if maximum is not None:
            self._maxima[tensor] = maximum
        return maximum

    def bounded_by(self, result: Tensor, source: Tensor) -> Tensor:
        """`result` is made from all of `source`, so the same max serves. For a part it may be far too large."""
        self.set_max(result, self.max_of(source))
        return result


def operator_named(name: str, types: tuple[Any, ...]) -> Operator:
    return _OPERATORS[name][types] if types else _OPERATORS[name]


def tgemm_of(wanted: Any) -> Any:
    """The template argument for a TGEMM that is given as a type or by name."""
    name = choice("tgemm", getattr(wanted, "__name__", str(wanted)).removeprefix("torch."), *dtypes.TGEMMS)
    return getattr(dtypes, name, name)


def dims(shape: Sequence[int]) -> Shape:
    """A shape as xdnn takes it, which for a scalar is [1]."""
    return tuple(shape) or (1,)


def axis_of(axis: int, rank: int) -> int:
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise InvalidArgument(f"axis {axis} is out of range for {rank} dimensions")
    return axis % max(rank, 1)


@functools.lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InvalidArgument(f"the shapes {', '.join(map(str, shapes))} do not broadcast") from None
