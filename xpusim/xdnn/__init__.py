"""The operator library. Each operator takes a context first and returns an `Error_t`."""

from xpusim.device_api.codes import Error_t
from xpusim.device_api.context import (
    Context,
    Device,
    create_context,
    destroy_context,
    get_max_ptr_size,
    set_workspace_l3_size,
)
from xpusim.device_api.dtypes import float16, int_with_ll_t, storage_type, tfloat32
from xpusim.device_api.enums import Activation_t, DeviceType, Pooling_t
from xpusim.device_api.guard import ctx_guard
from xpusim.device_api.workspace import BufferMgr
from xpusim.device_api.xdnn.activation import relu
from xpusim.device_api.xdnn.broadcast import broadcast_add
from xpusim.device_api.xdnn.convolution import conv2d
from xpusim.device_api.xdnn.gemm import fc, findmax
from xpusim.device_api.xdnn.legacy import memset, pooling_backward, pooling_forward
from xpusim.device_api.xdnn.transposed import (
    conv2d_transpose,
    conv2d_transpose_fusion,
    conv2d_transpose_fusion_v2,
    conv2d_transpose_grad,
    conv2d_transpose_v2,
    conv3d_transpose,
)
from xpusim.xdnn import plugin

__all__ = [
    "Activation_t",
    "BufferMgr",
    "Context",
    "Device",
    "DeviceType",
    "Error_t",
    "Pooling_t",
    "bfloat16",
    "broadcast_add",
    "conv2d",
    "conv2d_transpose",
    "conv2d_transpose_fusion",
    "conv2d_transpose_fusion_v2",
    "conv2d_transpose_grad",
    "conv2d_transpose_v2",
    "conv3d_transpose",
    "create_context",
    "ctx_guard",
    "destroy_context",
    "fc",
    "findmax",
    "float16",
    "get_max_ptr_size",
    "int_with_ll_t",
    "memset",
    "plugin",
    "pooling_backward",
    "pooling_forward",
    "relu",
    "set_workspace_l3_size",
    "tfloat32",
]

# As in C++, the members of these enumerations are names of the library too.
for _enumeration in (Error_t, Pooling_t, DeviceType):
    globals().update(_enumeration.__members__)
    __all__ += _enumeration.__members__


def __getattr__(name: str) -> type:
    if name != "bfloat16":
        raise AttributeError(f"module 'xpusim.xdnn' has no attribute {name!r}")
    return storage_type(name).type
