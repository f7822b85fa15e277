"""Where a call from C or C++ arrives. No exception goes back across."""

import ctypes
import functools
import os
import signal  # noqa: F401  It takes over SIGINT when first imported, which the loader undoes only after this import.
import sys
from collections.abc import Callable, Sequence

from xpusim import __version__
from xpusim.device import sites, state
from xpusim.device.addresses import owner_of, slot_of
from xpusim.device.calls import failure_count, last_error, set_last_error
from xpusim.device.outcome import report_at_exit
from xpusim.device_api.native import prototypes, runtime_calls
from xpusim.device_api.native.symbols import site_of
from xpusim.schema.errors import XpuError
from xpusim.schema.text import printable

Handler = Callable[[list[int]], int]
_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int)
_BAD_INPUT = 2

_said: set[str] = set()
_broken: list[str] = []


def connect(entry_address: int, built_by: str, sdk_hex: str) -> None:
    """Give the loader its way in, by storing it at `entry_address`."""
    if built_by == __version__:
        ctypes.c_void_p.from_address(entry_address).value = ctypes.cast(_enter, ctypes.c_void_p).value
    else:
        sdk = os.fsdecode(bytes.fromhex(sdk_hex))
        _say(f"this SDK was built by xpusim {built_by}, but {__version__} is installed; rebuild it: xpusim sdk {sdk}")


@_Entry
def _enter(name: bytes, return_address: int, slots: int, count: int, failure: int) -> int:
    """`failure` is what the function returns if it cannot be run at all."""
    outer_site = sites.foreign.site
    try:
        sites.foreign.site = site = site_of(return_address)
        failures = failure_count()
        result = _handler(name)(_slot_array(count).from_address(slots)[:])
        if failure_count() != failures:
            _explain(site)
        return result
    except BaseException as error:
        reason = str(error) if isinstance(error, XpuError) else f"{name.decode()} failed inside xpusim: {error!r}"
        _broken[:] = [reason]
        set_last_error(reason)
        _say(reason)
        return failure
    finally:
        sites.foreign.site = outer_site


@functools.cache
def _slot_array(count: int) -> "type[ctypes.Array[ctypes.c_int64]]":
    return ctypes.c_int64 * count


@functools.cache
def _handler(encoded_name: bytes) -> Handler:
    name = encoded_name.decode()
    if name in _OWN:
        return _OWN[name]
    if name in prototypes.FUNCTIONS:
        return runtime_calls.handler(name)
    from xpusim.device_api.native import xdnn_calls  # A program that uses only the runtime never loads Numba.

    return xdnn_calls.handler(name)


def _explain(site: str) -> None:
    """A C program sees only the code, so say why, once for each site, unless a finding has."""
    explanation, checks = last_error(), state.current_state().settings.checks
    if (
        checks != "off"
        and site not in _said
        and not any(site == found.location for found in state.current_state().findings.all())
    ):
        _said.add(site)
        _say(f"{site}: {explanation}")


def _say(line: str) -> None:
    if line not in _said:
        _said.add(line)
        print(f"xpusim: {printable(line)}", file=sys.stderr, flush=True)


def _finish(slots: Sequence[int]) -> int:
    """The exit status for a program that would exit 0."""
    found_errors = report_at_exit()
    sys.stderr.flush()
    if os.environ.get("XPUSIM_KEEP_EXIT_STATUS", "0") not in ("", "0"):
        return 0
    return _BAD_INPUT if _broken else int(found_errors)


def _explain_crash(registers: Sequence[int]) -> int:
    """The processor does not say which address it refused, so name each allocation that a register points into."""
    memory = state.current_state().memory
    addresses = {slot_of(address): address for address in registers if owner_of(address) is not None}
    if addresses:
        _say(f"the host dereferenced a device pointer at {sites.foreign.site}; copy the data with xpu_memcpy")
    for slot, address in addresses.items():
        buffer = memory.live.get(slot)
        about = buffer.describe() if buffer else "; ".join(memory.history(address))
        _say(f"{'it was' if len(addresses) == 1 else 'it may have been'} {address:#x}: {about}")
    return 0


_OWN: dict[str, Handler] = {
    "exit": _finish,
    "crash": _explain_crash,
    "xpusim_last_error": lambda slots: runtime_calls.lend_string("last_error", last_error()),
}
