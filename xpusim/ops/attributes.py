"""Checks the operators' inputs and attributes, and works out padding."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.xdnn.geometry import overhangs, paired_window, smallest_image, window_count
from xpusim.schema.arguments import expect, whole_numbers
from xpusim.schema.errors import InvalidArgument

Ints = int | Sequence[int]
"""One value for each axis, or a single integer for all."""

FLOAT = (np.dtype(np.float32),)
FLOAT_OR_DOUBLE = (*FLOAT, np.dtype(np.float64))

_CACHED_WINDOWS = 1024


def check_tensor(name: str, tensor: Tensor, ranks: Sequence[int], dtypes: Sequence[np.dtype] = FLOAT) -> None:
    if not isinstance(tensor, Tensor):
        raise InvalidArgument(f"{name} must be a Tensor, not {type(tensor).__name__}: see xpusim.to_device")
    if tensor.ndim not in ranks:
        raise InvalidArgument(f"{name} has shape {tensor.shape}; it must be {' or '.join(map(str, ranks))}-D")
    if tensor.dtype not in dtypes:
        raise InvalidArgument(f"{name} is {tensor.dtype}; it must be {' or '.join(map(str, dtypes))}")


def integers(name: str, value: Ints, *lengths: int, least: int = 1) -> tuple[int, ...]:
    """`value` as a tuple of one of the `lengths`."""
    values = whole_numbers(name, value, least, repeat=lengths[0])
    if len(values) not in lengths:
        raise InvalidArgument(f"{name} is {value!r}; it needs {' or '.join(map(str, lengths))} values")
    return values


def choice(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise InvalidArgument(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
    return value


class Sliding(NamedTuple):
    """A window's attributes in the order that xdnn takes them. `pad` is a (before, after) pair for each axis."""

    ksize: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilation: tuple[int, ...]

    def overhangs(self) -> list[int]:
        """By how much the dilated window exceeds the padding on each axis."""
        return list(overhangs(paired_window(*self)))

    def output_size(self, image: Sequence[int], ceil_mode: bool = False) -> tuple[int, ...]:
        """An empty axis stays empty."""
        return _output_size(self, tuple(image), bool(ceil_mode))

    def transposed_size(self, output: Sequence[int]) -> tuple[int, ...]:
        """The smallest image that gives `output`. An empty axis stays empty."""
        image = [count and size for count, size in zip(output, smallest_image(paired_window(*self), output))]
        expect(0 in output or min(image) > 0, f"the padding leaves nothing of the output, which would be {image}")
        return tuple(max(size, 0) for size in image)


@functools.lru_cache(_CACHED_WINDOWS)
def _output_size(window: Sliding, image: tuple[int, ...], ceil_mode: bool) -> tuple[int, ...]:
    counts = window_count(paired_window(*window), image, ceiling=ceil_mode)
    fits = all(count > 0 or size == 0 for count, size in zip(counts, image))
    expect(fits, f"the window {list(window.ksize)} does not fit in the input {list(image)} with its padding")
    return tuple(size and count for count, size in zip(counts, image))


def sliding(
    image: Sequence[int], ksize: Sequence[int], strides: Ints, paddings: Ints, dilations: Ints, padding_algorithm: str
) -> Sliding:
    rank = len(image)
    stride, dilation = integers("strides", strides, rank), integers("dilations", dilations, rank)
    pad = (0,) * 2 * rank
    if choice("padding_algorithm", padding_algorithm, "EXPLICIT", "SAME", "VALID") == "EXPLICIT":
        pad = integers("paddings", paddings, rank, 2 * rank, least=0)
        if len(pad) == rank:
            pad = sum(zip(pad, pad), ())
    elif padding_algorithm == "SAME":
        dilation = (1,) * rank
        totals = (max((-(-size // step) - 1) * step + k - size, 0) for size, step, k in zip(image, stride, ksize))
        pad = tuple(side for total in totals for side in (total // 2, total - total // 2))
    return Sliding(tuple(ksize), stride, pad, dilation)
