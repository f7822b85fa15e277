"""Streams and events."""

from xpusim.checks.faults import report_failure
from xpusim.device.calls import Call, current_device
from xpusim.device.streams import Event, Stream
from xpusim.device.waits import wait_for, wait_on
from xpusim.device_api.arguments import as_integer
from xpusim.device_api.runtime.entry import releases, returns_code, returns_value
from xpusim.device_api.runtime.handles import create_handle, destroy_handle, find_handle
from xpusim.schema.records import EventRecord, EventWait


def find_stream(call: Call, name: str, handle: int | None, device: int | None = None) -> Stream:
    """The stream that `handle` names. Null is the default stream of `device`, or of the current one."""
    if handle is None or as_integer(name, handle) == 0:
        return call.state.default_streams[current_device(call) if device is None else device]
    return find_handle(call, name, handle, Stream)


@returns_code
def xpu_wait(call: Call, stream: int | None = None) -> None:
    """Block until the work of this one stream has ended. A failed kernel is reported here."""
    waited = find_stream(call, "stream", stream)
    wait_for(call, waited)
    report_failure(call, waited.device)


@returns_value
def xpu_stream_create(call: Call) -> int:
    """A new stream on the current device. It has no implicit order against any other."""
    device, number = current_device(call), next(call.state.handles.stream_ids)
    return create_handle(call, Stream(number, device, f"stream {number} (created at {call.site})"))


@releases
def xpu_stream_destroy(call: Call, stream: int) -> None:
    """Work that is still queued goes on, and nothing waits for it."""
    destroy_handle(call, "stream", stream, Stream)


@returns_code
def xpu_stream_wait_event(call: Call, stream: int | None, event: int) -> None:
    """Make the stream's later work follow the event's latest record, if it has one. The host does not block."""
    waiting, awaited = find_stream(call, "stream", stream), find_handle(call, "event", event, Event)
    waiting.follow(awaited.clock or {})
    call.state.trace.append(EventWait(awaited.id, waiting.id, call.site, host=call.state.thread.host))


@returns_value
def xpu_event_create(call: Call) -> int:
    """A new event, which stands for nothing until it is recorded."""
    return create_handle(call, Event(next(call.state.handles.event_ids), current_device(call)))


@returns_code
def xpu_event_record(call: Call, event: int, stream: int | None = None) -> None:
    """Make the event stand for all that the stream holds so far."""
    recorded, recording = find_handle(call, "event", event, Event), find_stream(call, "stream", stream)
    recorded.clock, recorded.device = recording.clock(), recording.device
    call.state.trace.append(EventRecord(recorded.id, recording.id, call.site, host=call.state.thread.host))


@returns_code
def xpu_event_wait(call: Call, event: int) -> None:
    """Block until the work before the event's latest record has ended."""
    awaited = find_handle(call, "event", event, Event)
    wait_on(call, lambda: awaited.clock or {}, EventWait(awaited.id, None, call.site, host=call.state.thread.host))
    if awaited.clock is not None:
        report_failure(call, awaited.device)


@releases
def xpu_event_destroy(call: Call, event: int) -> None:
    """Waits that were already issued still hold."""
    destroy_handle(call, "event", event, Event)
