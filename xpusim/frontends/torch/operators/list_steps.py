"""The `_foreach_` operators that torch's optimisers are made of, at one launch for each tensor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.graph import increment_version

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.arithmetic import unary
from xpusim.frontends.lowering.indexing import apart_from
from xpusim.frontends.lowering.movement import concat
from xpusim.frontends.lowering.target import dims
from xpusim.frontends.torch import kept
from xpusim.frontends.torch.aten import Tensors, overload
from xpusim.frontends.torch.dispatch import exactly
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import FLOATS, dense, direct, on_device, store
from xpusim.schema.arguments import expect

Step = Callable[..., object]
_LAUNCHES_TO_JOIN = 3
_LEAST_INVERTIBLE = 2.0**-127  # In float32.


def is_alike(*tensors: torch.Tensor) -> bool:
    """Whether they are floats on the device, of one type and shape."""
    first = tensors[0]
    is_float = first.dtype in FLOATS and first.numel() > 0
    return is_float and all(
        on_device(each) and (each.shape, each.dtype) == (first.shape, first.dtype) for each in tensors
    )


def _on_each(step: Step, general: Step, lists: Sequence[Tensors], numbers: Any) -> None:
    """`step` updates the first of some dense tensors. `general` does the same to any, with torch's operators."""
    numbers = numbers if isinstance(numbers, list) else [numbers] * len(lists[0])
    expect(all(len(each) == len(numbers) for each in lists), "the lists must all have one length")
    for *tensors, number in zip(*lists, numbers):
        if is_alike(*tensors):
            updated, *others = map(dense, tensors)
            step(updated, *others, float(number))
            store(updated, tensors[0])
        else:
            general(*tensors, number)
    increment_version(lists[0])


def joined(scalars: Tensors) -> Tensor:
    return concat(TARGET, [dense(each, torch.float32).view([1]) for each in scalars], 0)


@exactly("_foreach_add_.Scalar")
def add_number(tensors: Tensors, number: Any) -> None:
    """A fused optimiser counts its steps in a scalar for each parameter, and these are counted up together."""
    are_counters = all(not each.ndim and each.dtype == torch.float32 and on_device(each) for each in tensors)
    if are_counters and len({each.data_ptr() for each in tensors}) == len(tensors) > _LAUNCHES_TO_JOIN:
        counts = joined(tensors)
        unary(TARGET, "scale", counts, True, 1.0, float(number), out=counts)
        TARGET.launch("split", counts, [direct(each) for each in tensors], counts.shape, [1] * counts.size, 0)
    else:
        for each in tensors:
            each.add_(number)
    increment_version(tensors)


@exactly("_foreach_add_.List")
def add_scaled(tensors: Tensors, others: Tensors, *, alpha: Any = 1) -> None:
    def step(x: Tensor, y: Tensor, number: float) -> None:
        if number == 1:
            TARGET.launch("broadcast_add", x, y, x, [x.size], [y.size])
        else:
            rate = kept.constants(tensors[0], "rate", [-number])
            TARGET.launch("sgd", apart_from(TARGET, y, x), x, rate, x, x.size)

    _on_each(step, lambda x, y, number: x.add_(y, alpha=number), [tensors, others], alpha)


def _scale(x: Tensor, factor: float) -> None:
    unary(TARGET, "scale", x, False, factor, -0.0, out=x)


@exactly("_foreach_mul_.Scalar", "_foreach_mul_.ScalarList")
def multiply(tensors: Tensors, factors: Any) -> None:
    _on_each(_scale, torch.Tensor.mul_, [tensors], factors)


@exactly("_foreach_div_.Scalar", "_foreach_div_.ScalarList")
def divide(tensors: Tensors, divisors: Any) -> None:
    def step(x: Tensor, number: float) -> None:
        if 0 < abs(number) < _LEAST_INVERTIBLE:
            _scale(x, 1 / _LEAST_INVERTIBLE)
            number /= _LEAST_INVERTIBLE
        with np.errstate(divide="ignore"):
            _scale(x, float(1 / np.float64(number)))

    _on_each(step, torch.Tensor.div_, [tensors], divisors)


@exactly("_foreach_lerp_.Scalar")
def lerp(tensors: Tensors, ends: Tensors, weight: Any) -> None:
    def step(x: Tensor, end: Tensor, number: float) -> None:
        # From the nearer end, so that a weight of 1 gives `end` exactly.
        pair, share = ((x, end), number) if abs(number) < 0.5 else ((end, x), 1 - number)
        factor = kept.constants(tensors[0], "weight", [share], x.dtype)
        TARGET.launch("lerp", *pair, factor, x, dims(x.shape), dims(x.shape), [1])

    _on_each(step, torch.Tensor.lerp_, [tensors, ends], weight)


def _register_scaled_addition(name: str) -> None:
    def step(x: Tensor, first: Tensor, second: Tensor, number: float) -> None:
        TARGET.launch(name, x, first, second, x, number, x.size)

    def general(x: torch.Tensor, first: torch.Tensor, second: torch.Tensor, number: Any) -> None:
        overload(f"{name}_")(x, first, second, value=number)

    @exactly(f"_foreach_{name}_.Scalar", f"_foreach_{name}_.ScalarList")
    def add(tensors: Tensors, firsts: Tensors, seconds: Tensors, values: Any = 1) -> None:
        _on_each(step, general, [tensors, firsts, seconds], values)


_register_scaled_addition("addcmul")
_register_scaled_addition("addcdiv")
