"""Runs a script in a child process, so that the parent can still report if the script crashes or is killed."""

import contextlib
import os
import resource
import signal
import sys
from typing import NoReturn

_RELAYED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_PR_SET_PDEATHSIG = 1


def fork_and_wait() -> tuple[int, int] | None:
    """In the child, None. In the parent, once the child has ended, its id and its status: -N for signal N."""
    import ctypes

    parent = os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, a child leaves no status.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
    if (child := os.fork()) == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            signal.raise_signal(signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return None

    received, to_relay = os.pipe()
    if (relay := os.fork()) == 0:
        os.close(to_relay)
        _relay(received, child)
    handlers = {number: signal.signal(number, lambda got, _: os.write(to_relay, bytes([got]))) for number in _RELAYED}
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.kill(relay, signal.SIGKILL)
    os.waitpid(relay, 0)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return child, status


def _relay(received: int, child: int) -> NoReturn:
    """Pass the parent's signals on, except those sent to the whole group, such as Ctrl-C, which the child has had.

    This runs in a third process of the group, which tells them apart: it gets only those sent to the whole group.
    """
    try:
        while number := os.read(received, 1):
            if not signal.sigtimedwait(number, 0):
                os.kill(child, number[0])
    finally:
        os._exit(0)


def end_by_signal(number: int) -> NoReturn:
    """End as the child did, and leave its core file in place."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)
