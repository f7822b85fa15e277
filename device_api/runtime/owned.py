"""Allocations that Python's garbage collector owns, as a framework's tensors are."""

import functools

from xpusim.device.calls import HOUSEKEEPING_CODES, RUNTIME_CODES, perform
from xpusim.device.state import current_state
from xpusim.device_api.runtime.memory import allocate, release_in_stream_order


class OwnedAllocation:
    """It never leaks. When it is dropped it is released in stream order: with no wait, and no race."""

    __slots__ = ("__weakref__", "_state", "address", "code", "device")

    def __init__(self, size: int, kind: int) -> None:
        """`code` is that of `xpu_malloc`, and `address` is None unless that is 0."""
        self.address: int | None = None
        self._state = current_state()
        self.device = self._state.thread.device
        action = functools.partial(allocate, may_leak=False)
        self.code, self.address = perform("xpu_malloc", RUNTIME_CODES, action, size, kind, state=self._state)

    def __del__(self) -> None:
        if self.address and self._state.open:
            how = "released with its tensor"
            perform(
                "drop",
                HOUSEKEEPING_CODES,
                release_in_stream_order,
                self.address,
                how,
                state=self._state,
                may_postpone=True,
            )
