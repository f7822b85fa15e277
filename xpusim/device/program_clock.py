"""The time that each thread of a Python program is shown. It runs on through the simulations that start and end."""

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Iterator

from xpusim.device.clock import Times
from xpusim.device.current import open_states
from xpusim.device.hosts import HostThread
from xpusim.device.state import LOCK, State

_READING_US = 0.05
_LONGEST_READING_US = 5.0
_SPIN_OVERSHOOT = 0.001

_host_numbers = itertools.count(1)


class ThreadClock:
    """It moves with the thread's clock in each simulation that the thread calls, and by itself otherwise.

    So a thread that only sleeps, such as a progress bar's, adds nothing to a simulation's time.
    """

    def __init__(self, host: int, now_us: float) -> None:
        self.host = host
        self._now_us = now_us
        self._spun_us = 0.0
        """What readings have added since anything else moved it."""
        self._followed: dict[State, float] = {}
        """Its time in each simulation that it has called, when last looked at."""
        self._started_us: dict[int, float] = {}
        """Its own time when its clock started in each simulation that it has yet to call, by id."""

    def now_us(self) -> float:
        with self._up_to_date():
            return self._now_us

    def read_us(self) -> float:
        """Readings in a row take longer and longer, so that a loop that spins on the clock lasts about its length."""
        with self._up_to_date() as state:
            step_us = min(max(_READING_US, self._spun_us * _SPIN_OVERSHOOT), _LONGEST_READING_US)
            self._spun_us += step_us
            self._move(state, step_us)
            return self._now_us

    def reach(self, time_us: float) -> None:
        with self._up_to_date() as state:
            if time_us > self._now_us:
                self._spun_us = 0.0
                self._move(state, time_us - self._now_us)

    def for_new_thread(self) -> "ThreadClock":
        """Hold `LOCK`."""
        child = ThreadClock(next(_host_numbers), self.now_us())
        for state in open_states():
            child.start_in(state)
            if self.host and state in self._followed:
                state.clocks.join(child.host, self.host)
        return child

    def join(self, other: "ThreadClock") -> None:
        """Call on this clock's own thread."""
        later_us = max(self.now_us(), other.now_us())
        for state in [*other._followed]:
            with LOCK:
                if state.open:
                    state.clocks.join(state.thread.host, other.host)
                    self._followed[state] = state.part(Times).now_us(self.host)
                    self._now_us = later_us
        self.reach(later_us)

    def start_in(self, state: State) -> None:
        """Hold `LOCK`."""
        state.clocks.start(self.host)
        still_open = {each.id for each in open_states()}
        self._started_us = {each: time_us for each, time_us in self._started_us.items() if each in still_open}
        self._started_us[state.id] = self.now_us()

    def follow(self, state: State) -> None:
        """The thread is making its first call there."""
        with LOCK:
            if not state.open:
                return
            if state.id in self._started_us and (spent_us := self.now_us() - self._started_us.pop(state.id)):
                state.clocks.advance(self.host, spent_us)
            state.clocks.record(self.host)
            self._followed[state] = state.part(Times).now_us(self.host)

    @contextlib.contextmanager
    def _up_to_date(self) -> Iterator[State | None]:
        """Gives the simulation that is to hear of time spent now, if any."""
        if not self._followed:
            yield None
            return
        with LOCK:
            states = open_states()
            if any(state.calls_in_progress for state in states):  # A finalizer, or a custom operator's function.
                yield None
                return
            for state, seen_us in [*self._followed.items()]:
                if (now_us := state.part(Times).now_us(self.host)) > seen_us:
                    self._now_us += now_us - seen_us
                    self._followed[state], self._spun_us = now_us, 0.0
                if not state.open:
                    self._followed.pop(state, None)
            yield states[0] if states and states[0] in self._followed else None

    def _move(self, state: State | None, time_us: float) -> None:
        self._now_us += time_us
        if state:
            state.clocks.advance(self.host, time_us)
            self._followed[state] = state.part(Times).now_us(self.host)


_first = ThreadClock(0, 0.0)
_clocks = weakref.WeakKeyDictionary({threading.main_thread(): _first})


def this_clock() -> ThreadClock:
    """That of a thread which was not seen to start begins at the first thread's time."""
    thread = threading.current_thread()
    return _clocks.get(thread) or _clocks.setdefault(thread, ThreadClock(next(_host_numbers), _first.now_us()))


def before_start(thread: threading.Thread) -> None:
    """Its clock starts here and now, so that when it really gets going changes no time."""
    with LOCK:
        _clocks[thread] = this_clock().for_new_thread()


def after_join(thread: threading.Thread) -> None:
    if other := _clocks.get(thread):
        this_clock().join(other)


def _become_host(state: State) -> int:
    """A thread has one number in every simulation, and the main thread is host 0 whichever starts one."""
    clock = this_clock()
    clock.follow(state)
    return clock.host


def observe(state: State) -> None:
    """For each simulation as it starts."""
    for reference in _clocks.keyrefs():
        if (thread := reference()) and (thread.ident is None or thread.is_alive()):
            _clocks[thread].start_in(state)
    state.thread = HostThread(functools.partial(_become_host, state))
    state.thread.host = _become_host(state)
