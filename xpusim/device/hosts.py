"""The threads of the program. Each is a host, with a current device and a clock of its own."""

import threading
from collections.abc import Callable
from typing import Any, cast

from xpusim.schema.records import LONGEST_ADVANCE_US, Advance, Join
from xpusim.trace.writer import TraceWriter

Identity = tuple[int | None, int]
"""A thread's number, if it is a host, and its current device."""


class _NumberOnFirstUse:
    """As `functools.cached_property`, but without the lock that it shares among threads in Python 3.11."""

    def __get__(self, thread: "HostThread", owner: type) -> int:
        number = vars(thread)["host"] = thread.become_host()
        return number


class HostThread(threading.local):
    """What a simulation knows of the calling thread, which becomes a host when its number is first needed."""

    host = cast(int, _NumberOnFirstUse())
    device = 0

    def __init__(self, become_host: Callable[[], int]) -> None:
        self.become_host = become_host

    def identity(self) -> Identity:
        """It does not make the thread a host, since the garbage collector may run on any."""
        return vars(self).get("host"), self.device

    def run_as(self, identity: Identity, function: Callable[..., None], *arguments: Any) -> None:
        """A thread that was no host counts as host 0."""
        own_host, own_device = own = self.identity()
        if own == identity and own_host is not None:
            function(*arguments)
            return
        try:
            self.host, self.device = identity[0] or 0, identity[1]
            function(*arguments)
        finally:
            self.device = own_device
            if own_host is None:
                del self.host
            else:
                self.host = own_host


class HostClocks:
    """Puts in the trace what the hosts do to their clocks between calls. The caller does the locking.

    A loop may read a clock millions of times, so advances add up here until a later record needs them.
    """

    def __init__(self, trace: TraceWriter) -> None:
        self.unrecorded_us: dict[int, float] = {}
        """By host. While it is not empty, `record` must come before each of a host's records."""
        self._trace = trace
        self._started = {0}

    def start(self, host: int) -> None:
        """A host's first record ties its clock to host 0's, so make sure that it has one."""
        if host not in self._started:
            self.record(0)
            self._trace.append(Advance(0.0, host=host))
            self._started.add(host)

    def advance(self, host: int, time_us: float) -> None:
        self.start(host)
        self.unrecorded_us[host] = min(self.unrecorded_us.get(host, 0.0) + time_us, LONGEST_ADVANCE_US)

    def join(self, host: int, other: int) -> None:
        if other in self.unrecorded_us:
            self.record(other)
        self.record(host)
        self._trace.append(Join(other, host=host))

    def record(self, host: int) -> None:
        self.start(host)
        if time_us := self.unrecorded_us.pop(host, 0.0):
            self._trace.append(Advance(time_us, host=host))

    def record_all(self) -> None:
        for host in [*self.unrecorded_us]:
            self.record(host)
