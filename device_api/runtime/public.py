"""The runtime's public names, which `xpusim.runtime` and the C headers both offer."""

from xpusim.device.settings import MAX_DEVICE_NUM
from xpusim.device_api.runtime.constants import (
    XPU_MAX_STRLEN,
    DeviceModel,
    XPUDeviceAttr,
    XPUMemcpyKind,
    XPUMemoryKind,
)
from xpusim.device_api.runtime.copies import xpu_memcpy, xpu_memcpy_async, xpu_memcpy_ex, xpu_memcpy_peer
from xpusim.device_api.runtime.devices import (
    DEVICE_SIMULATOR,
    xpu_current_device,
    xpu_device_count,
    xpu_device_get_attr,
    xpu_device_list,
    xpu_device_model_str,
    xpu_get_driver_version,
    xpu_get_runtime_version,
    xpu_set_device,
)
from xpusim.device_api.runtime.memory import xpu_free, xpu_malloc, xpu_malloc_ex
from xpusim.device_api.runtime.pinned import xpu_host_alloc, xpu_host_free, xpu_host_register, xpu_host_unregister
from xpusim.device_api.runtime.profiling import xpu_last_kernel_exec_time, xpu_profiler_start, xpu_profiler_stop
from xpusim.device_api.runtime.streams import (
    xpu_event_create,
    xpu_event_destroy,
    xpu_event_record,
    xpu_event_wait,
    xpu_stream_create,
    xpu_stream_destroy,
    xpu_stream_wait_event,
    xpu_wait,
)
from xpusim.schema.codes import XPU_ERRNO_BASE, XPUError_t, xpu_strerror

__all__ = [
    "DEVICE_SIMULATOR",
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
    "xpu_device_model_str",
    "xpu_event_create",
    "xpu_event_destroy",
    "xpu_event_record",
    "xpu_event_wait",
    "xpu_free",
    "xpu_get_driver_version",
    "xpu_get_runtime_version",
    "xpu_host_alloc",
    "xpu_host_free",
    "xpu_host_register",
    "xpu_host_unregister",
    "xpu_last_kernel_exec_time",
    "xpu_malloc",
    "xpu_malloc_ex",
    "xpu_memcpy",
    "xpu_memcpy_async",
    "xpu_memcpy_ex",
    "xpu_memcpy_peer",
    "xpu_profiler_start",
    "xpu_profiler_stop",
    "xpu_set_device",
    "xpu_stream_create",
    "xpu_stream_destroy",
    "xpu_stream_wait_event",
    "xpu_strerror",
    "xpu_wait",
]

# C enumerations are unscoped: XPU_MEM_L3 is a name of this module too.
for _enumeration in (XPUError_t, XPUMemoryKind, XPUMemcpyKind, XPUDeviceAttr, DeviceModel):
    globals().update(_enumeration.__members__)
    __all__ += _enumeration.__members__
