"""Commands whose results come from other ranks. The first call that is ordered after one waits for it in real time."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from xpusim.device.calls import Call, PutOffCall, Refused
from xpusim.device.state import LOCK, State
from xpusim.device.streams import Stream, Ticket
from xpusim.schema.order import Clock


@dataclass(eq=False)
class InFlight:
    ticket: Ticket
    owner: object
    wait: Callable[[Call], None]
    """It lets go of the lock while it blocks, so several threads may be in it."""
    deliver: Callable[[Call], Refused | None]
    afterwards: list[Callable[[], None]] = field(default_factory=list)
    """Frees that were put off, and had to wait for it."""


class WouldBlock(Exception):
    """The thread that runs a `PutOffCall` may be the very rank that it would wait for."""

    def __init__(self, awaited: InFlight) -> None:
        self.awaited = awaited


def finish_before(call: Call, stream: Stream) -> None:
    """All that the stream's next command follows. If one of them failed, so does the call."""
    if refusal := _finish(call, lambda each: each.ticket.tick <= stream.ordered_through(each.ticket.lane)):
        raise refusal


def finish_covered(call: Call, clock: Callable[[], Clock]) -> Refused | None:
    """The clock is read again after each wait, in which other threads may have added to it."""
    return _finish(call, lambda each: each.ticket.tick <= clock().get(each.ticket.lane, 0))


def finish_owned(call: Call, owner: object) -> Refused | None:
    return _finish(call, lambda each: each.owner is owner)


def finish_all(call: Call) -> None:
    _finish(call, lambda each: True)


def _finish(call: Call, is_due: Callable[[InFlight], bool]) -> Refused | None:
    state, first_refusal = call.state, None
    while due := next(filter(is_due, state.in_flight), None):
        if isinstance(call, PutOffCall):
            raise WouldBlock(due)
        due.wait(call)
        if due in state.in_flight:
            state.in_flight.remove(due)
            refusal = due.deliver(call)
            first_refusal = first_refusal or refusal
            state.put_off += due.afterwards
    return first_refusal


@contextlib.contextmanager
def unlocked(state: State) -> Iterator[None]:
    """In the middle of a call that has changed nothing yet, let other threads make theirs."""
    calls, state.calls_in_progress = state.calls_in_progress, 0
    held = 0
    try:
        with contextlib.suppress(RuntimeError):  # Calls nest, and each holds the lock once.
            while True:
                LOCK.release()
                held += 1
        yield
    finally:
        for _ in range(held):
            LOCK.acquire()
        state.calls_in_progress = calls
