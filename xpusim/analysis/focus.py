"""The part of a run that lies in the passes of one span, on a clock that runs only in that span's time."""

import difflib
import heapq
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from xpusim.analysis.render.formatting import duration, shortened
from xpusim.analysis.report import Span
from xpusim.analysis.spans import Pass, Stretch, span_passes, span_totals
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import Advance
from xpusim.schema.text import printable
from xpusim.timing.timeline import Activity, finish_us

_MOST_NAMED = 10
_LONGEST_NAME = 60
_ROUNDING = 1e-6
_TIMES = ("called_us", "issued_us", "ready_us", "start_us", "end_us", "returned_us")
_SPAN_TIMES = ("host_start_us", "host_end_us", "start_us", "end_us")


class Focus:
    def __init__(
        self, name: str, passes: Sequence[Pass], activities: Sequence[Activity], first_hosts: Mapping[int, int]
    ) -> None:
        """`passes` and `activities` are the whole run's, in program order."""
        self.name = name
        self._first_hosts = first_hosts
        self._own = [each for each in passes if each.span.name == name]
        if not self._own:
            raise _unknown(name, dict.fromkeys(each.span.name for each in passes))
        self.elapsed_us = span_totals([each.span for each in self._own])[name].elapsed_us
        self.inside = {index for each in self._own for index in self._held(each, activities)}
        """The indexes of the calls made in the passes."""
        self.spans = [each.span for each in passes if each.begin in self.inside and each.end in self.inside]
        """The passes, and those of other spans that lie within them."""
        self.stretches = _joined(stretch for each in self._own for stretch in each.stretches)
        """Of the run's own clock, in order. Only in these does the span's clock run."""
        self._run_us, self._span_us = [0.0], [0.0]
        for start_us, end_us in self.stretches:
            self._run_us += start_us, end_us
            self._span_us += self._span_us[-1], self._span_us[-1] + (end_us - start_us)
        self.covered_us = self._span_us[-1]
        """Where the span's clock ends. It is `elapsed_us` unless passes overlap."""

    def warnings(self) -> Iterator[str]:
        if abs(self.covered_us - self.elapsed_us) > _ROUNDING * self.elapsed_us:
            yield printable(
                f"passes of {shortened(self.name, _LONGEST_NAME)} overlap: they count as {duration(self.elapsed_us)}, "
                f"but utilisation, idle time and the critical path are of the {duration(self.covered_us)} they cover"
            )

    def clock(self, times_us: Sequence[float] | Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
        """How much of the span's time has passed at each of the run's times."""
        return np.asarray(np.interp(times_us, self._run_us, self._span_us))

    def activities(self, activities: Iterable[Activity]) -> list[Activity]:
        """Those inside, on the span's clock."""
        inside = [each for each in activities if each.index in self.inside]
        times = self.clock([*map(attrgetter(*_TIMES), inside)])
        dispatched_from = self.clock([each.issued_us - each.dispatch_us for each in inside])
        moved = []
        for activity, own, from_us in zip(inside, times, dispatched_from.tolist()):
            fields = dict(zip(_TIMES, own.tolist()))
            if type(activity.record) is Advance:
                fields["record"] = replace(activity.record, time_us=fields["returned_us"] - fields["called_us"])
            moved.append(replace(activity, dispatch_us=fields["issued_us"] - from_us, **fields))
        return moved

    def span_instances(self) -> list[Span]:
        times = self.clock([*map(attrgetter(*_SPAN_TIMES), self.spans)]).tolist()
        return [replace(span, **dict(zip(_SPAN_TIMES, own))) for span, own in zip(self.spans, times)]

    def passes_beside(self, host: int) -> list[Pass]:
        """Those in the process of `host`."""
        first_of = self._first_hosts.get
        return [each for each in self._own if first_of(each.span.host, 0) == first_of(host, 0)]

    def elapsed_in(self, replayed: Iterable[Activity]) -> float:
        """The span's time in another replay."""
        activities = sorted(replayed, key=attrgetter("index"))
        passes = span_passes(activities, finish_us(activities), self._first_hosts)
        return span_totals([each.span for each in passes if each.span.name == self.name])[self.name].elapsed_us

    def _held(self, own: Pass, activities: Sequence[Activity]) -> Iterator[int]:
        begin, end = (bisect_left(activities, index, key=attrgetter("index")) for index in (own.begin, own.end))
        for activity in activities[begin:end]:
            if own.span.host in (host := activity.record.host, self._first_hosts.get(host, 0)):
                yield activity.index
        yield own.end


def _joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for start_us, end_us in sorted(stretches):
        if joined and start_us < joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end_us)
        else:
            joined.append((start_us, end_us))
    return joined


def _unknown(name: str, names: Collection[str]) -> InvalidArgument:
    asked = shortened(name, _LONGEST_NAME)
    if not names:
        return InvalidArgument(printable(f"there is no span {asked!r}: the run has none; mark one with xpusim.span"))

    def likeness(other: str) -> float:
        return difflib.SequenceMatcher(None, asked.casefold(), other[:_LONGEST_NAME].casefold()).ratio()

    closest = ", ".join(repr(shortened(each, _LONGEST_NAME)) for each in heapq.nlargest(_MOST_NAMED, names, likeness))
    rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return InvalidArgument(printable(f"there is no span {asked!r}; the run has {closest}{rest}"))
