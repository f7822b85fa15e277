"""Streams and events. torch's own know nothing of the device, so these subclasses stand in for them."""

import contextlib
import threading
from collections import defaultdict
from typing import Any, Self

import torch

from xpusim.device.calls import check
from xpusim.device.clock import event_us
from xpusim.device.current import current_state
from xpusim.device.finalizers import finalizer
from xpusim.device.releases import drop
from xpusim.device.state import State
from xpusim.device.streams import Event as DeviceEvent
from xpusim.device_api.context import Context, default_context
from xpusim.device_api.runtime import streams as runtime
from xpusim.device_api.runtime.handles import destroy_handle
from xpusim.frontends.torch.devices import current_index, exchange_device, index_of, using
from xpusim.frontends.torch.internals import DEVICE_TYPE


class _Choice(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        """The current stream of each device on which one has been set."""
        self.contexts: defaultdict[int, Context] = defaultdict(default_context)
        """That of each device's current stream. Look up only the current device."""
        self.enclosing: list[contextlib.ExitStack] = []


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


def _on(stream: torch.Stream | None, call: Any, *before: int, after: tuple[int, ...] = ()) -> None:
    """Make a runtime call on the stream. A default stream has no handle, and goes by the current device."""
    stream = stream or current_stream()
    with using(stream.device_index):
        check(call(*before, stream.stream_id, *after))


class Stream(torch.Stream):
    """It lasts as long as its simulation. The device has no priorities."""

    def __new__(cls, device: Any = None, priority: int = 0) -> Self:
        with using(device):
            handle, context = _created(runtime.xpu_stream_create()), Context()
        context.xpu_stream = handle
        _streams().contexts[handle] = context
        return cls._of(handle, index_of(device))

    @classmethod
    def _of(cls, handle: int, index: int) -> Self:
        return super().__new__(cls, stream_id=handle, device_index=index, device_type=DEVICE_TYPE.value)

    def __enter__(self) -> Self:
        undo = contextlib.ExitStack()
        undo.callback(exchange_device, current_index())
        undo.callback(set_stream, current_stream(self.device_index))
        set_stream(self)
        _streams().choice.enclosing.append(undo)
        return self

    def __exit__(self, *exception: object) -> None:
        _streams().choice.enclosing.pop().close()

    def synchronize(self) -> None:
        _on(self, runtime.xpu_wait)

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
        self.wait_event(Stream._of(stream.stream_id, stream.device_index).record_event())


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
            self._ending = finalizer(drop, self._state, destroy_handle, "event", self._handle, DeviceEvent)
            self._in_trace = self._state.handles.live[self._handle].id
        _on(stream, runtime.xpu_event_record, self._handle)

    def wait(self, stream: torch.Stream | None = None) -> None:
        if self._handle is not None:
            _on(stream, runtime.xpu_stream_wait_event, after=(self._handle,))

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
    return Stream._of(0, index_of(device))


def current_stream(device: Any = None) -> Stream:
    return _streams().choice.streams.get(index_of(device)) or default_stream(device)


def set_stream(stream: torch.Stream) -> None:
    """Its device becomes the current one too."""
    streams, handle, index = _streams(), stream.stream_id, stream.device_index
    if handle and handle not in streams.contexts:
        raise RuntimeError("the stream belongs to another simulation; make it inside the simulate() block that uses it")
    exchange_device(index)
    streams.choice.streams[current_index()] = Stream._of(handle, current_index())
    streams.choice.contexts[current_index()] = streams.contexts[handle] if handle else default_context()


def current_context() -> Context:
    state = current_state()
    return state.part(_Streams).choice.contexts[state.thread.device]


def synchronize(device: Any = None) -> None:
    """Wait for every stream of the device."""
    index = index_of(device)
    live: dict[int, Any] = current_state().handles.live
    for handle in [*_streams().contexts]:
        # Streams are never destroyed, and a wait for each idle one would take simulated time.
        if live[handle].device == index and live[handle].clock():
            check(runtime.xpu_wait(handle))
    default_stream(index).synchronize()
