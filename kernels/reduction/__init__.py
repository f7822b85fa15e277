"""Kernels that combine the elements along some axes: reductions, ranking, softmax and the norms."""

from xpusim.kernels.reduction.channel_norms import batch_norm, batch_norm_backward, batch_norm_infer
from xpusim.kernels.reduction.exponentials import log_softmax_backward, softmax, softmax_backward, softmax_top_k
from xpusim.kernels.reduction.folds import reduce
from xpusim.kernels.reduction.group_norms import group_norm, group_norm_backward
from xpusim.kernels.reduction.magnitudes import l2_norm, local_response_norm
from xpusim.kernels.reduction.ranking import argmax, top_k
from xpusim.kernels.reduction.row_norms import layer_norm, layer_norm_backward

__all__ = [
    "argmax",
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_infer",
    "group_norm",
    "group_norm_backward",
    "l2_norm",
    "layer_norm",
    "layer_norm_backward",
    "local_response_norm",
    "log_softmax_backward",
    "reduce",
    "softmax",
    "softmax_backward",
    "softmax_top_k",
    "top_k",
]
