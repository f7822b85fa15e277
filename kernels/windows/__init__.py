"""Kernels that slide a 2-D window over planes: pooling, depthwise convolution, fold and unfold.

Arrays are C-contiguous and channels first, and the output's size is taken from its array. Each operation has a
vector path over a staged plane (see `staging`) and a plain loop for geometry that would be wasteful to stage.
Pools and depthwise take a third path for 3x3 windows (see `strips`). All do the same arithmetic in the same order, so
they agree to the bit. `pools` adds 3-D and adaptive pooling, and `patches` the column layouts of im2col.
"""

from xpusim.kernels.windows.average import average_pool, average_pool_backward
from xpusim.kernels.windows.columns import fold, unfold
from xpusim.kernels.windows.convolution import depthwise
from xpusim.kernels.windows.maximum import max_pool, max_pool_backward
from xpusim.kernels.windows.patches import image_to_patches, patches_to_image
from xpusim.kernels.windows.pools import (
    batch_average_pool,
    batch_average_pool_gradient,
    batch_max_pool,
    batch_max_pool_gradient,
)

__all__ = [
    "average_pool",
    "average_pool_backward",
    "batch_average_pool",
    "batch_average_pool_gradient",
    "batch_max_pool",
    "batch_max_pool_gradient",
    "depthwise",
    "fold",
    "image_to_patches",
    "max_pool",
    "max_pool_backward",
    "patches_to_image",
    "unfold",
]
