"""Everything that one simulation holds, and which simulation is current."""

import itertools
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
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
from xpusim.device.settings import Settings, resolve_settings
from xpusim.device.sites import user_site
from xpusim.device.streams import Stream
from xpusim.schema.errors import InvalidArgument
from xpusim.trace.writer import TraceWriter

if TYPE_CHECKING:
    from xpusim.device.in_flight import InFlight

# One lock for the process: host calls are ordered as they enter the emulator.
LOCK = threading.RLock()

observers: list[Callable[["State"], None]] = []
"""Each is told of every simulation that starts."""

_ids = itertools.count(1)
_blocks: list["State"] = []
_implicit: list["State"] = []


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
    def __init__(self, settings: Settings) -> None:
        self.id = next(_ids)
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
            for stack in (_blocks, _implicit):
                if self in stack:
                    stack.remove(self)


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


def start_block(arguments: dict[str, Any]) -> State:
    """Start a simulation that is current until it closes, or another starts inside it."""
    with LOCK:
        settings = resolve_settings(arguments, _blocks[-1].settings if _blocks else None)
        paths = (state.trace.path for state in open_states())
        taken = [path.resolve() for path in paths if path and path.is_file()]
        if settings.trace and Path(settings.trace.replace("%p", str(os.getpid()))).resolve() in taken:
            raise InvalidArgument(f"cannot write the trace {settings.trace}: an open simulation is writing it")
        _blocks.append(State(settings))
        return _blocks[-1]


def current_state() -> State:
    """The innermost block's simulation. Outside any block, one that starts here and lasts as long as the process."""
    if _blocks:
        if len(_blocks) > 1 and _blocks[-1].opened_by is not threading.current_thread():
            _warn_if_displaced()
        return _blocks[-1]
    for state in _implicit:  # With no lock: a finalizer may ask, on a thread that the lock's holder waits for.
        return state
    with LOCK:
        if not _implicit:
            _implicit.append(State(resolve_settings({}, None)))
        return _implicit[0]


def _warn_if_displaced() -> None:
    thread = threading.current_thread()
    own, current = [state for state in _blocks if state.opened_by is thread], _blocks[-1]
    if own and current.id not in own[-1].displaced_by:
        own[-1].displaced_by.add(current.id)
        message = (
            f"{thread.name} is inside a simulate() block, but {current.opened_by.name} has since started another, "
            f"and the call at {user_site()} goes to that one. The innermost simulation is current for the whole "
            "process: share one among threads, or use a process for each"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def open_states() -> list[State]:
    """Innermost first."""
    return [*reversed(_blocks), *_implicit]


def expected_settings() -> Settings:
    """The current simulation's or, without starting one, those that the first call would get, but for the trace."""
    states = open_states()
    return states[0].settings if states else resolve_settings({"trace": os.devnull}, None)


def close_all() -> None:
    for state in open_states():
        state.close()
