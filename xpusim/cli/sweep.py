"""`xpusim sweep`"""

import json
from typing import Annotated

import typer

from xpusim.cli.options import AsJson, Device, Traces, print_warnings
from xpusim.schema.profile_files import load_profile
from xpusim.schema.text import printable


def sweep(
    traces: Traces,
    settings: Annotated[
        list[str],
        typer.Option("--set", metavar="KEY=V1,V2", help="A profile key and its values. Repeat it for a grid."),
    ],
    device: Device = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Local processes. The default is one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a run over a grid of profile values."""
    from rich.console import Console
    from rich.progress import track

    from xpusim.analysis.merging import read_traces, recorded_profile
    from xpusim.analysis.outcome import outcome_warnings
    from xpusim.analysis.render.formatting import and_more, duration, table
    from xpusim.analysis.sweep import grid, on_cluster, on_processes

    opened = read_traces(traces)
    base = recorded_profile(opened) if device is None else load_profile(device)
    points = grid(base, settings)
    profiles = [base, *(point.profile for point in points)]
    finishing = on_cluster(traces, profiles, scheduler) if scheduler else on_processes(traces, profiles, jobs)
    console = Console(stderr=True)
    outcomes = dict(
        track(finishing, "Replaying", len(profiles), console=console, transient=True, disable=not console.is_terminal)
    )
    print_warnings(outcome_warnings(opened, (trace.notes() for trace in opened)))
    print_warnings(warning for outcome in outcomes.values() for warning in outcome.warnings)

    baseline, *times = (outcomes[index].elapsed_us for index in range(len(profiles)))
    rows = [(point.values, time, baseline / time if time else 1.0) for point, time in zip(points, times)]
    if as_json:
        print(json.dumps([{**values, "elapsed_us": time, "speedup": gain} for values, time, gain in rows], indent=2))
        return
    run = f"{traces[0]}{and_more(traces)}"
    print(printable(f"Estimated times. Unchanged, {run} takes {duration(baseline)} on {base.name}."))
    body = [(*map(str, values.values()), duration(time), f"{gain:.2f}x") for values, time, gain in rows]
    print(*table((*points[0].values, "elapsed", "speed-up"), body), sep="\n")
