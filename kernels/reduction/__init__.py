"""Kernels that combine the elements along some axes: reductions, ranking, softmax and the norms."""

from xpusim.kernels.reduction.channel_norms import batch_norm, batch_norm_backward, batch_norm_infer
from xpusim.kernels.reduction.exponentials import softmax, softmax_backward
from xpusim.kernels.reduction.folds import reduce
from xpusim.kernels.reduction.ranking import argmax, top_k
from xpusim.kernels.reduction.row_norms import layer_norm, layer_norm_backward

__all__ = [
    "argmax",
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_infer",
    "layer_norm",
    "layer_norm_backward",
    "reduce",
    "softmax",
    "softmax_backward",
    "top_k",
]
