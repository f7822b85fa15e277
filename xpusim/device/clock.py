"""The calling thread's simulated clock."""

from xpusim.device.current import current_state
from xpusim.device.state import LOCK, State
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import LONGEST_ADVANCE_US


class Times:
    """A simulation's part for reading its times. Hold `LOCK` to use it."""

    def __init__(self, state: State) -> None:
        from xpusim.analysis.readings import Readings  # It brings in SimPy, which most runs never need.

        self.readings = Readings(state.trace, state.profile)
        self._clocks = state.clocks

    def now_us(self, host: int) -> float:
        return self.readings.now_us(host) + self._clocks.unrecorded_us.get(host, 0.0)

    def elapsed_us(self) -> float:
        return max([self.readings.elapsed_us(), *map(self.now_us, [*self._clocks.unrecorded_us])])


def now_us(state: State | None = None) -> float:
    """In the current simulation, unless another is given."""
    with LOCK:
        state = state or current_state()
        host = state.thread.host
        if state.open:
            state.clocks.start(host)
        return state.part(Times).now_us(host)


def event_us(state: State, event: int) -> float:
    """When the latest record of the event with this id in the trace ends, if no more work comes."""
    with LOCK:
        return state.part(Times).readings.event_us(event)


def advance(time_us: float) -> None:
    """Spend a time outside any call, as in a sleep."""
    if not 0 <= time_us <= LONGEST_ADVANCE_US:
        raise InvalidArgument(f"time_us is {time_us}, but a clock advances by 0 to {LONGEST_ADVANCE_US:g}")
    with LOCK:
        state = current_state()
        state.clocks.advance(state.thread.host, float(time_us))


def join(other: int) -> None:
    """Take the later of this thread's clock and that of the host `other`."""
    with LOCK:
        state = current_state()
        state.clocks.join(state.thread.host, other)
