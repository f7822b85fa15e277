"""Where a call from C or C++ arrives. No exception goes back across."""

import functools
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from xpusim.device import endings, sites
from xpusim.device.calls import failure_count, last_error, set_last_error
from xpusim.device.current import current_state
from xpusim.device.memory.addresses import owner_of, slot_of
from xpusim.device.state import LOCK
from xpusim.device_api.native import clock_calls, leave_first_call_mark, prototypes, runtime_calls
from xpusim.device_api.native.handlers import Handler, lend_string, read_string
from xpusim.device_api.native.outcome import Outcome
from xpusim.device_api.native.symbols import forget_sites, site_of
from xpusim.schema.errors import XpuError
from xpusim.schema.text import printable
from xpusim.trace.notes import Failure

_BAD_INPUT = 2
_WRAPPER_FAILURE = "wrapper_failure"
_AFTER = ", after "
_IN_HIGHER_LAYERS = {"launch": "xpusim.cluster.source.arrival:receive_launch"}


def _begin() -> Outcome:
    """Write an empty findings file at once, so that a program that crashes leaves none from an earlier run."""
    leave_first_call_mark()
    outcome = Outcome()
    outcome.save_findings()
    return outcome


_outcome = _begin()
_said: set[str] = set()
_failed_sites: set[str] = set()
_broken = False


def enter(name: str, return_address: int, caller: int, arguments: tuple[Any, ...], failure: int) -> int:
    """Run the function `name` for the loader, and return its result.

    `failure` is what to return if it cannot be run at all. The loader deals with Ctrl-C.
    """
    global _broken
    outer_site = sites.foreign.site
    try:
        sites.foreign.site = site = site_of(return_address) or site_of(caller) or f"{caller:#x}"
        failures = failure_count()
        result = _handler(name)(arguments)
        if failure_count() != failures and site not in _failed_sites and name != _WRAPPER_FAILURE:
            _failed_sites.add(site)
            _explain(site)
            _outcome.save_findings()
        return result
    except Exception as error:
        _broken = True
        set_last_error(str(error) if isinstance(error, XpuError) else f"{name} failed inside xpusim: {error!r}")
        _say(last_error())
        return failure
    finally:
        sites.foreign.site = outer_site


@functools.cache
def _handler(name: str) -> Handler:
    if name in _OWN:
        return _OWN[name]
    if name in _IN_HIGHER_LAYERS:
        return pkgutil.resolve_name(_IN_HIGHER_LAYERS[name])
    if name in prototypes.FUNCTIONS:
        return runtime_calls.handler(name)
    if name in prototypes.BKCL:
        from xpusim.device_api.native import bkcl_calls

        return bkcl_calls.handler(name)
    from xpusim.device_api.native import xdnn_calls  # A program that uses only the runtime never loads Numba.

    return xdnn_calls.handler(name)


def _explain(site: str) -> None:
    """A C program sees only the code, so say why, unless a finding has."""
    simulation = current_state()
    explained = any(site == found.location and found.kind in last_error() for found in simulation.findings.all())
    if simulation.settings.checks != "off" and not explained:
        _say(f"{site}: {last_error()}")


def _say(line: str) -> None:
    if line not in _said:
        _said.add(line)
        print(f"xpusim: {printable(line)}", file=sys.stderr, flush=True)


def _explain_wrapper_failure(slots: Sequence[int]) -> int:
    """Report a failed `WRAPPER_` macro at its own line. If it passes a code on, keep that failure's reason too."""
    check, why, cause, function, file, line = slots
    check_text, why_text, function_name, path = map(read_string, (check, why, function, file))
    reason = f"the code is {cause}" if cause else why_text
    explanation = f"{path}:{line} ({function_name}): {check_text} failed{f': {reason}' if reason else ''}"
    earlier = last_error().partition(_AFTER)[2] or last_error()
    set_last_error(f"{explanation}{_AFTER}{earlier}" if cause and earlier else explanation)
    if current_state().settings.checks != "off":
        _say(explanation)
    return 0


def _forget_sites(arguments: Sequence[int]) -> int:
    forget_sites()
    _failed_sites.clear()
    return 0


def _finish(arguments: Sequence[int]) -> int:
    """End the run, and return the exit status to use if the program's own is 0.

    The one argument is the program's own status. An SDK that an earlier release built passes none.
    """
    if arguments:
        with LOCK:
            endings.record_ending(Failure.of_status(arguments[0]))
    if communicators := sys.modules.get("xpusim.device_api.bkcl.communicators"):
        communicators.before_exit()
    found_errors = _outcome.report()
    if _outcome.keeps_exit_status():
        return 0
    return _BAD_INPUT if _broken else int(found_errors)


def _explain_crash(registers: Sequence[int]) -> int:
    """The processor does not say which address it refused, so name each allocation that a register points into."""
    memory = current_state().memory
    addresses = {slot_of(address): address for address in registers if owner_of(address) is not None}
    if addresses:
        _say(f"the host dereferenced a device pointer at {sites.foreign.site}; copy the data with xpu_memcpy")
    for slot, address in addresses.items():
        buffer = memory.live.get(slot)
        about = buffer.describe() if buffer else "; ".join(memory.fate(address))
        _say(f"{'it was' if len(addresses) == 1 else 'it may have been'} {address:#x}: {about}")
    _outcome.save_findings()
    return 0


_OWN: dict[str, Handler] = {
    **clock_calls.HANDLERS,
    "exit": _finish,
    "crash": _explain_crash,
    "forget_sites": _forget_sites,
    _WRAPPER_FAILURE: _explain_wrapper_failure,
    "is_device_pointer": lambda arguments: int(owner_of(arguments[0]) is not None),
    "xpusim_last_error": lambda arguments: lend_string("last_error", last_error()),
}
