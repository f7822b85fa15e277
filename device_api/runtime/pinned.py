"""Pinned host memory, which copies cross the host link from at its full rate."""

import os

import numpy as np

from xpusim.checks.races import report_race
from xpusim.device.calls import Call, failure, require
from xpusim.device.memory.buffer import UNWRITTEN_BYTE, aligned_bytes
from xpusim.device.memory.host import host_address
from xpusim.device_api.arguments import HostPointer, as_integer, host_bytes
from xpusim.device_api.runtime.entry import releases, returns_code, returns_value
from xpusim.device_api.runtime.memory import byte_count
from xpusim.schema.codes import XPUError_t

# Pinned pages are all touched, so asking for more than the host has would end the process.
_MOST_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2


def _pin(call: Call, memory: np.ndarray) -> None:
    call.state.owed[call.state.host_memory.pin(memory, call.name, call.site)] = (call.name, call.site)


def _unpin(call: Call, ptr: HostPointer, pinned_by: str) -> None:
    memory = host_bytes(call, "ptr", ptr, 1, writable=False)
    block = call.state.host_memory.block_at(memory)
    if block is None or block.call != pinned_by or block.address != host_address(memory):
        call.flag("invalid-free", "ptr", f"ptr is not the start of memory from {pinned_by}")
    elif block.memory is None:
        call.flag("double-free", "ptr", "ptr is host memory that is already freed", *block.history())
    else:
        for transfer in call.state.host_memory.in_flight(block.memory)[:1]:
            report_race(call, None, "ptr", f"{call.name} gives up memory that {transfer.ticket} uses", transfer.ticket)
        call.state.host_memory.unpin(block, call.site)
        call.state.owed.pop(block, None)


def _check_flags(flags: int) -> None:
    require(as_integer("flags", flags) == 0, f"flags is {flags}; it must be 0")


@returns_value
def xpu_host_alloc(call: Call, size: int, flags: int = 0) -> np.ndarray:
    """Pinned memory as an array of bytes, which start as 0xFF. Use `view` for another type."""
    size = byte_count(size)
    _check_flags(flags)
    if size + call.state.host_memory.allocated_bytes > _MOST_BYTES:
        raise failure(XPUError_t.XPUERR_NOCPUMEM, f"{size} more bytes would pin over half of the host's memory")
    # Through a memoryview, so that every view of this array keeps this very array alive.
    memory = np.frombuffer(aligned_bytes(size).data, np.uint8)
    memory[:] = UNWRITTEN_BYTE
    _pin(call, memory)
    return memory


@releases
def xpu_host_free(call: Call, ptr: HostPointer) -> None:
    """Give back memory from `xpu_host_alloc`. Freeing null does nothing."""
    if ptr is not None:
        _unpin(call, ptr, "xpu_host_alloc")


@returns_code
def xpu_host_register(call: Call, ptr: HostPointer, size: int, flags: int = 0) -> None:
    """Pin the first `size` bytes of a host buffer."""
    memory = host_bytes(call, "ptr", ptr, byte_count(size), writable=False)
    _check_flags(flags)
    if block := call.state.host_memory.block_at(memory):
        reason = f"ptr overlaps memory that {block.call} pinned at {block.site}"
        raise failure(XPUError_t.XPUERR_HOSTMEM_ALREADY_REGISTERED, reason)
    _pin(call, memory)


@releases
def xpu_host_unregister(call: Call, ptr: HostPointer) -> None:
    """Undo `xpu_host_register`."""
    _unpin(call, ptr, "xpu_host_register")
