"""Which simulations are open, and which of them is current."""

import os
import threading
import warnings
from pathlib import Path
from typing import Any

from xpusim.device.settings import Settings, resolve_settings
from xpusim.device.sites import user_site
from xpusim.device.state import LOCK, State
from xpusim.schema.errors import InvalidArgument

_blocks: list[State] = []
_implicit: list[State] = []


def start_block(arguments: dict[str, Any]) -> State:
    """Start a simulation that is current until it closes, or another starts inside it."""
    with LOCK:
        settings = resolve_settings(arguments, _blocks[-1].settings if _blocks else None)
        paths = (state.trace.path for state in open_states())
        taken = [path.resolve() for path in paths if path and path.is_file()]
        if settings.trace and Path(settings.trace.replace("%p", str(os.getpid()))).resolve() in taken:
            raise InvalidArgument(f"cannot write the trace {settings.trace}: an open simulation is writing it")
        _blocks.append(State(settings, _forget))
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
            _implicit.append(State(resolve_settings({}, None), _forget))
        return _implicit[0]


def _forget(state: State) -> None:
    for stack in (_blocks, _implicit):
        if state in stack:
            stack.remove(state)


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
