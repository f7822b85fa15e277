"""Allocating and releasing device memory on behalf of a call, with a record of each."""

from xpusim.device.calls import Call, current_device, failure
from xpusim.device.issuer import issuer
from xpusim.device.memory.buffer import Buffer
from xpusim.schema.codes import XPUError_t
from xpusim.schema.records import Allocate, Free, Memory


def allocate(
    call: Call, size: int, device: int, memory: Memory, *, may_leak: bool, what: str, crosses_regions: bool = False
) -> Buffer | None:
    state = call.state
    if buffer := state.memory.allocate(size, device, memory, call.site, what, crosses_regions):
        place = buffer.id, device, memory, size, buffer.reserved
        state.trace.append(Allocate(*place, call.site, crosses_regions, issuer.frontend, host=state.thread.host))
        buffer.may_leak = may_leak  # If Ctrl-C came before this, the program never had it to free.
    return buffer


def allocate_here(call: Call, size: int, memory: Memory, *, may_leak: bool, crosses_regions: bool = False) -> Buffer:
    """As `xpu_malloc` does, on the current device."""
    device = current_device(call)
    buffer = allocate(call, size, device, memory, may_leak=may_leak, what="buffer", crosses_regions=crosses_regions)
    if buffer is None:
        reason = call.state.memory.explain_exhaustion(size, device, memory, crosses_regions)
        raise failure(XPUError_t.XPUERR_NOMEM, reason)
    return buffer


def release(call: Call, buffer: Buffer, how: str) -> None:
    call.state.memory.release(buffer, call.site, how)
    call.state.trace.append(Free(buffer.id, call.site, host=call.state.thread.host))


def release_in_stream_order(call: Call, address: int, how: str) -> None:
    """Free a buffer, if it is live, with no wait, as a framework's allocator does: work already issued stays valid."""
    if buffer := call.state.memory.buffer_at(address):
        release(call, buffer, how)
