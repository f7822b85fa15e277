"""Kernels that move elements. Apart from the sums of `scatter`, they treat an element as bits."""

from xpusim.kernels.movement.layouts import (
    assign,
    broadcast,
    concat,
    extend,
    pad,
    pad_sequences,
    select,
    slice_out,
    split,
    tile,
    transpose,
)
from xpusim.kernels.movement.masks import count_nonzero, masked_select, nonzero
from xpusim.kernels.movement.rows import gather, gather_nd, mark_rows, replace_rows, row_numbers, scatter
from xpusim.kernels.movement.strided import strided_copy

__all__ = [
    "assign",
    "broadcast",
    "concat",
    "count_nonzero",
    "extend",
    "gather",
    "gather_nd",
    "mark_rows",
    "masked_select",
    "nonzero",
    "pad",
    "pad_sequences",
    "replace_rows",
    "row_numbers",
    "scatter",
    "select",
    "slice_out",
    "split",
    "strided_copy",
    "tile",
    "transpose",
]
