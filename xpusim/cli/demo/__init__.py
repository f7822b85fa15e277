"""`xpusim demo`"""

import typer

from xpusim.cli.options import Device, TraceOutput


def demo(device: Device = None, trace: TraceOutput = None) -> None:
    """Run a training step's worth of operators at real sizes, check the results, and print the cost table."""
    import numpy as np
    from rich.console import Console

    import xpusim
    from xpusim.cli.demo.workload import STAGES
    from xpusim.kernels.base.progress import listening

    wrong = False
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
    raise typer.Exit(int(wrong or any(finding.severity == "error" for finding in simulation.findings)))
