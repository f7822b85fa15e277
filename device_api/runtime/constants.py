"""The runtime's enumerations."""

from enum import IntEnum

XPU_MAX_STRLEN = 64


class XPUMemoryKind(IntEnum):
    """`XPU_MEM_MMAPPABLE` is refused, since the host cannot map the device."""

    XPU_MEM_MAIN = 0
    XPU_MEM_HBM = 0
    XPU_MEM_L3 = 1
    XPU_MEM_MMAPPABLE = 16
    XPU_MEM_MAIN_KL2_HUGE = 17


class XPUMemcpyKind(IntEnum):
    XPU_DEVICE_TO_HOST = 0
    XPU_HOST_TO_DEVICE = 1
    XPU_DEVICE_TO_DEVICE = 2


class XPUDeviceAttr(IntEnum):
    XPUATTR_PCI_ADDRESS = 0
    XPUATTR_DEVID = 1
    XPUATTR_BOARDID = 2
    XPUATTR_ONBOARDID = 3
    XPUATTR_MODEL = 4
    XPUATTR_MEM_MAIN_CAPACITY = 5
    XPUATTR_MEM_L3_CAPACITY = 6
    XPUATTR_NUM_CLUSTER = 7
    XPUATTR_NUM_SDNN = 8
    XPUATTR_NUM_DMACH = 9
    XPUATTR_NUM_HWQ = 10
    XPUATTR_NUM_ENC = 11
    XPUATTR_NUM_DEC = 12
    XPUATTR_NUM_IMGPROC = 13


class DeviceModel(IntEnum):
    K200 = 0
    K100 = 1
    R200 = 2
    R300 = 3
    R200_8F = 4
    R200_8FS = 5
    R100 = 6
    R420 = 8
    RG800 = 9
    KL3 = 300
    KL1_BEGIN = 0
    KL1_END = 1
    KL2_BEGIN = 2
    KL2_END = 299
    KL3_BEGIN = 300
    KL3_END = 599
