"""The time of each `xpusim.span`. The host runs ahead, so it comes from the work issued inside, not from the calls."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from xpusim.analysis.report import Span, SpanTotal
from xpusim.schema.records import Launch, SpanBegin, SpanEnd
from xpusim.timing.timeline import Activity

MAX_OPEN_SPANS = 1000


class _OpenSpan(NamedTuple):
    number: int
    name: str
    depth: int
    host_start_us: float
    clear_us: float
    """When the host has reached the span, and all the work from before it has ended."""
    commands_before: int
    launches_before: int


def span_instances(activities: Sequence[Activity], elapsed_us: float) -> list[Span]:
    """In the order in which they begin. One that is never closed ends with the run."""
    spans: dict[int, Span] = {}
    open_spans: dict[int, _OpenSpan] = {}
    runs: list[tuple[float, float]] = []
    launches = 0
    latest_end_us = 0.0

    def close(span: _OpenSpan, host_end_us: float) -> None:
        spans[span.number] = _measured(span, host_end_us, runs[span.commands_before :], launches)

    for activity in activities:
        record, now = activity.record, activity.called_us
        if activity.estimate is not None:
            latest_end_us = max(latest_end_us, activity.end_us)
            launches += type(record) is Launch
            if open_spans:
                runs.append((activity.start_us, activity.end_us))
        elif type(record) is SpanBegin or type(record) is SpanEnd:
            if record.span in open_spans:
                close(open_spans.pop(record.span), now)
            if isinstance(record, SpanBegin):
                if len(open_spans) >= MAX_OPEN_SPANS:
                    raise ValueError(f"more than {MAX_OPEN_SPANS} spans are open at once")
                open_spans[record.span] = _OpenSpan(
                    activity.index, record.name, len(open_spans), now, max(now, latest_end_us), len(runs), launches
                )
    for span in open_spans.values():
        close(span, elapsed_us)
    return [spans[number] for number in sorted(spans)]


def _measured(span: _OpenSpan, host_end_us: float, runs: list[tuple[float, float]], launches: int) -> Span:
    clear_us = span.clear_us
    end_us = max(host_end_us, max((end for _, end in runs), default=0.0))
    start_us = min(clear_us, end_us, min(runs)[0] if runs else end_us)
    elapsed_us = max(end_us - clear_us, 0.0)
    # While earlier work is still going on, only the time in which the span's own runs beside it counts.
    counted_to_us = start_us
    for start, end in sorted(run for run in runs if run[0] < clear_us):
        if (until_us := min(end, clear_us)) > counted_to_us:
            elapsed_us += until_us - max(start, counted_to_us)
            counted_to_us = until_us
    inside = launches - span.launches_before
    return Span(span.name, span.depth, span.host_start_us, host_end_us, start_us, end_us, elapsed_us, inside)


def span_totals(spans: list[Span]) -> dict[str, SpanTotal]:
    """By name, longest first."""
    by_name = defaultdict(list)
    for span in spans:
        by_name[span.name].append(span)
    totals = {
        name: SpanTotal(len(passes), sum(span.elapsed_us for span in passes), sum(span.launches for span in passes))
        for name, passes in by_name.items()
    }
    return dict(sorted(totals.items(), key=lambda item: -item[1].elapsed_us))
