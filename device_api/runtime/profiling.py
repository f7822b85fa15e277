"""The runtime's own view of time."""

from xpusim.device.calls import Call, current_device
from xpusim.device_api.runtime.entry import returns_code, returns_value
from xpusim.schema.records import SpanBegin, SpanEnd


@returns_value
def xpu_last_kernel_exec_time(call: Call) -> int:
    """The estimated nanoseconds of the current device's latest launch, had it run alone; 0 before the first."""
    return round(call.state.last_kernel_cycles[current_device(call)] * 1e3 / call.state.profile.clock_mhz)


@returns_code
def xpu_profiler_start(call: Call) -> None:
    """Begin a span named "profiler". The trace holds the whole run either way."""
    state = call.state
    if state.profiler_span is None:
        state.profiler_span = next(state.span_ids)
        state.trace.append(SpanBegin(state.profiler_span, "profiler", host=state.thread.host))


@returns_code
def xpu_profiler_stop(call: Call) -> None:
    """End the span that `xpu_profiler_start` began."""
    state = call.state
    if state.profiler_span is not None:
        state.trace.append(SpanEnd(state.profiler_span, host=state.thread.host))
        state.profiler_span = None
