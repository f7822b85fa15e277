"""The operator library. Each operator takes a context first and returns an `Error_t`."""

from xpusim.device_api.context import (
    BufferMgr,
    Context,
    Device,
    create_context,
    destroy_context,
    get_max_ptr_size,
    set_workspace_l3_size,
)
from xpusim.device_api.declare.host import VectorParam
from xpusim.device_api.dtypes import float16, int_with_ll_t, storage_type, tfloat32
from xpusim.device_api.enums import Activation_t, DeviceType, Pooling_t
from xpusim.device_api.guard import ctx_guard
from xpusim.device_api.library import declared_types, namespace
from xpusim.schema.codes import Error_t
from xpusim.xdnn import plugin, xfa

__all__ = [
    "Activation_t",
    "BufferMgr",
    "Context",
    "Device",
    "DeviceType",
    "Error_t",
    "Pooling_t",
    "VectorParam",
    "bfloat16",
    "create_context",
    "ctx_guard",
    "destroy_context",
    "float16",
    "get_max_ptr_size",
    "int_with_ll_t",
    "plugin",
    "set_workspace_l3_size",
    "tfloat32",
    "xfa",
]

# As in C++, the members of these enumerations are names of the library too.
_members: dict[str, object] = {**Error_t.__members__, **Pooling_t.__members__, **DeviceType.__members__}
_members |= declared_types() | namespace("")
globals().update(_members)
__all__ += _members


def __getattr__(name: str) -> type:
    if name != "bfloat16":
        raise AttributeError(f"module 'xpusim.xdnn' has no attribute {name!r}")
    return storage_type(name).type


def __dir__() -> list[str]:
    return __all__
