"""The comparison of two traces, as JSON or as plain text."""

from xpusim.analysis.diff import Difference, operator_changes, span_changes, trust_by_side
from xpusim.analysis.render.formatting import duration, relative_change, signed_duration, table, wrapped
from xpusim.analysis.report import Report
from xpusim.schema.text import printable


def diff_data(a: Report, b: Report) -> dict[str, object]:
    return {
        **{
            side: {"trace": report.trace, "profile": report.profile.name, "elapsed_us": report.elapsed_us}
            for side, report in (("a", a), ("b", b))
        },
        "change_us": b.elapsed_us - a.elapsed_us,
        "operators": [change.as_dict() for change in operator_changes(a, b)],
        "spans": [change.as_dict() for change in span_changes(a, b)],
    }


def diff_text(a: Report, b: Report) -> str:
    lines = [printable(f"{side}: {report.trace} on {report.profile.name}") for side, report in (("A", a), ("B", b))]
    lines += dict.fromkeys((a.caveat, b.caveat))
    for side, text in trust_by_side(a, b).items():
        lines += wrapped(f"{side}: {text}")
    headings = ("calls A", "calls B", "time A", "time B", "change", "")
    elapsed = ("elapsed", "", "", *_times(a.elapsed_us, b.elapsed_us))
    lines += ["", *table(("operator", *headings), list(map(_row, operator_changes(a, b))), elapsed)]
    if spans := span_changes(a, b):
        lines += ["", *table(("span", *headings), list(map(_row, spans)))]
    return "\n".join(lines)


def _row(change: Difference) -> tuple[str, ...]:
    return change.name, f"{change.calls_a:,}", f"{change.calls_b:,}", *_times(change.time_a_us, change.time_b_us)


def _times(before: float, after: float) -> tuple[str, ...]:
    return duration(before), duration(after), signed_duration(after - before), relative_change(before, after)
