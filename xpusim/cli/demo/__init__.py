"""`xpusim demo`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from xpusim.cli.options import Device, TraceOutput, writable
from xpusim.schema.text import printable


def demo(
    device: Device = None,
    trace: TraceOutput = None,
    html: Annotated[Path, typer.Option(metavar="FILE", help="Write the report here.")] = Path("xpusim-demo.html"),
) -> None:
    """Run a training step's worth of operators at real sizes, check the results, and report their cost."""
    import xpusim
    from xpusim.analysis.analyse import analyse
    from xpusim.analysis.render.html import render_html
    from xpusim.schema.output import write_whole
    from xpusim.trace.file import read_trace

    writable("report", html)
    trace = trace or html.with_suffix(".jsonl")
    writable("trace", trace, report=html)
    # Recorded aside, so that Ctrl-C leaves an earlier demo's page and trace as they were.
    with tempfile.TemporaryDirectory() as folder:
        recorded = Path(folder, "trace.jsonl")
        with xpusim.simulate(device, timing_only=False, trace=recorded) as simulation:
            is_right = _run_stages()
        print(f"\n{simulation.summary()}")
        page = render_html(replace(analyse(read_trace(recorded)), trace=printable(str(trace))))
        write_whole(trace, [recorded.read_bytes()])
    write_whole(html, [page.encode()])
    print("\n" + printable(f"Open {html} for the timeline and hints, or run: xpusim report {trace}"))
    raise typer.Exit(int(not is_right or any(finding.severity == "error" for finding in simulation.findings)))


def _run_stages() -> bool:
    """Whether all agree with NumPy."""
    import numpy as np
    from rich.console import Console

    from xpusim import span
    from xpusim.cli.demo.workload import STAGES
    from xpusim.kernels.base.progress import listening

    all_right = True
    for title, stage, tolerance in STAGES:
        with (
            span(title),
            Console(stderr=True).status(title) as status,
            listening(lambda kernel: status.update(f"compiling {kernel} (first use only)")),
        ):
            error = np.max([abs(got.numpy() - want).max() / abs(want).max() for got, want in stage()])
        right = bool(error <= tolerance)
        all_right &= right
        print(f"{'ok   ' if right else 'WRONG'} {title:44} error against NumPy {error:.1e} (limit {tolerance:.0e})")
    return all_right
