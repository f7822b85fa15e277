"""The runtime's own view of time."""

from xpusim.device.calls import Call
from xpusim.device_api.runtime.devices import current_device
from xpusim.device_api.runtime.entry import returns_code, returns_value
from xpusim.schema.records import SpanBegin, SpanEnd

_SPAN = "profiler"


@returns_value
def xpu_last_kernel_exec_time(call: Call) -> int:
    """The estimated nanoseconds of the current device's latest launch, had it run alone; 0 before the first."""
    return round(call.state.last_kernel_cycles[current_device(call)] * 1e3 / call.state.profile.clock_mhz)


@returns_code
def xpu_profiler_start(call: Call) -> None:
    """Begin a span named "profiler". The trace holds the whole run either way."""
    if _SPAN not in call.state.attachments:
        span = call.state.attachments[_SPAN] = next(call.state.span_ids)
        call.state.trace.append(SpanBegin(span, _SPAN))


@returns_code
def xpu_profiler_stop(call: Call) -> None:
    """End the span that `xpu_profiler_start` began."""
    if _SPAN in call.state.attachments:
        call.state.trace.append(SpanEnd(call.state.attachments.pop(_SPAN)))
