"""The device runtime. Each function returns 0 or a negated error code, then any out-parameters."""

from xpusim.device.settings import MAX_DEVICE_NUM
from xpusim.device_api.codes import XPU_ERRNO_BASE, XPUError_t, xpu_strerror
from xpusim.device_api.runtime.constants import (
    XPU_MAX_STRLEN,
    DeviceModel,
    XPUDeviceAttr,
    XPUMemcpyKind,
    XPUMemoryKind,
)
from xpusim.device_api.runtime.copies import xpu_memcpy
from xpusim.device_api.runtime.devices import (
    xpu_current_device,
    xpu_device_count,
    xpu_device_get_attr,
    xpu_device_list,
    xpu_set_device,
)
from xpusim.device_api.runtime.memory import xpu_free, xpu_malloc
from xpusim.device_api.runtime.streams import xpu_wait

__all__ = [
    "MAX_DEVICE_NUM",
    "XPU_ERRNO_BASE",
    "XPU_MAX_STRLEN",
    "DeviceModel",
    "XPUDeviceAttr",
    "XPUError_t",
    "XPUMemcpyKind",
    "XPUMemoryKind",
    "xpu_current_device",
    "xpu_device_count",
    "xpu_device_get_attr",
    "xpu_device_list",
    "xpu_free",
    "xpu_malloc",
    "xpu_memcpy",
    "xpu_set_device",
    "xpu_strerror",
    "xpu_wait",
]

# C enumerations are unscoped: XPU_MEM_L3 is a name of this module too.
for _enumeration in (XPUError_t, XPUMemoryKind, XPUMemcpyKind, XPUDeviceAttr, DeviceModel):
    globals().update(_enumeration.__members__)
    __all__ += _enumeration.__members__
