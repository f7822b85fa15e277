"""`xpusim diff`"""

import json
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from xpusim.cli.options import AsJson, Device, print_warnings, writable
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile_files import load_profile


def diff(
    a: Annotated[Path, typer.Argument(help="The trace before a change.")],
    b: Annotated[Path, typer.Argument(help="The trace after it.")],
    device: Device = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one self-contained page.")] = None,
    fail_above: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Exit with status 1 if B's elapsed time is more than this much above A's, or B failed.",
        ),
    ] = None,
) -> None:
    """Compare two traces by operator and by span, each on its own profile or both on another."""
    from xpusim.analysis.analyse import analyse
    from xpusim.analysis.diff import slowdown_above
    from xpusim.analysis.render.diff import diff_data, diff_text
    from xpusim.schema.output import write_whole
    from xpusim.trace.file import read_trace

    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise InvalidArgument(f"--fail-above takes a percentage of 0 or more, not {fail_above:g}")
    if html:
        for trace in (a, b):
            writable("comparison", html, trace=trace)
    profile = None if device is None else load_profile(device)
    traces = [read_trace(a), read_trace(b)]
    before, after = (analyse(trace, profile, hints=False) for trace in traces)
    print_warnings([*before.outcome_warnings, *after.outcome_warnings, *before.warnings, *after.warnings])
    if html:
        from xpusim.analysis.render.html import render_diff_html

        write_whole(html, [render_diff_html(before, after).encode()])
    if as_json:
        print(json.dumps(diff_data(before, after), indent=2), flush=True)
    elif not html:
        print(diff_text(before, after), flush=True)
    if fail_above is not None and (slowdown := slowdown_above(before, after, fail_above)):
        print(f"xpusim: {slowdown}", file=sys.stderr)
        raise typer.Exit(1)
