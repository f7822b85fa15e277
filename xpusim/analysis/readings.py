"""The times of a simulation that is still running. Each reading takes in only the records since the last."""

from collections.abc import Callable
from typing import TypeVar

from xpusim.analysis.launches import TimedLaunch
from xpusim.analysis.timed_run import TimedRun
from xpusim.schema.profile import Profile
from xpusim.trace.writer import TraceWriter

Answer = TypeVar("Answer")


class Readings:
    """The caller does the locking."""

    def __init__(self, trace: TraceWriter, profile: Profile) -> None:
        self._trace = trace
        self._profile = profile
        self._keeps_launches = False
        """Only once they are asked for, since they take memory for as long as the simulation lasts."""
        self._keeps_events = False
        self._run: TimedRun | None = None
        self._position = 0
        self._clocks: dict[int, float] = {}
        """The hosts' times that have been read at that position."""

    def now_us(self, host: int) -> float:
        if self._position != self._trace.position or host not in self._clocks:
            now_us = self._read(lambda run: run.timeline.now_us(host))
            self._clocks[host] = now_us
        return self._clocks[host]

    def elapsed_us(self) -> float:
        return self._read(lambda run: run.timeline.elapsed_us())

    def launches(self) -> list[TimedLaunch]:
        if not self._keeps_launches:
            self._run, self._keeps_launches = None, True
        return self._read(TimedRun.launches)

    def event_us(self, event: int) -> float:
        if not self._keeps_events:
            self._run, self._keeps_events = None, True
        return self._read(lambda run: run.event_us(event))

    def _read(self, question: Callable[[TimedRun], Answer]) -> Answer:
        # A run that Ctrl-C leaves half updated is not put back, so the next reading starts afresh.
        run, self._run, self._clocks = self._run, None, {}
        start = self._position if run else 0
        run = run or TimedRun(self._profile, keeps_launches=self._keeps_launches, keeps_events=self._keeps_events)
        while True:
            stop, records = self._trace.position, self._trace.records(start)
            if stop == self._trace.position:  # A finalizer may have freed something in between.
                break
        run.extend(records)
        answer = question(run)
        self._position, self._run = stop, run
        return answer
