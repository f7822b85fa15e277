"""How a host call enters the emulator: one at a time, with a refusal turned into a code and an explanation."""

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import msgspec

from xpusim.checks.triggers import fired
from xpusim.device.process import has_exited
from xpusim.device.sites import user_site
from xpusim.device.state import LOCK, State, current_state
from xpusim.schema.text import encodable


class Refused(Exception):
    """Ends a call before it has changed anything. With no `code`, it returns its library's "invalid parameter"."""

    def __init__(self, reason: str, code: int | None = None) -> None:
        super().__init__(reason)
        self.code = code


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)


class Call(msgspec.Struct, gc=False):
    """A host call in progress."""

    state: State
    name: str
    site: str
    flagged: bool = False

    def flag(self, kind: str, argument: str | None, *details: str) -> None:
        """A bug that the card would let through. An error ends the call; a warning lets it go on."""
        self.flagged = True
        if self.state.report(kind, self.name, argument, self.site, details):
            raise Refused(f"{kind}: {'; '.join(details)}")

    def refuse(self, kind: str, argument: str | None, *details: str) -> NoReturn:
        """A bug that the card would refuse too, or that no mode could go on from safely."""
        self.flag(kind, argument, *details)
        raise Refused(f"{kind}: {'; '.join(details)}")

    def warn(self, kind: str, argument: str | None, *details: str) -> None:
        self.state.report(kind, self.name, argument, self.site, details, lenient=True)


class Codes(NamedTuple):
    """What a library returns for the failures that any of its calls can meet."""

    invalid_parameter: int
    out_of_host_memory: int
    injected: int | None
    """None for calls that no fault can reach."""


XDNN_CODES = Codes(1, 2, 2)
RUNTIME_CODES = Codes(-707, -706, -800)
HOUSEKEEPING_CODES = Codes(1, 2, None)
_INJECTED_BY_PREFIX = {"xpu_malloc": -705, "xpu_host_alloc": -706, "xpu_memcpy": -809}


class _Failure(threading.local):
    explanation = ""
    count = 0


class _Entry:
    """A finalizer can run, and free something, in the middle of a call. Such frees wait for that call to end."""

    def __init__(self) -> None:
        self.occupied = False
        self.postponed: deque[Callable[[], Any]] = deque()


_failure = _Failure()
_entry = _Entry()


def last_error() -> str:
    """Why this thread's latest failed call failed, or "" if none has in this simulation."""
    return _failure.explanation


def set_last_error(explanation: str) -> None:
    _failure.explanation = explanation
    _failure.count += 1


def failure_count() -> int:
    """It changes whenever this thread's `last_error` is set."""
    return _failure.count


def perform(
    name: str,
    codes: Codes,
    action: Callable[..., Any],
    *arguments: Any,
    state: State | None = None,
    may_postpone: bool = False,
) -> tuple[int, Any]:
    """Run `action(call, *arguments)` as the host call `name`, and return its code and its result."""
    if may_postpone and has_exited():
        return 0, None  # Clean-up that outlived every simulation.
    site = encodable(user_site())
    with LOCK:
        call = Call(state or current_state(), name, site)
        nested = _entry.occupied
        if nested and may_postpone:
            _entry.postponed.append(functools.partial(action, call, *arguments))
            return 0, None
        _entry.occupied = True
        try:
            if call.state.clocks.unrecorded_us:
                call.state.clocks.record(call.state.thread.host)
            if call.state.triggers and codes.injected:
                _inject_failure(call, codes.injected)
            return 0, action(call, *arguments)
        except Refused as refusal:
            set_last_error(f"{name}: {refusal}")
            return codes.invalid_parameter if refusal.code is None else refusal.code, None
        except MemoryError:
            set_last_error(f"{name}: the host has too little memory to emulate this call")
            return codes.out_of_host_memory, None
        finally:
            try:
                while _entry.postponed and not nested:
                    with contextlib.suppress(Refused):  # Its caller has gone, and any finding is logged.
                        _entry.postponed.popleft()()
            finally:
                _entry.occupied = nested


def _inject_failure(call: Call, usual_code: int) -> None:
    if trigger := fired(call.state.triggers, ("fail",), call.name, call.site):
        code = next((code for prefix, code in _INJECTED_BY_PREFIX.items() if call.name.startswith(prefix)), usual_code)
        if trigger.fault.code:
            code = trigger.fault.code if usual_code > 0 else -trigger.fault.code
        raise Refused(f"this failure was injected by {trigger.fault.spec}", code)
