"""The threads of the program. Each is a host, with a current device and a clock of its own."""

import threading
from collections.abc import Iterator

from xpusim.schema.records import LONGEST_ADVANCE_US, Advance, Join
from xpusim.trace.writer import TraceWriter


class HostThread(threading.local):
    """What a simulation knows of the calling thread. The one that starts the simulation is host 0."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.host = next(numbers)
        self.device = 0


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
