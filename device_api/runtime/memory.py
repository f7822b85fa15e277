"""Allocating and freeing device memory."""

from typing import NoReturn

from xpusim.checks.lifetime import flag_bad_free
from xpusim.checks.races import check_free
from xpusim.device import allocating
from xpusim.device.calls import Call, Refused, failure
from xpusim.device.waits import wait_for
from xpusim.device_api.arguments import Pointer, as_address, as_integer
from xpusim.device_api.runtime.constants import XPUMemoryKind
from xpusim.device_api.runtime.entry import releases, returns_value
from xpusim.schema.codes import XPUError_t
from xpusim.schema.records import Memory

_MEMORY_OF_KIND: dict[int, Memory] = {
    XPUMemoryKind.XPU_MEM_MAIN: "main",
    XPUMemoryKind.XPU_MEM_MAIN_KL2_HUGE: "main",
    XPUMemoryKind.XPU_MEM_L3: "l3",
}


def byte_count(value: int) -> int:
    size = as_integer("size", value)
    if not 0 < size < 1 << 64:
        raise Refused(f"size is {size}; it must be positive and fit in 64 bits")
    return size


def _refuse_kind(kind: int) -> NoReturn:
    if kind == XPUMemoryKind.XPU_MEM_MMAPPABLE:
        raise failure(XPUError_t.XPUERR_NOSUPPORT, "XPU_MEM_MMAPPABLE is not emulated: the host cannot map the device")
    raise Refused(f"kind is {kind}, which is no XPUMemoryKind")


def _allocate(call: Call, size: int, kind: int) -> int:
    size, kind = byte_count(size), as_integer("kind", kind)
    memory = _MEMORY_OF_KIND.get(kind) or _refuse_kind(kind)
    is_huge = kind == XPUMemoryKind.XPU_MEM_MAIN_KL2_HUGE
    return allocating.allocate_here(call, size, memory, may_leak=True, crosses_regions=is_huge).address


@returns_value
def xpu_malloc(call: Call, size: int, kind: int = XPUMemoryKind.XPU_MEM_MAIN) -> int:
    """Allocate `size` unwritten bytes on the current device. L3 never falls back to main memory."""
    return _allocate(call, size, kind)


@returns_value
def xpu_malloc_ex(call: Call, size: int, kind: int) -> int:
    """The older form of `xpu_malloc`."""
    return _allocate(call, size, kind)


@releases
def xpu_free(call: Call, ptr: Pointer) -> None:
    """Wait for the device's default stream, then free an allocation. Freeing null does nothing."""
    state, address = call.state, as_address("ptr", ptr)
    if address == 0:
        return
    buffer = state.memory.buffer_at(address)
    if buffer is None:
        flag_bad_free(call, address)
    elif address != buffer.address:
        inside = f"ptr is {address - buffer.address} bytes from the start of its buffer"
        call.flag("invalid-free", "ptr", inside, buffer.describe())
    elif buffer.what not in ("buffer", "workspace"):  # Programs free a default workspace to put in their own.
        call.flag("invalid-free", "ptr", f"ptr is the {buffer.what}, which its context frees", buffer.describe())
    else:
        if buffer.device != state.thread.device:
            buffer.may_leak = False  # One mistake, one finding.
            where = f"ptr is on device {buffer.device}, but the current device is {state.thread.device}"
            call.flag("wrong-device", "ptr", where, buffer.describe())
        wait_for(call, state.default_streams[buffer.device])
        check_free(call, buffer)
        allocating.release(call, buffer, "freed")
