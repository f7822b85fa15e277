"""Framework-level operators on tensors, with PaddlePaddle's attribute names."""

from xpusim.ops.columns import fold, fold_grad
from xpusim.ops.depthwise import depthwise_conv2d
from xpusim.ops.pooling import pool2d, pool2d_grad
from xpusim.ops.transposed import conv2d_transpose, conv2d_transpose_grad, conv2d_transpose_shape

__all__ = [
    "conv2d_transpose",
    "conv2d_transpose_grad",
    "conv2d_transpose_shape",
    "depthwise_conv2d",
    "fold",
    "fold_grad",
    "pool2d",
    "pool2d_grad",
]
