"""Where `xpusim report --chrome` writes."""

from collections.abc import Sequence
from pathlib import Path

from xpusim.analysis.render.chrome import chrome_events
from xpusim.analysis.render.ranks import timelines_by_rank
from xpusim.analysis.report import Report
from xpusim.cli.options import print_warning, writable
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.output import write_whole
from xpusim.schema.text import printable


def write_chrome(target: Path, report: Report, traces: Sequence[Path]) -> None:
    """One file, or one for each rank if `target` is a folder."""
    if not target.is_dir():
        write_whole(target, chrome_events(report))
        return
    files = {target / f"rank-{rank}.json": (timeline, rank) for rank, timeline in timelines_by_rank(report)}
    if not files:
        raise InvalidArgument(printable(f"cannot write a file for each rank to {target}: no device has any work"))
    for path in files:
        # Only a file that exists can be one of the traces, so a new one needs a single check.
        for trace in traces if path.exists() else traces[:1]:
            writable("report", path, trace=trace)
    for path, (timeline, rank) in files.items():
        write_whole(path, chrome_events(timeline, rank))
    if others := sorted({*target.glob("*.json"), *target.glob("*.gz")} - files.keys()):
        print_warning(printable(f"{others[0]} is not of this export, but HolisticTraceAnalysis will read it too"))
