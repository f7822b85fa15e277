"""The vendor's return codes."""

import os
from enum import IntEnum


class Error_t(IntEnum):
    """What an xdnn function returns."""

    SUCCESS = 0
    INVALID_PARAM = 1
    RUNTIME_ERROR = 2
    NO_ENOUGH_WORKSPACE = 3
    NOT_IMPLEMENT = 4


class XPUError_t(IntEnum):
    """The runtime's codes. A failed call returns one negated."""

    text: str

    def __new__(cls, code: int, text: str = "") -> "XPUError_t":
        member = int.__new__(cls, code)
        member._value_, member.text = code, text
        return member

    XPU_SUCCESS = 0, "success"
    XPUERR_INVALID_DEVICE = 701, "no device has that id"
    XPUERR_UNINIT = 702, "the runtime is not initialised"
    XPUERR_NODEV = 703, "no device was found"
    XPUERR_VERSION = 704, "the driver and the runtime do not match"
    XPUERR_NOMEM = 705, "out of device memory"
    XPUERR_NOCPUMEM = 706, "out of host memory"
    XPUERR_INVALID_PARAM = 707, "invalid parameter"
    XPUERR_NOXPUFUNC = 708, "no such device function"
    XPUERR_LDSO = 709, "a shared library failed to load"
    XPUERR_LDSYM = 710, "a symbol failed to load"
    XPUERR_SIMULATOR = 711, "the simulator failed"
    XPUERR_NOSUPPORT = 712, "the operation is not supported"
    XPUERR_ABNORMAL = 713, "the device is in an abnormal state"
    XPUERR_KEXCEPTION = 714, "a kernel raised an exception"
    XPUERR_TIMEOUT = 715, "a kernel timed out"
    XPUERR_BUSY = 716, "the device is busy"
    XPUERR_USEAFCLOSE = 717, "the device was used after it closed"
    XPUERR_UCECC = 718, "uncorrectable memory error"
    XPUERR_OVERHEAT = 719, "the device overheated"
    XPUERR_EVENTWAIT = 720, "waiting for an event failed"
    XPUERR_UNEXPECT = 800, "unexpected error"
    XPUERR_DEVRESET = 801, "the device was reset"
    XPUERR_HWEXCEPTION = 802, "hardware exception"
    XPUERR_HBM_INIT = 803, "the device memory failed to initialise"
    XPUERR_DEVINIT = 804, "the device failed to initialise"
    XPUERR_PEERRESET = 805, "the peer device was reset"
    XPUERR_MAXDEV = 806, "too many devices"
    XPUERR_NOIOC = 807, "the driver lacks that request"
    XPUERR_DMATIMEOUT = 808, "a DMA transfer timed out"
    XPUERR_DMAABORT = 809, "a DMA transfer was aborted"
    XPUERR_MCUUNINIT = 810, "the board controller is not initialised"
    XPUERR_OLDFW = 811, "the firmware is too old"
    XPUERR_PCIE = 812, "PCIe error"
    XPUERR_FAULT = 813, "bad address"
    XPUERR_INTERRUPTED = 814, "the call was interrupted"
    XPUERR_AESTIMEOUT = 815, "the AES unit timed out"
    XPUERR_HOSTMEM_ALREADY_REGISTERED = 816, "the host memory is already registered"
    XPUERR_TRACER = 817, "the tracer failed"


XPU_ERRNO_BASE = 700


def xpu_strerror(code: int) -> str:
    """The meaning of a runtime code of either sign. Below `XPU_ERRNO_BASE` it is the C library's."""
    magnitude = abs(code)
    if 0 < magnitude < XPU_ERRNO_BASE:
        return os.strerror(magnitude)
    return next((error.text for error in XPUError_t if error == magnitude), f"unknown error {code}")
