"""Kernels that run along an axis: running sums, triangles, and batches of sequences that lie end to end."""

from xpusim.kernels.sequences.pools import max_pool, sum_pool, top_averages
from xpusim.kernels.sequences.runs import interleave, mask_lengths, mask_padding, reversed_rows, rows_of_runs
from xpusim.kernels.sequences.scans import running_sum, triangle

__all__ = [
    "interleave",
    "mask_lengths",
    "mask_padding",
    "max_pool",
    "reversed_rows",
    "rows_of_runs",
    "running_sum",
    "sum_pool",
    "top_averages",
    "triangle",
]
