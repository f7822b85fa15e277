"""The geometry of a sliding window."""

from typing import NamedTuple


class Window(NamedTuple):
    """One entry for each spatial axis, outermost first.

    Tap `t` of output position `o` lies at input position `o * stride - pad_before + t * dilation`.
    """

    size: tuple[int, ...]
    stride: tuple[int, ...]
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    dilation: tuple[int, ...]
