"""The time of each `xpusim.span`. The host runs ahead, so it comes from the work issued inside, not from the calls."""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from xpusim.analysis.report import Span, SpanTotal
from xpusim.schema.records import CostedRecord, Launch, SpanBegin, SpanEnd
from xpusim.timing.timeline import Activity

MAX_OPEN_SPANS = 1000
Stretch = tuple[float, float]


class Pass(msgspec.Struct, frozen=True, gc=False):
    span: Span
    stretches: tuple[Stretch, ...]
    """The times that make up its `elapsed_us`."""

    @property
    def begin(self) -> int:
        return self.span.begin_index

    @property
    def end(self) -> int:
        """One that is never closed ends past the last record."""
        return sys.maxsize if self.span.end_index is None else self.span.end_index


class _OpenSpan(msgspec.Struct, gc=False):
    begin_index: int
    name: str
    host: int
    depth: int
    host_start_us: float
    clear_us: float
    """When the host has reached the span, and all its work from before has ended."""
    commands_before: int
    module: str


class _Command(msgspec.Struct, gc=False):
    start_us: float
    end_us: float
    is_launch: bool
    host: int
    first_host: int
    """The first thread of its process."""
    stream: int
    ahead_us: float
    """When the command before it in its stream ended."""
    inside: tuple[str, ...]
    """The names of its own host's open spans."""


def span_instances(activities: Sequence[Activity], elapsed_us: float) -> list[Span]:
    return [each.span for each in span_passes(activities, elapsed_us, {})]


def span_passes(activities: Sequence[Activity], elapsed_us: float, first_hosts: Mapping[int, int]) -> list[Pass]:
    """In the order in which they begin. One that is never closed ends with the run."""
    spans: dict[int, Pass] = {}
    open_spans: dict[int, _OpenSpan] = {}
    commands: list[_Command] = []
    names: dict[int, tuple[str, ...]] = {}
    host_ends: defaultdict[int, float] = defaultdict(float)
    stream_ends: defaultdict[int, float] = defaultdict(float)

    def close(span: _OpenSpan, host_end_us: float, end_index: int | None = None) -> None:
        held = commands[span.commands_before :]
        if len(host_ends) > 1:
            held = [each for each in held if each.host == span.host or _adopts(span, each)]
        spans[span.begin_index] = _measured(span, max(host_end_us, span.host_start_us), held, end_index)
        own = names[span.host]
        place = own.index(span.name)
        names[span.host] = own[:place] + own[place + 1 :]

    for activity in activities:
        record, host = activity.record, activity.record.host
        if isinstance(record, CostedRecord):
            stream, end_us = record.stream, activity.end_us
            if open_spans:
                is_launch, first_host, inside = type(record) is Launch, first_hosts.get(host, 0), names.get(host, ())
                ahead_us = stream_ends[stream]
                commands.append(
                    _Command(activity.start_us, end_us, is_launch, host, first_host, stream, ahead_us, inside)
                )
            stream_ends[stream] = end_us
            if end_us > host_ends[host]:
                host_ends[host] = end_us
        elif type(record) is SpanBegin or type(record) is SpanEnd:
            now = activity.called_us
            if record.span in open_spans:
                close(open_spans.pop(record.span), now, activity.index)
                if not open_spans:
                    commands.clear()
            if isinstance(record, SpanBegin):
                if len(open_spans) >= MAX_OPEN_SPANS:
                    raise ValueError(f"more than {MAX_OPEN_SPANS} spans are open at once")
                outer = names.get(host, ())
                names[host] = (*outer, record.name)
                open_spans[record.span] = _OpenSpan(
                    activity.index,
                    record.name,
                    host,
                    len(outer),
                    now,
                    max(now, host_ends[host]),
                    len(commands),
                    record.module,
                )
    for span in open_spans.values():
        close(span, elapsed_us)
    return [spans[index] for index in sorted(spans)]


def _adopts(span: _OpenSpan, command: _Command) -> bool:
    """The first thread often hands its work to others, so its spans hold theirs too, but never twice under one name."""
    return span.host == command.first_host and span.name not in command.inside


def _measured(span: _OpenSpan, host_end_us: float, commands: list[_Command], end_index: int | None) -> Pass:
    queued_before: dict[int, float] = {}
    first_us, end_us, launches = math.inf, host_end_us, 0
    for command in commands:
        if command.stream not in queued_before:
            queued_before[command.stream] = command.ahead_us
        if command.start_us < first_us:
            first_us = command.start_us
        if command.end_us > end_us:
            end_us = command.end_us
        launches += command.is_launch
    clear_us = max([span.clear_us, *queued_before.values()])
    start_us = min(clear_us, end_us, first_us)
    elapsed_us = max(end_us - clear_us, 0.0)
    stretches = [(clear_us, end_us)] if elapsed_us else []
    # While earlier work is still going on, only the time in which the span's own runs beside it counts.
    counted_to_us = start_us
    for start, end in sorted([(each.start_us, each.end_us) for each in commands if each.start_us < clear_us]):
        if (until_us := min(end, clear_us)) > counted_to_us:
            elapsed_us += until_us - max(start, counted_to_us)
            stretches.append((max(start, counted_to_us), end))
            counted_to_us = until_us
    times = span.host_start_us, host_end_us, start_us, end_us, elapsed_us
    return Pass(
        Span(span.name, span.depth, *times, launches, span.host, span.module, span.begin_index, end_index),
        tuple(stretches),
    )


def span_totals(spans: list[Span]) -> dict[str, SpanTotal]:
    """By name, longest first."""
    by_name = defaultdict(list)
    for span in spans:
        by_name[span.name].append(span)
    totals = {name: _total(passes) for name, passes in by_name.items()}
    return dict(sorted(totals.items(), key=lambda item: -item[1].elapsed_us))


def _total(passes: list[Span]) -> SpanTotal:
    by_host = defaultdict(list)
    for span in passes:
        by_host[span.host].append(span)
    summed_us = sum(span.elapsed_us for span in passes)
    twice_us = sum(map(_covered_us, by_host.values())) - _covered_us(passes) if len(by_host) > 1 else 0.0
    return SpanTotal(len(passes), summed_us - twice_us, sum(span.launches for span in passes), summed_us / len(passes))


def _covered_us(passes: list[Span]) -> float:
    """The time in at least one of them, with each pass's own time taken to lie at its end."""
    covered_us = reach_us = 0.0
    for start_us, end_us in sorted((span.end_us - span.elapsed_us, span.end_us) for span in passes):
        covered_us += max(end_us - max(start_us, reach_us), 0.0)
        reach_us = max(reach_us, end_us)
    return covered_us
