"""Waiting for the device."""

from xpusim.device.calls import Call
from xpusim.device.streams import Stream
from xpusim.device_api.arguments import as_integer
from xpusim.device_api.runtime.entry import returns_code
from xpusim.schema.records import Wait


def find_stream(call: Call, name: str, handle: int | None, device: int) -> Stream:
    """The stream that `handle` names. Null is the default stream of `device`."""
    if handle is None or as_integer(name, handle) == 0:
        return call.state.default_streams[device]
    call.refuse("invalid-handle", name, f"{name} is not a stream")


def wait_for(call: Call, stream: Stream) -> None:
    call.state.trace.append(Wait(call.name, stream.id, call.site))


@returns_code
def xpu_wait(call: Call, stream: int | None = None) -> None:
    """Block until one stream's work has ended."""
    wait_for(call, find_stream(call, "stream", stream, call.state.thread.device))
