"""Streams and events. torch's own know nothing of the device, so these subclasses stand in for them."""

import threading
from typing import Any, Self

import torch

from xpusim.device.calls import check
from xpusim.device.clock import event_us
from xpusim.device.finalizers import finalizer
from xpusim.device.releases import drop
from xpusim.device.state import State, current_state
from xpusim.device.streams import Event as DeviceEvent
from xpusim.device_api.context import Context, default_context
from xpusim.device_api.runtime import streams as runtime

_DEVICE_TYPE = torch._C._autograd.DeviceType.PrivateUse1.value


class _Choice(threading.local):
    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.enclosing: list[Stream | None] = []


class _Streams:
    def __init__(self, state: State) -> None:
        self.choice = _Choice()
        self.contexts: dict[int, Context] = {}
        """One for each created stream, since streams that shared a workspace would race for its scratch."""


def _streams() -> _Streams:
    return current_state().part(_Streams)


def _created(outcome: tuple[int, int | None]) -> int:
    """A handle that torch's user never has to destroy, and so cannot leak."""
    code, handle = outcome
    check(code)
    assert handle is not None
    del current_state().owed[handle]
    return handle


def check_index(device: Any) -> None:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if index and index > 0:
        raise RuntimeError(f"there is no xpusim:{index}: torch sees one emulated device, xpusim:0")


class Stream(torch.Stream):
    """It lasts as long as its simulation. The device has no priorities."""

    def __new__(cls, device: Any = None, priority: int = 0) -> Self:
        check_index(device)
        handle, context = _created(runtime.xpu_stream_create()), Context()
        context.xpu_stream = handle
        _streams().contexts[handle] = context
        return cls._of(handle)

    @classmethod
    def _of(cls, handle: int) -> Self:
        return super().__new__(cls, stream_id=handle, device_index=0, device_type=_DEVICE_TYPE)

    def __enter__(self) -> Self:
        choice = _streams().choice
        enclosing = choice.stream
        set_stream(self)
        choice.enclosing.append(enclosing)
        return self

    def __exit__(self, *exception: object) -> None:
        choice = _streams().choice
        choice.stream = choice.enclosing.pop()

    def synchronize(self) -> None:
        check(runtime.xpu_wait(self.stream_id))

    def query(self) -> bool:
        """It waits, because simulated time would stand still in a loop that polls."""
        self.synchronize()
        return True

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        event.wait(self)

    def wait_stream(self, stream: torch.Stream) -> None:
        self.wait_event(Stream._of(stream.stream_id).record_event())


class Event(torch.Event):
    """It belongs to the simulation in which it is first recorded."""

    _handle: int | None = None
    _is_timed: bool

    def __new__(cls, enable_timing: bool = False, blocking: bool = False) -> Self:
        event = super().__new__(cls, "xpusim", enable_timing=enable_timing, blocking=blocking)
        event._is_timed = enable_timing
        return event

    def record(self, stream: torch.Stream | None = None) -> None:
        if self._handle is None:
            self._state, self._handle = current_state(), _created(runtime.xpu_event_create())
            self._ending = finalizer(drop, self._state, runtime.destroy, "event", self._handle, DeviceEvent)
            self._in_trace = self._state.handles.live[self._handle].id
        check(runtime.xpu_event_record(self._handle, (stream or current_stream()).stream_id))

    def wait(self, stream: torch.Stream | None = None) -> None:
        if self._handle is not None:
            check(runtime.xpu_stream_wait_event((stream or current_stream()).stream_id, self._handle))

    def synchronize(self) -> None:
        if self._handle is not None:
            check(runtime.xpu_event_wait(self._handle))

    def query(self) -> bool:
        """It waits, as a stream's does."""
        self.synchronize()
        return True

    def elapsed_time(self, end_event: Any) -> float:
        """Simulated milliseconds, which are an estimate."""
        if not (isinstance(end_event, Event) and self._is_timed and end_event._is_timed):
            raise ValueError("both events must be made by torch.xpusim.Event(enable_timing=True)")
        if self._handle is None or end_event._handle is None or self._state is not end_event._state:
            raise ValueError("both events must have been recorded, and in one simulation")
        return (event_us(self._state, end_event._in_trace) - event_us(self._state, self._in_trace)) / 1e3


def default_stream(device: Any = None) -> Stream:
    check_index(device)
    return Stream._of(0)


def current_stream(device: Any = None) -> Stream:
    check_index(device)
    return _streams().choice.stream or default_stream()


def set_stream(stream: torch.Stream) -> None:
    streams, handle = _streams(), stream.stream_id
    if handle and handle not in streams.contexts:
        raise RuntimeError("the stream belongs to another simulation; make it inside the simulate() block that uses it")
    streams.choice.stream = Stream._of(handle) if handle else None


def current_context() -> Context:
    streams = _streams()
    stream = streams.choice.stream
    return default_context() if stream is None else streams.contexts[stream.stream_id]


def synchronize(device: Any = None) -> None:
    """Wait for every stream."""
    check_index(device)
    live: dict[int, Any] = current_state().handles.live
    for handle in [*_streams().contexts]:
        # Streams are never destroyed, and a wait for each idle one would take simulated time.
        if live[handle].clock():
            check(runtime.xpu_wait(handle))
    check(runtime.xpu_wait())
