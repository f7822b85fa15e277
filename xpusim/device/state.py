"""Everything that one simulation holds."""

import itertools
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from xpusim.checks.findings import ERROR_KINDS, Finding, FindingLog, Severity
from xpusim.checks.precision import LossLog
from xpusim.checks.triggers import Trigger
from xpusim.device import endings
from xpusim.device.handles import Handles
from xpusim.device.hosts import HostClocks, HostThread
from xpusim.device.memory.allocations import DeviceMemory
from xpusim.device.memory.buffer import Buffer
from xpusim.device.memory.host import HostMemory
from xpusim.device.settings import Settings
from xpusim.device.streams import Stream
from xpusim.trace.writer import TraceWriter

if TYPE_CHECKING:
    from xpusim.device.in_flight import InFlight

# One lock for the process: host calls are ordered as they enter the emulator.
LOCK = threading.RLock()

observers: list[Callable[["State"], None]] = []
"""Each is told of every simulation that starts."""

_ids = itertools.count(1)


class _MadeFromState(Protocol):
    def __init__(self, state: "State") -> None: ...


Part = TypeVar("Part", bound=_MadeFromState)
Result = TypeVar("Result")


@dataclass
class KernelFailure:
    code: int
    culprit: str
    reported: bool = False


class State:
    def __init__(self, settings: Settings, on_closed: Callable[["State"], None]) -> None:
        self.id = next(_ids)
        self._on_closed = on_closed
        self.settings = settings
        self.profile = settings.profile
        self.trace = TraceWriter(settings.trace, settings.profile, settings.device_count)
        self.memory = DeviceMemory(self.id, settings.profile, settings.device_count)
        self.default_streams = [
            Stream(device, device, f"the default stream of device {device}") for device in range(settings.device_count)
        ]
        self.handles = Handles(first_stream_id=settings.device_count)
        self.host_memory = HostMemory()
        self.findings = FindingLog(settings.suppress, self.trace.note_finding)
        self.triggers = [Trigger(fault) for fault in settings.faults if not fault.size]
        self.failures: dict[int, KernelFailure] = {}
        self.in_flight: list[InFlight] = []
        self.before_closing: list[Callable[[], None]] = []
        self.last_kernel_cycles = [0] * settings.device_count
        self.thread = HostThread(itertools.count(1).__next__)
        self.thread.host = 0
        self.clocks = HostClocks(self.trace)
        self.owed: dict[object, tuple[str, str]] = {}
        """Each handle or pinned block that the program has yet to give back, with the call and site that made it."""
        self._parts: dict[type, Any] = {}
        self.plans: dict[tuple[Any, ...], Any] = {}
        """The operator library's cache, which is good for one profile."""
        self.notes: dict[str, str] = {}
        """What the layers above add to the summary, each under a key of its own."""
        self.losses = LossLog()
        self.open_spans: dict[int, str] = {}
        self.span_ids = itertools.count(1)
        self.profiler_span: int | None = None
        self.has_warned_of_no_data = False
        self.calls_in_progress = 0
        self.put_off: deque[Callable[[], None]] = deque()
        """Frees and destroys that came while a call was in progress."""
        self.is_stalled = False
        """One of them has already waited long for the call in progress."""
        self.opened_by = threading.current_thread()
        self.displaced_by: set[int] = set()
        """The simulations of other threads that its own thread was warned of."""
        self.open = True
        endings.trace_opened(self.trace)
        for observer in observers:
            observer(self)

    def part(self, kind: type[Part]) -> Part:
        """What a layer above keeps for the life of the simulation. `kind(state)` makes it on first use."""
        return self._parts[kind] if kind in self._parts else self._parts.setdefault(kind, kind(self))

    def catch_up(self) -> None:
        """With the lock held: do what was put off, unless that would be in the middle of a call."""
        if self.calls_in_progress:
            return
        self.calls_in_progress += 1
        try:
            self.is_stalled = False
            while self.put_off and self.open:
                self.put_off.popleft()()
        except BaseException:
            self.memory.mend()
            raise
        finally:
            self.calls_in_progress -= 1

    def catch_up_within(self, seconds: float) -> None:
        """If the lock cannot be had, whoever holds it catches up on leaving."""
        when_unlocked(seconds, self.catch_up)

    def report(
        self, kind: str, call: str, argument: str | None, site: str, details: tuple[str, ...], *, lenient: bool = False
    ) -> bool:
        """Log a finding as the `checks` mode asks, and say whether it is an error."""
        checks = self.settings.checks
        if checks == "off":
            return False
        severity: Severity = "error" if checks == "strict" and kind in ERROR_KINDS and not lenient else "warning"
        with LOCK:  # It writes to the trace.
            return self.findings.add(Finding(kind, severity, call, argument, site, details)) and severity == "error"

    def note_exception(self, error: BaseException | None) -> None:
        """In the trace, unless it is only a way to end well."""
        if failure := endings.failure_of(error):
            with LOCK:
                endings.record_failure_in(self.trace, failure)

    def unreturned(self) -> set[object]:
        """What would leak if the simulation ended now."""
        return {*(buffer for buffer in self._live_buffers() if buffer.may_leak), *self.owed}

    def _live_buffers(self) -> list[Buffer]:
        """A copy, because the garbage collector or another thread may drop a tensor at any moment."""
        return list(self.memory.live.values())

    def report_leaks(self, leaked: set[object]) -> None:
        """Each leak is reported once."""
        for buffer in self._live_buffers():
            if buffer in leaked:
                buffer.may_leak = False
                leak = f"a buffer of {buffer.size} bytes allocated at {buffer.allocated_at} was never freed"
                self.report("leak", "xpu_malloc", None, buffer.allocated_at, (leak,))
        for handle in [handle for handle in self.owed if handle in leaked]:
            call, site = self.owed.pop(handle)
            self.report("leak", call, None, site, (f"what {call} made at {site} was never given back",))

    def close(self) -> None:
        with LOCK:
            if not self.open:
                return
            for finish in self.before_closing:
                finish()
            self.catch_up()
            self.open = False
            self.report_leaks(self.unreturned())
            self.memory.clear()
            self.plans.clear()
            self.host_memory = HostMemory()
            self.clocks.record_all()
            self.trace.close()
            endings.trace_closed(self.trace)
            self._on_closed(self)


def when_unlocked(seconds: float, function: Callable[[], Result]) -> Result | None:
    """Call `function` with the lock held, if it can be had in that time."""
    acquired: list[bool] = []
    try:
        # Ctrl-C can strike just after a call returns, and would lose a plain result. It cannot split this line.
        acquired += map(LOCK.acquire, (True,), (seconds,))
        return function() if acquired[0] else None
    finally:
        if acquired == [True]:
            LOCK.release()
