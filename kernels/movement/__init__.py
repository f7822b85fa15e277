"""Kernels that move elements. Apart from the sums of `scatter`, they treat an element as bits."""

from xpusim.kernels.movement.layouts import broadcast, concat, pad, select, slice_out, split, transpose
from xpusim.kernels.movement.rows import gather, scatter
from xpusim.kernels.movement.strided import strided_copy

__all__ = [
    "broadcast",
    "concat",
    "gather",
    "pad",
    "scatter",
    "select",
    "slice_out",
    "split",
    "strided_copy",
    "transpose",
]
