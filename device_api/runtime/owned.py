"""Allocations that Python's garbage collector owns, as a framework's tensors are."""

from xpusim.device.calls import HOUSEKEEPING_CODES, RUNTIME_CODES, Call, perform
from xpusim.device.state import current_state
from xpusim.device_api.arguments import HostPointer
from xpusim.device_api.runtime.constants import XPUMemcpyKind
from xpusim.device_api.runtime.copies import xpu_memcpy
from xpusim.device_api.runtime.memory import allocate, release_in_stream_order


class OwnedAllocation:
    """It never leaks. When it is dropped it is released in stream order: with no wait, and no race."""

    __slots__ = ("__weakref__", "_state", "address", "code", "device")

    def __init__(self, size: int, kind: int) -> None:
        """`code` is that of `xpu_malloc`, and `address` is None unless that is 0."""
        self.address: int | None = None
        self._state = current_state()
        self.device = self._state.thread.device
        self.code, self.address = perform("xpu_malloc", RUNTIME_CODES, _allocate, size, kind, state=self._state)

    def download(self, host: HostPointer, address: int, size: int) -> int:
        """`xpu_memcpy` to the host, on the allocation's device whichever is current."""
        thread = self._state.thread
        current, thread.device = thread.device, self.device
        try:
            return xpu_memcpy(host, address, size, XPUMemcpyKind.XPU_DEVICE_TO_HOST)
        finally:
            thread.device = current

    def __del__(self) -> None:
        if self.address and self._state.open:
            perform("drop", HOUSEKEEPING_CODES, _release, self.address, state=self._state, may_postpone=True)


def _allocate(call: Call, size: int, kind: int) -> int:
    return allocate(call, size, kind, may_leak=False)


def _release(call: Call, address: int) -> None:
    release_in_stream_order(call, address, "released with its tensor")
