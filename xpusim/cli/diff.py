"""`xpusim diff`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from xpusim.cli.options import AsJson, Device, print_warnings
from xpusim.schema.profile_files import load_profile


def diff(
    a: Annotated[Path, typer.Argument(help="The trace before a change.")],
    b: Annotated[Path, typer.Argument(help="The trace after it.")],
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Compare two traces by operator and by span, each on its own profile or both on another."""
    from xpusim.analysis.analyse import analyse
    from xpusim.analysis.diff import diff_data, diff_text
    from xpusim.analysis.outcome import outcome_warnings
    from xpusim.trace.file import read_trace

    profile = None if device is None else load_profile(device)
    traces = [read_trace(a), read_trace(b)]
    before, after = (analyse(trace, profile, hints=False) for trace in traces)
    print_warnings([*outcome_warnings(traces), *before.warnings, *after.warnings])
    print(json.dumps(diff_data(before, after), indent=2) if as_json else diff_text(before, after))
