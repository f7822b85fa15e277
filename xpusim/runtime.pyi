# Generated from the declarations by `make generate`. Do not edit.

from xpusim.device_api.runtime.devices import DEVICE_SIMULATOR as DEVICE_SIMULATOR
from xpusim.device_api.runtime.constants import DeviceModel as DeviceModel
from xpusim.device_api.runtime.constants import XPUDeviceAttr as XPUDeviceAttr
from xpusim.schema.codes import XPUError_t as XPUError_t
from xpusim.device_api.runtime.constants import XPUMemcpyKind as XPUMemcpyKind
from xpusim.device_api.runtime.constants import XPUMemoryKind as XPUMemoryKind
from xpusim.device_api.runtime.devices import xpu_current_device as xpu_current_device
from xpusim.device_api.runtime.devices import xpu_device_count as xpu_device_count
from xpusim.device_api.runtime.devices import xpu_device_get_attr as xpu_device_get_attr
from xpusim.device_api.runtime.devices import xpu_device_list as xpu_device_list
from xpusim.device_api.runtime.devices import xpu_device_model_str as xpu_device_model_str
from xpusim.device_api.runtime.streams import xpu_event_create as xpu_event_create
from xpusim.device_api.runtime.streams import xpu_event_destroy as xpu_event_destroy
from xpusim.device_api.runtime.streams import xpu_event_record as xpu_event_record
from xpusim.device_api.runtime.streams import xpu_event_wait as xpu_event_wait
from xpusim.device_api.runtime.memory import xpu_free as xpu_free
from xpusim.device_api.runtime.devices import xpu_get_driver_version as xpu_get_driver_version
from xpusim.device_api.runtime.devices import xpu_get_runtime_version as xpu_get_runtime_version
from xpusim.device_api.runtime.pinned import xpu_host_alloc as xpu_host_alloc
from xpusim.device_api.runtime.pinned import xpu_host_free as xpu_host_free
from xpusim.device_api.runtime.pinned import xpu_host_register as xpu_host_register
from xpusim.device_api.runtime.pinned import xpu_host_unregister as xpu_host_unregister
from xpusim.device_api.runtime.profiling import xpu_last_kernel_exec_time as xpu_last_kernel_exec_time
from xpusim.device_api.runtime.memory import xpu_malloc as xpu_malloc
from xpusim.device_api.runtime.memory import xpu_malloc_ex as xpu_malloc_ex
from xpusim.device_api.runtime.copies import xpu_memcpy as xpu_memcpy
from xpusim.device_api.runtime.copies import xpu_memcpy_async as xpu_memcpy_async
from xpusim.device_api.runtime.copies import xpu_memcpy_ex as xpu_memcpy_ex
from xpusim.device_api.runtime.copies import xpu_memcpy_peer as xpu_memcpy_peer
from xpusim.device_api.runtime.profiling import xpu_profiler_start as xpu_profiler_start
from xpusim.device_api.runtime.profiling import xpu_profiler_stop as xpu_profiler_stop
from xpusim.device_api.runtime.devices import xpu_set_device as xpu_set_device
from xpusim.device_api.runtime.streams import xpu_stream_create as xpu_stream_create
from xpusim.device_api.runtime.streams import xpu_stream_destroy as xpu_stream_destroy
from xpusim.device_api.runtime.streams import xpu_stream_wait_event as xpu_stream_wait_event
from xpusim.schema.codes import xpu_strerror as xpu_strerror
from xpusim.device_api.runtime.streams import xpu_wait as xpu_wait

K100: DeviceModel
K200: DeviceModel
KL1_BEGIN: DeviceModel
KL1_END: DeviceModel
KL2_BEGIN: DeviceModel
KL2_END: DeviceModel
KL3: DeviceModel
KL3_BEGIN: DeviceModel
KL3_END: DeviceModel
MAX_DEVICE_NUM: int
R100: DeviceModel
R200: DeviceModel
R200_8F: DeviceModel
R200_8FS: DeviceModel
R200_8FS_SRIOV_PF: DeviceModel
R200_8FS_SRIOV_VF_ONE_OF_ONE: DeviceModel
R200_8FS_SRIOV_VF_ONE_OF_THREE: DeviceModel
R200_8FS_SRIOV_VF_ONE_OF_TWO: DeviceModel
R200_8F_SRIOV_PF: DeviceModel
R200_8F_SRIOV_VF_ONE_OF_ONE: DeviceModel
R200_8F_SRIOV_VF_ONE_OF_THREE: DeviceModel
R200_8F_SRIOV_VF_ONE_OF_TWO: DeviceModel
R200_DEBUG_BOARD: DeviceModel
R200_SRIOV_PF: DeviceModel
R200_SRIOV_VF_ONE_OF_ONE: DeviceModel
R200_SRIOV_VF_ONE_OF_THREE: DeviceModel
R200_SRIOV_VF_ONE_OF_TWO: DeviceModel
R300: DeviceModel
R300_SRIOV_PF: DeviceModel
R300_SRIOV_VF_ONE_OF_ONE: DeviceModel
R300_SRIOV_VF_ONE_OF_THREE: DeviceModel
R300_SRIOV_VF_ONE_OF_TWO: DeviceModel
R420: DeviceModel
RG800: DeviceModel
RG800_PRO: DeviceModel
RG800_PRO_SRIOV_PF: DeviceModel
RG800_PRO_SRIOV_VF_ONE_OF_ONE: DeviceModel
RG800_PRO_SRIOV_VF_ONE_OF_THREE: DeviceModel
RG800_PRO_SRIOV_VF_ONE_OF_TWO: DeviceModel
RG800_SRIOV_PF: DeviceModel
RG800_SRIOV_VF_ONE_OF_ONE: DeviceModel
RG800_SRIOV_VF_ONE_OF_THREE: DeviceModel
RG800_SRIOV_VF_ONE_OF_TWO: DeviceModel
RM80: DeviceModel
XPUATTR_BOARDID: XPUDeviceAttr
XPUATTR_DEVID: XPUDeviceAttr
XPUATTR_MEM_L3_CAPACITY: XPUDeviceAttr
XPUATTR_MEM_MAIN_CAPACITY: XPUDeviceAttr
XPUATTR_MODEL: XPUDeviceAttr
XPUATTR_NUM_CLUSTER: XPUDeviceAttr
XPUATTR_NUM_DEC: XPUDeviceAttr
XPUATTR_NUM_DMACH: XPUDeviceAttr
XPUATTR_NUM_ENC: XPUDeviceAttr
XPUATTR_NUM_HWQ: XPUDeviceAttr
XPUATTR_NUM_IMGPROC: XPUDeviceAttr
XPUATTR_NUM_SDNN: XPUDeviceAttr
XPUATTR_ONBOARDID: XPUDeviceAttr
XPUATTR_PCI_ADDRESS: XPUDeviceAttr
XPUERR_ABNORMAL: XPUError_t
XPUERR_AESTIMEOUT: XPUError_t
XPUERR_BUSY: XPUError_t
XPUERR_DEVINIT: XPUError_t
XPUERR_DEVRESET: XPUError_t
XPUERR_DMAABORT: XPUError_t
XPUERR_DMATIMEOUT: XPUError_t
XPUERR_EVENTWAIT: XPUError_t
XPUERR_FAULT: XPUError_t
XPUERR_HBM_INIT: XPUError_t
XPUERR_HOSTMEM_ALREADY_REGISTERED: XPUError_t
XPUERR_HWEXCEPTION: XPUError_t
XPUERR_INTERRUPTED: XPUError_t
XPUERR_INVALID_DEVICE: XPUError_t
XPUERR_INVALID_PARAM: XPUError_t
XPUERR_KEXCEPTION: XPUError_t
XPUERR_LDSO: XPUError_t
XPUERR_LDSYM: XPUError_t
XPUERR_MAXDEV: XPUError_t
XPUERR_MCUUNINIT: XPUError_t
XPUERR_NOCPUMEM: XPUError_t
XPUERR_NODEV: XPUError_t
XPUERR_NOIOC: XPUError_t
XPUERR_NOMEM: XPUError_t
XPUERR_NOSUPPORT: XPUError_t
XPUERR_NOXPUFUNC: XPUError_t
XPUERR_OLDFW: XPUError_t
XPUERR_OVERHEAT: XPUError_t
XPUERR_PCIE: XPUError_t
XPUERR_PEERRESET: XPUError_t
XPUERR_SIMULATOR: XPUError_t
XPUERR_TIMEOUT: XPUError_t
XPUERR_TRACER: XPUError_t
XPUERR_UCECC: XPUError_t
XPUERR_UNEXPECT: XPUError_t
XPUERR_UNINIT: XPUError_t
XPUERR_USEAFCLOSE: XPUError_t
XPUERR_VERSION: XPUError_t
XPU_DEVICE_TO_DEVICE: XPUMemcpyKind
XPU_DEVICE_TO_HOST: XPUMemcpyKind
XPU_ERRNO_BASE: int
XPU_HOST_TO_DEVICE: XPUMemcpyKind
XPU_MAX_STRLEN: int
XPU_MEM_HBM: XPUMemoryKind
XPU_MEM_L3: XPUMemoryKind
XPU_MEM_MAIN: XPUMemoryKind
XPU_MEM_MAIN_KL2_HUGE: XPUMemoryKind
XPU_MEM_MMAPPABLE: XPUMemoryKind
XPU_SUCCESS: XPUError_t
