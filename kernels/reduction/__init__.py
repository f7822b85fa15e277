"""Kernels that combine the elements along some axes: reductions, ranking, softmax and the norms."""

from xpusim.kernels.reduction.folds import reduce

__all__ = ["reduce"]
