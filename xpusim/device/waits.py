"""The host waits for device work."""

from collections.abc import Callable

from xpusim.checks.races import report_changed_source
from xpusim.device.calls import Call
from xpusim.device.in_flight import finish_covered
from xpusim.device.streams import Stream
from xpusim.schema.order import Clock, mark_waited
from xpusim.schema.records import EventWait, Wait


def host_waits(call: Call, clock: Clock) -> None:
    """Order the host after `clock`, and end the asynchronous copies that it covers."""
    mark_waited(clock)
    for upload in call.state.host_memory.settle():
        report_changed_source(call, upload.ticket)


def wait_for(call: Call, stream: Stream) -> None:
    wait_on(call, stream.clock, Wait(call.name, stream.id, call.site, host=call.state.thread.host))


def wait_on(call: Call, clock: Callable[[], Clock], record: Wait | EventWait) -> None:
    """A wait whose collective has failed still orders the host, so that one bug gives one finding."""
    refusal = finish_covered(call, clock) if call.state.in_flight else None
    call.state.trace.append(record)
    host_waits(call, clock())
    if refusal:
        raise refusal
