"""Attention, on float32 arrays of [batch, heads, rows, dim], and rotary position embedding.

The fused kernels hold a panel of queries in the lanes of the matrix family's register tile, and pass the keys by it a
block at a time. So keys and values are never packed, softmax never crosses lanes, and only one block of scores exists.
"""

from xpusim.kernels.attention.backward import attend_backward
from xpusim.kernels.attention.forward import attend
from xpusim.kernels.attention.geometry import Pattern
from xpusim.kernels.attention.rotation import rotate
from xpusim.kernels.attention.stages import mix_values, weigh_keys

__all__ = ["Pattern", "attend", "attend_backward", "mix_values", "rotate", "weigh_keys"]
