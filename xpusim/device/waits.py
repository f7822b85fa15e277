"""The host waits for device work."""

from xpusim.checks.races import report_changed_source
from xpusim.device.calls import Call
from xpusim.device.streams import Stream
from xpusim.schema.order import Clock, mark_waited
from xpusim.schema.records import Wait


def host_waits(call: Call, clock: Clock) -> None:
    """Order the host after `clock`, and end the asynchronous copies that it covers."""
    mark_waited(clock)
    for upload in call.state.host_memory.settle():
        report_changed_source(call, upload.ticket)


def wait_for(call: Call, stream: Stream) -> None:
    call.state.trace.append(Wait(call.name, stream.id, call.site, host=call.state.thread.host))
    host_waits(call, stream.clock())
