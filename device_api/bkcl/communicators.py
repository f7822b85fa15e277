"""A simulation's communicators: making one, waiting on it, and its end."""

import itertools
import multiprocessing.util
import os
import sys
import threading
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xpusim.device.calls import Call, Codes, Refused
from xpusim.device.current import open_states
from xpusim.device.in_flight import finish_all, unlocked
from xpusim.device.state import LOCK, State
from xpusim.device_api.bkcl.constants import BKCLResult_t
from xpusim.device_api.bkcl.exchange import Exchange
from xpusim.device_api.bkcl.joining import close_abandoned, see_others_off
from xpusim.device_api.bkcl.posts import Failure, Outcome
from xpusim.device_api.runtime.handles import create_handle, destroy_handle, find_handle
from xpusim.schema.codes import XPUError_t

if TYPE_CHECKING:
    from xpusim.device_api.bkcl.commands import CollectiveCommand

BKCL_CODES = Codes(
    invalid_parameter=BKCLResult_t.BKCL_INVALID_ARGUMENT,
    out_of_host_memory=BKCLResult_t.BKCL_SYSTEM_ERROR,
    injected=BKCLResult_t.BKCL_RUNTIME_ERROR,
    device_failed=BKCLResult_t.BKCL_RUNTIME_ERROR,
)
_RUNTIME_ERRORS = {"deadlock": XPUError_t.XPUERR_TIMEOUT, "collective-mismatch": XPUError_t.XPUERR_KEXCEPTION}


@dataclass(eq=False)
class Communicator:
    """One rank's end of a communicator, which is what a `comm` handle stands for."""

    exchange: Exchange
    device: int
    sequences: Counter[tuple[tuple[int, int], bool]] = field(default_factory=Counter)
    """How many posts it has made, counted apart for each `Post.ends` and for sending and receiving."""
    reported: Failure | None = None
    """The latest failure to become a finding. Every later call gets it too, and must not report it again."""
    has_left: bool = False
    was_interrupted: bool = False
    """Its latest wait ended in an exception, such as that of Ctrl-C."""

    def wait(self, call: Call, outcome: Future[Outcome], doing: str) -> Outcome:
        self.was_interrupted = False
        if outcome.done():
            return outcome.result()
        try:
            with unlocked(call.state):
                return self.exchange.wait(outcome, doing)
        except BaseException:
            self.was_interrupted = True
            raise

    def await_assembly(self, waiting: Call, culprit: Call, doing: str) -> None:
        """Wait until every rank has joined. `waiting` and `culprit` are as in `refusal`."""
        if assembly := self.exchange.assembly():
            outcome = self.wait(waiting, assembly, doing)
            if isinstance(outcome, Failure):
                raise self.refusal(waiting, culprit, outcome)

    def leave_if_interrupted(self) -> None:
        """Cleaning up after Ctrl-C must not wait for the other ranks all over again."""
        if self.was_interrupted or isinstance(sys.exception(), KeyboardInterrupt):
            self.leave("was interrupted")

    def refusal(self, waiting: Call, culprit: Call, failure: Failure) -> Refused:
        """Report the finding against `culprit`, the collective, and make the error for the call that is `waiting`."""
        if failure is not self.reported and not self.has_left:
            self.reported = failure
            culprit.state.report(failure.kind, culprit.name, None, culprit.site, failure.details)
        code = waiting.codes.device_failed or -_RUNTIME_ERRORS[failure.kind]
        return Refused(f"{failure.kind}: {'; '.join(failure.details)}", code)

    def leave(self, how: str) -> None:
        if not self.has_left:
            self.has_left = True
            self.exchange.leave(how)


class _Group(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.commands: list[CollectiveCommand] = []


class Library:
    """What a simulation keeps for BKCL."""

    def __init__(self, state: State) -> None:
        self.group = _Group()
        self.numbers = itertools.count(1)
        """Numbers the groups, and the communicators that no other process can share."""
        self.unposted: set[CollectiveCommand] = set()
        """The commands that wait in any thread's open group."""
        self._state = state
        state.before_closing.append(self.leave_all)

    def leave_all(self) -> None:
        state = self._state
        for command in self.unposted:
            cause = "the call is in a group that never reached bkcl_group_end, so it was never posted"
            state.report("deadlock", command.origin.name, None, command.origin.site, (cause,))
        self.unposted.clear()
        communicators = [each for each in list(state.handles.live.values()) if isinstance(each, Communicator)]
        waiting = {each.owner for each in state.in_flight}
        for communicator in communicators:
            communicator.leave_if_interrupted()
            if communicator not in waiting:
                communicator.leave("has ended")
        finish_all(Call(state, "exit", "", BKCL_CODES))
        for communicator in communicators:
            communicator.leave("has ended")
        close_abandoned()


def add_communicator(call: Call, exchange: Exchange, device: int) -> int:
    call.state.part(Library)
    _leave_at_exit()
    return create_handle(call, Communicator(exchange, device))


def find_communicator(call: Call, comm: int | None) -> Communicator:
    return find_handle(call, "comm", comm, Communicator)


def end_communicator(call: Call, comm: int, how: str) -> None:
    find_communicator(call, comm).leave(f"{how} its communicator at {call.site}")
    destroy_handle(call, "comm", comm, Communicator)


def before_exit() -> None:
    """Leave every communicator, and stay for as long as other ranks need this process.

    It cannot wait for the simulations to close, since the threads that carry messages stop before that.
    """
    with LOCK:
        for state in open_states():
            state.part(Library).leave_all()
    see_others_off()


_exit_handled_in: set[int] = set()


def _leave_at_exit() -> None:
    """Have `before_exit` run when the process ends. `atexit` would not do so in a `multiprocessing` worker."""
    if os.getpid() not in _exit_handled_in:
        _exit_handled_in.add(os.getpid())
        multiprocessing.util.Finalize(None, before_exit, exitpriority=0)
