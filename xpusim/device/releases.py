"""Frees and destroys, the only calls that may be put off.

The garbage collector can make one at any moment and on any thread: in the middle of another call, or on a thread that
the call in progress is waiting for. It is then done as soon as that call ends.
"""

import functools
from collections.abc import Callable
from typing import Any

from xpusim.device.calls import HOUSEKEEPING_CODES, Call, Codes, PutOffCall, Refused, perform
from xpusim.device.current import current_state
from xpusim.device.hosts import Identity
from xpusim.device.in_flight import WouldBlock
from xpusim.device.process import has_exited
from xpusim.device.sites import user_site
from xpusim.device.state import State, when_unlocked

_PATIENCE_SECONDS = 2


def perform_release(name: str, codes: Codes, action: Callable[..., None], *arguments: Any) -> int:
    """`perform` for a program's own free or destroy. One that is put off succeeds, and any finding comes later."""
    if has_exited():
        return 0  # Clean-up that outlived every simulation.
    state = current_state()

    def at_once() -> int | None:
        return None if state.calls_in_progress else perform(name, codes, action, *arguments, state=state)[0]

    code = when_unlocked(0 if state.is_stalled else _PATIENCE_SECONDS, at_once)
    if code is None:
        state.is_stalled = True
        _put_off(PutOffCall(state, name, user_site(), codes), action, arguments)
    elif state.put_off:
        state.catch_up_within(0)
    return code or 0


def drop(state: State, action: Callable[..., None], *arguments: Any) -> None:
    """For the end of something that the garbage collector owns. It never waits."""
    if state.open and not has_exited():
        _put_off(PutOffCall(state, "drop", user_site(ours=2), HOUSEKEEPING_CODES), action, arguments)


def _put_off(call: Call, action: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    state = call.state
    state.put_off.append(functools.partial(_run_as, state.thread.identity(), call, action, arguments))
    state.catch_up_within(0)


def _run_as(caller: Identity, call: Call, action: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    """As the thread that made the call, on the device that was current then."""
    try:
        call.state.thread.run_as(caller, action, call, *arguments)
    except Refused:
        pass  # Its caller has gone, and any finding is logged.
    except WouldBlock as block:
        block.awaited.afterwards.append(functools.partial(_run_as, caller, call, action, arguments))
