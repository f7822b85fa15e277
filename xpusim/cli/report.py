"""`xpusim report`"""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from xpusim.cli.options import Device, Traces, print_warnings, writable
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile_files import load_profile

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""Each search for garbage may go through all of a long trace, and an analysis leaves little."""


def report(
    traces: Traces,
    device: Device = None,
    span: Annotated[str | None, typer.Option(metavar="NAME", help="Report on the work inside this span alone.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the whole analysis as JSON.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print a row for each launch, copy and collective.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one self-contained page.")] = None,
    chrome: Annotated[
        Path | None,
        typer.Option(metavar="FILE|FOLDER", help="Write a timeline for Perfetto. A folder gets one for each rank."),
    ] = None,
) -> None:
    """Show where a trace's time would go, why, and what would change it, on its own profile or another."""
    from xpusim.analysis.analyse import analyse
    from xpusim.analysis.merging import read_traces
    from xpusim.analysis.render.tabular import csv_chunks, json_chunks
    from xpusim.analysis.render.terminal import render_text
    from xpusim.schema.output import write_whole

    if sum(map(bool, (json, csv, html, chrome))) > 1:
        raise InvalidArgument("choose one of --json, --csv, --html and --chrome")
    opened = read_traces(traces)
    if (output := html or chrome) and not (chrome and chrome.is_dir()):
        for trace in traces:
            writable("report", output, trace=trace)
    profile = None if device is None else load_profile(device)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    found = analyse(opened, profile, hints=not (csv or chrome), span=span)
    print_warnings(found.warnings)
    if csv or chrome:
        print_warnings(found.outcome_warnings)
    if html:
        from xpusim.analysis.render.html import render_html

        write_whole(html, [render_html(found).encode()])
    elif chrome:
        from xpusim.cli.chrome import write_chrome

        write_chrome(chrome, found, traces)
    elif json or csv:
        sys.stdout.buffer.writelines(json_chunks(found) if json else csv_chunks(found))
    else:
        print(render_text(found))
