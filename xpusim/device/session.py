"""The public face of a simulation."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, Self

from xpusim.checks.findings import Finding, Pattern, as_json, headline
from xpusim.checks.layer_errors import LayerError, LayerLog, layer_table
from xpusim.checks.precision import Loss, precision_table
from xpusim.device import process  # noqa: F401  (It ends the open simulations when the process does.)
from xpusim.device.calls import HOUSEKEEPING_CODES, Call, perform, set_last_error
from xpusim.device.clock import Times, now_us
from xpusim.device.current import current_state, start_block
from xpusim.device.settings import Checks
from xpusim.device.state import LOCK, State
from xpusim.schema.allocator import MemoryStats
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.records import SpanBegin, SpanEnd
from xpusim.schema.text import encodable, printable

if TYPE_CHECKING:
    from xpusim.analysis.launches import TimedLaunch


class Simulation:
    """One run on one or more emulated devices. Its results stay readable after it ends. All times are estimates."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object = None, error: BaseException | None = None, traceback: object = None) -> None:
        try:
            self._state.note_exception(error)
        finally:
            self.close()

    def close(self) -> None:
        """End the simulation: report leaks, finish the trace and give the memory back."""
        self._state.close()

    @property
    def profile(self) -> Profile:
        """The hardware that is emulated, with the tables and keys of a profile file as attributes."""
        return self._state.profile

    @property
    def findings(self) -> list[Finding]:
        """Every distinct `Finding` so far. Leaks are added when the simulation ends."""
        return self._state.findings.all()

    def findings_json(self) -> str:
        """The findings as a JSON list."""
        return as_json(self.findings)

    def suppress(self, kind: str = "*", *, call: str = "*", location: str = "*") -> None:
        """From now on, log no finding that matches these globs, and let its call go on as in `warn` mode."""
        self._state.findings.suppressions.append(Pattern(kind, call, location))

    def reset_device(self, device: int | None = None) -> None:
        """Let a device work again after a kernel exception. It defaults to this thread's current one."""
        with LOCK:
            chosen, count = self._state.thread.device if device is None else device, self._state.settings.device_count
            if chosen not in range(count):
                raise InvalidArgument(f"device is {device}, but there are {count} device(s)")
            self._state.failures.pop(chosen, None)

    @property
    def precision(self) -> list[Loss]:
        """With `precision=True`, what each quantised or half-precision launch lost against float32, worst first.

        Each has `call`, `location`, `span`, `count`, `relative_error`, `max_error`, `saturated` and
        `saturated_operand`.
        """
        return self._state.losses.worst_first()

    @property
    def layer_errors(self) -> list[LayerError]:
        """With `precision=True`, the error that has built up at each layer of a model, in the order that they ended.

        Each has `layer`, `count`, `relative_error` and `max_error`, against a float32 run of the whole model.
        """
        return self._state.part(LayerLog).in_order()

    @property
    def launches(self) -> "list[TimedLaunch]":
        """Every kernel launch so far, with `name`, `cycles`, `time_us`, `bytes`, `bandwidth_gbs` and `bound`."""
        with LOCK:
            return self._state.part(Times).readings.launches()

    @property
    def now_us(self) -> float:
        """The calling thread's simulated time. It runs ahead of the device, and catches up in a wait."""
        return now_us(self._state)

    @property
    def elapsed_us(self) -> float:
        """The simulated time at which all work issued so far has ended."""
        with LOCK:
            return self._state.part(Times).elapsed_us()

    def summary(self) -> str:
        """The table of cycles, time and bandwidth by operator, and how far to trust it."""
        from xpusim.analysis.summary import summary  # It brings in SimPy, which most runs never need.

        with LOCK:
            self._state.clocks.record_all()
            lines = [summary(self._state.trace.records(), self.profile)]
        if self._state.settings.timing_only:
            lines.append("Timing-only run: only small integer calls ran, and checks on values were skipped.")
        if self._state.settings.precision:
            lines += ["", precision_table(self.precision), *layer_table(self.layer_errors)]
        lines.extend(self._state.notes.values())
        for trigger in self._state.triggers:
            outcome = f"fired {trigger.firings} time(s), first at {trigger.first_site}"
            never = f"never fired: {trigger.calls} call(s) matched"
            lines.append(printable(f"Fault {trigger.fault.spec} {outcome if trigger.firings else never}"))
        if findings := self.findings:
            errors = sum(finding.severity == "error" for finding in findings)
            lines.append(f"Findings: {errors} error(s), {len(findings) - errors} warning(s)")
            lines.extend(f"  {headline(finding)}" for finding in findings)
        return "\n".join(lines)

    def memory_stats(self, device: int | None = None, memory: Literal["main", "l3"] = "main") -> MemoryStats:
        """`used`, `peak`, `free`, `largest_free`, `capacity` and `allocations`; by default of the current device."""
        key = (self._state.thread.device if device is None else device, memory)
        with LOCK:
            if key not in self._state.memory.allocators:
                count = self._state.settings.device_count
                raise InvalidArgument(f"no memory {memory!r} on device {key[0]}: {count} device(s) have main and l3")
            self._state.catch_up()
            return self._state.memory.allocators[key].stats()


def simulate(
    device: str | os.PathLike[str] | Profile | None = None,
    *,
    device_count: int | None = None,
    checks: Checks | None = None,
    timing_only: bool | None = None,
    trace: str | os.PathLike[str] | None = None,
    faults: str | Sequence[str] | None = None,
    threads: int | None = None,
    suppress: str | Sequence[str] | None = None,
    precision: bool | None = None,
    plain_kernels: bool | None = None,
) -> Simulation:
    """Start a fresh simulation, which is current for the whole process until its `with` block ends.

    An argument left out takes the enclosing simulation's setting (never its `trace`), then the variable
    `XPUSIM_` plus the argument's name in capitals, then the default.
    """
    state = start_block(dict(locals()))  # The arguments, by name.
    set_last_error("")
    return Simulation(state)


def current_simulation() -> Simulation:
    """The innermost simulation. Outside any block, the one that the first call starts."""
    return Simulation(current_state())


@contextlib.contextmanager
def span(name: str) -> Iterator[None]:
    """Name the stretch of the trace that the `with` block makes."""
    with module_span(name, ""):
        yield


@contextlib.contextmanager
def module_span(name: str, module: str) -> Iterator[None]:
    """A span that stands for a model's module of the type `module`."""
    state = current_state()
    span_id, name = next(state.span_ids), encodable(str(name))
    begin = SpanBegin(span_id, name, module, host=state.thread.host)
    perform("span", HOUSEKEEPING_CODES, _record_if_open, begin, state=state)
    state.open_spans[span_id] = name
    try:
        yield
    finally:
        del state.open_spans[span_id]
        perform("span", HOUSEKEEPING_CODES, _record_if_open, SpanEnd(span_id, host=state.thread.host), state=state)


def _record_if_open(call: Call, record: SpanBegin | SpanEnd) -> None:
    if call.state.open:
        call.state.trace.append(record)
