"""The table of time by operator, which is a simulation's summary and the start of a report."""

from collections.abc import Iterable

from xpusim.analysis.operators import OperatorTotals
from xpusim.analysis.render.formatting import WIDTH, byte_size, duration, percent, shortened, table, wrapped
from xpusim.analysis.report import Operator
from xpusim.analysis.timed_run import TimedRun
from xpusim.analysis.trust import TrustTotals
from xpusim.schema.profile import Profile
from xpusim.schema.records import Record
from xpusim.timing.cost import bandwidth_gbs

_NO_WORK = "No launches or copies in this process. To time others, record a trace and give `report` every file."
_TITLE = "Estimated time on {} (from a cost model, not measured)"
_HEADINGS = ("operator", "calls", "cycles", "time", "share", "bytes", "GB/s", "bound")


def summary(records: Iterable[Record], profile: Profile) -> str:
    """A plain-text table with a row for each operator, collective and kind of copy, longest first."""
    totals, trust = OperatorTotals(profile), TrustTotals(profile.checked)
    end_us = TimedRun(profile, totals=(totals, trust)).extend(records).timeline.elapsed_us()
    return "\n".join(
        [
            _TITLE.format(shortened(profile.name, WIDTH - len(_TITLE))),
            *(operator_table(operators) if (operators := totals.operators()) else [_NO_WORK]),
            f"Estimated elapsed time: {duration(end_us)}, with host overhead and any overlap between streams",
            *wrapped(trust.trust().text),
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
