"""`xpusim demo`"""

from pathlib import Path
from typing import Annotated

import typer

from xpusim.cli.options import Device, TraceOutput, writable


def demo(
    device: Device = None,
    trace: TraceOutput = None,
    html: Annotated[Path, typer.Option(metavar="FILE", help="Write the report here.")] = Path("xpusim-demo.html"),
) -> None:
    """Run a training step's worth of operators at real sizes, check the results, and report their cost."""
    import numpy as np
    from rich.console import Console

    import xpusim
    from xpusim.cli.demo.workload import STAGES
    from xpusim.kernels.base.progress import listening
    from xpusim.trace.analysis import analyse
    from xpusim.trace.file import read_trace
    from xpusim.trace.html import render_html
    from xpusim.trace.output import write_whole

    wrong = False
    html, trace = writable("report", html), trace or html.with_suffix(".jsonl")
    with (
        xpusim.simulate(device, timing_only=False, trace=trace) as simulation,
        Console(stderr=True).status("") as status,
        listening(lambda kernel: status.update(f"compiling {kernel} (first use only)")),
    ):
        for title, stage, tolerance in STAGES:
            status.update(title)
            with xpusim.span(title):
                error = np.max([abs(got.numpy() - want).max() / abs(want).max() for got, want in stage()])
            right = error <= tolerance
            wrong |= not right
            status.stop()
            print(f"{'ok   ' if right else 'WRONG'} {title:44} error against NumPy {error:.1e} (limit {tolerance:.0e})")
            status.start()
    print(f"\n{simulation.summary()}")
    write_whole(html, [render_html(analyse(read_trace(trace))).encode()])
    print(f"\nOpen {html} for the timeline and hints, or run: xpusim report {trace}")
    raise typer.Exit(int(wrong or any(finding.severity == "error" for finding in simulation.findings)))
