"""How a host call enters the emulator: one at a time, with a refusal turned into a code and an explanation."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import msgspec

from xpusim.checks.triggers import fired
from xpusim.device.current import current_state
from xpusim.device.sites import user_site
from xpusim.device.state import LOCK, State
from xpusim.schema.codes import Error_t, XPUError_t
from xpusim.schema.errors import InvalidArgument, XpuError

NO_DEVICE = "XPU_VISIBLE_DEVICES names none of the simulation's devices"


class Refused(Exception):
    """Ends a call before it has changed anything. With no `code`, it returns its library's "invalid parameter"."""

    def __init__(self, reason: str, code: int | None = None) -> None:
        super().__init__(reason)
        self.code = code


def failure(error: XPUError_t, reason: str) -> Refused:
    """A refusal with one of the runtime's codes."""
    return Refused(reason, -error)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)


class Codes(NamedTuple):
    """What a library returns for the failures that any of its calls can meet."""

    invalid_parameter: int
    out_of_host_memory: int
    injected: int | None
    """None for calls that no fault can reach."""
    device_failed: int | None = None
    """For work on a device that has failed. None is the device's own code."""


_INVALID, _FAILED = int(Error_t.INVALID_PARAM), int(Error_t.RUNTIME_ERROR)
XDNN_CODES = Codes(_INVALID, out_of_host_memory=_FAILED, injected=_FAILED, device_failed=_FAILED)
HOUSEKEEPING_CODES = Codes(_INVALID, out_of_host_memory=_FAILED, injected=None)
RUNTIME_CODES = Codes(-XPUError_t.XPUERR_INVALID_PARAM, -XPUError_t.XPUERR_NOCPUMEM, -XPUError_t.XPUERR_UNEXPECT)
_INJECTED_BY_PREFIX = {
    "xpu_malloc": -XPUError_t.XPUERR_NOMEM,
    "xpu_host_alloc": -XPUError_t.XPUERR_NOCPUMEM,
    "xpu_memcpy": -XPUError_t.XPUERR_DMAABORT,
}


class Call(msgspec.Struct, gc=False):
    """A host call in progress."""

    state: State
    name: str
    site: str
    codes: Codes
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


class PutOffCall(Call):
    """One that any thread may come to run, and that therefore cannot wait in real time for other ranks."""


def current_device(call: Call) -> int:
    if not call.state.settings.visible:
        raise failure(XPUError_t.XPUERR_NODEV, NO_DEVICE)
    return call.state.thread.device


class _LastError(threading.local):
    explanation = ""
    count = 0


_last_error = _LastError()


def last_error() -> str:
    """Why this thread's latest failed call failed, or "" if none has in this simulation."""
    return _last_error.explanation


def set_last_error(explanation: str) -> None:
    _last_error.explanation = explanation
    _last_error.count += 1


def failure_count() -> int:
    """It changes whenever this thread's `last_error` is set."""
    return _last_error.count


def check(code: int) -> None:
    """For layers that raise: turn a failed call's code into an exception that explains it."""
    if code:
        is_invalid = code in (Error_t.INVALID_PARAM, -XPUError_t.XPUERR_INVALID_PARAM)
        raise (InvalidArgument if is_invalid else XpuError)(last_error(), code)


def perform(
    name: str, codes: Codes, action: Callable[..., Any], *arguments: Any, state: State | None = None
) -> tuple[int, Any]:
    """Run `action(call, *arguments)` as the host call `name`, and return its code and its result.

    Calls nest, since a custom operator's function or a finalizer may make one.
    """
    site = user_site(ours=2)
    with LOCK:
        state = state or current_state()
        if state.put_off:
            state.catch_up()
        call = Call(state, name, site, codes)
        state.calls_in_progress += 1
        try:
            if state.clocks.unrecorded_us:
                state.clocks.record(state.thread.host)
            if state.triggers and codes.injected:
                _inject_failure(call, codes.injected)
            outcome = 0, action(call, *arguments)
        except Refused as refusal:
            set_last_error(f"{name}: {refusal}")
            outcome = codes.invalid_parameter if refusal.code is None else refusal.code, None
        except MemoryError:
            state.memory.mend()
            set_last_error(f"{name}: the host has too little memory to emulate this call")
            outcome = codes.out_of_host_memory, None
        except BaseException:
            state.memory.mend()
            raise
        finally:
            state.calls_in_progress -= 1
    if state.put_off:
        state.catch_up_within(0)
    return outcome


def _inject_failure(call: Call, usual_code: int) -> None:
    if trigger := fired(call.state.triggers, ("fail",), call.name, call.site):
        code = next((code for prefix, code in _INJECTED_BY_PREFIX.items() if call.name.startswith(prefix)), usual_code)
        if trigger.fault.code:
            code = trigger.fault.code if usual_code > 0 else -trigger.fault.code
        raise Refused(f"this failure was injected by {trigger.fault.spec}", code)
