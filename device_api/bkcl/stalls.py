"""Finds a deadlock: a stretch of time in which all the processes that share communicators were stalled."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Protocol

from xpusim.device_api.bkcl.messages import Roster, Stall, Stalls, ToMeeting
from xpusim.device_api.bkcl.posts import Outcome
from xpusim.device_api.bkcl.threads import all_threads, link_threads, rest_state

LOOK_EVERY_SECONDS = 0.1
_SURE_AFTER_SECONDS = 0.4


class Watched(Protocol):
    roster: Roster
    echoed_at: float
    """When this process sent the latest `Stalls` that the meeting has echoed. All earlier messages have arrived."""

    def send(self, message: ToMeeting) -> None: ...


class Watch:
    """Tracks whether this process is stalled, and what the others say of themselves. A process has one."""

    def __init__(self) -> None:
        self.ranks: set[Watched] = set()
        self._bystanders: set[int] = set()
        """Threads that are older than the communicators, and have used none."""
        self._carriers: set[int] = set()
        self._blocked: dict[int, tuple[Future[Outcome], str]] = {}
        self._known: dict[int, Stall] = {}
        self._looking = threading.Lock()
        self._rest: object = None
        self._resting_since = 0.0
        self._stalled_since: float | None = None

    def add(self, rank: Watched) -> None:
        if not self.ranks:
            self._bystanders = all_threads()
        self.ranks.add(rank)
        self.note_thread()

    def overlook(self, threads: set[int]) -> None:
        """Never count these threads as ranks, however busy they are. They carry another library's messages."""
        self._carriers |= threads

    def note_thread(self) -> None:
        self._bystanders.discard(threading.get_native_id())

    @contextlib.contextmanager
    def blocked(self, outcome: Future[Outcome], doing: str) -> Iterator[None]:
        thread = threading.get_native_id()
        self._blocked[thread] = outcome, doing
        try:
            yield
        finally:
            self._blocked.pop(thread, None)
            self._rest = None

    def learn(self, stalls: Stalls) -> None:
        for process, stall in stalls.by_process.items():
            if stall.until >= self._known.setdefault(process, stall).until:
                self._known[process] = stall

    def deadlocked_waits(self) -> tuple[str, ...]:
        """What each blocked thread waits in, once none of them can go on. Blocked threads call this now and then."""
        with self._looking:
            ranks, now = list(self.ranks), time.monotonic()
            echoed_at = min((rank.echoed_at for rank in ranks), default=0.0)
            blocked = self._blocked.copy()
            rest = self._rest_state(ranks, blocked)
            if rest is None or rest != self._rest:
                self._rest, self._resting_since, self._stalled_since = rest, now, None
                return ()
            if echoed_at >= self._resting_since:
                self._stalled_since = self._stalled_since or now
                neighbours = frozenset(process for rank in ranks for process in rank.roster.processes.values())
                waits = tuple(doing for _, doing in blocked.values())
                self._known[os.getpid()] = Stall(self._stalled_since, echoed_at, neighbours, waits)
            known = self._known.copy()
            for rank in ranks:
                rank.send(Stalls(os.getpid(), now, known))
            return _common_waits(known) if self._stalled_since else ()

    def _rest_state(self, ranks: list[Watched], blocked: dict[int, tuple[Future[Outcome], str]]) -> object:
        # A rank that has yet to join may be a process that has yet to start.
        if not all(rank.roster.is_complete for rank in ranks) or any(each.done() for each, _ in blocked.values()):
            return None
        return rest_state({*blocked, *link_threads(), *self._carriers}, self._bystanders)


def _common_waits(known: dict[int, Stall]) -> tuple[str, ...]:
    """What the blocked ranks wait in, if every process connected to this one stalled together for long enough."""
    processes = [os.getpid()]
    for process in processes:
        if process not in known:
            return ()
        processes += known[process].neighbours.difference(processes)
    stalls = [known[process] for process in processes]
    if min(stall.until for stall in stalls) - max(stall.since for stall in stalls) < _SURE_AFTER_SECONDS:
        return ()
    return tuple(sorted({wait for stall in stalls for wait in stall.waits}))


watch = Watch()
os.register_at_fork(after_in_child=lambda: Watch.__init__(watch))
