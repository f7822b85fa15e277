"""What a simulation reports about its time: the launches, the elapsed time and the per-operator table."""

from collections.abc import Iterable

import msgspec

from xpusim.analysis.operators import OperatorTotals
from xpusim.analysis.render.formatting import WIDTH, byte_size, duration, percent, shortened, table
from xpusim.analysis.report import Operator
from xpusim.schema.profile import Profile
from xpusim.schema.records import Launch, Record
from xpusim.schema.work import Work
from xpusim.timing.cost import Bound, Terms, bandwidth_gbs
from xpusim.timing.timeline import finish_us, replay

_TITLE = "Estimated time on {} (from a cost model, not measured)"
_HEADINGS = ("operator", "calls", "cycles", "time", "share", "bytes", "GB/s", "bound")


class TimedLaunch(msgspec.Struct, frozen=True, gc=False):
    """One kernel launch, with its estimated cost and its place on the timeline."""

    name: str
    cycles: int
    time_us: float
    """With the device to itself. It takes longer from start to end if it has to share memory bandwidth."""
    bytes: int
    bandwidth_gbs: float
    bound: Bound
    site: str
    stream: int
    device: int
    start_us: float
    end_us: float
    work: Work
    terms: Terms


def launches(records: Iterable[Record], profile: Profile) -> list[TimedLaunch]:
    """The kernel launches in program order. Copies are not among them."""
    by_index = {}
    for activity in replay(records, profile):
        record, estimate = activity.record, activity.estimate
        if isinstance(record, Launch) and estimate is not None:
            by_index[activity.index] = TimedLaunch(
                name=record.name,
                cycles=estimate.cycles,
                time_us=estimate.time_us,
                bytes=estimate.bytes,
                bandwidth_gbs=estimate.bandwidth_gbs,
                bound=estimate.bound,
                site=record.site,
                stream=record.stream,
                device=record.device,
                start_us=activity.start_us,
                end_us=activity.end_us,
                work=record.work,
                terms=estimate.terms,
            )
    return [by_index[index] for index in sorted(by_index)]


def elapsed_us(records: Iterable[Record], profile: Profile) -> float:
    """The time until the host and every stream have finished."""
    return finish_us(replay(records, profile))


def summary(records: Iterable[Record], profile: Profile) -> str:
    """A plain-text table with a row for each operator and kind of copy, longest first."""
    totals = OperatorTotals(profile)
    end_us = finish_us(map(totals.add, replay(records, profile)))
    return "\n".join(
        [
            _TITLE.format(shortened(profile.name, WIDTH - len(_TITLE))),
            *operator_table(totals.operators()),
            f"Estimated elapsed time: {duration(end_us)}, with host overhead and any overlap between streams",
        ]
    )


def operator_table(operators: list[Operator]) -> list[str]:
    if not operators:
        return ["No launches or copies."]
    figures = [(row.calls, row.cycles, row.time_us, row.bytes) for row in operators]
    calls, cycles, total_us, size = map(sum, zip(*figures))
    body = [(row.name, *_cells(*own, total_us), row.bound) for row, own in zip(operators, figures)]
    footer = ("total", *_cells(calls, cycles, total_us, size, total_us), "")
    return table(_HEADINGS, body, footer, left=[_HEADINGS.index("bound")])


def _cells(calls: int, cycles: int, time_us: float, size: int, total_us: float) -> tuple[str, ...]:
    return (
        f"{calls:,}",
        f"{cycles:,}" if cycles < 10**12 else f"{cycles:.3e}",
        duration(time_us),
        percent(time_us, total_us),
        byte_size(size),
        f"{bandwidth_gbs(size, time_us):.1f}",
    )
