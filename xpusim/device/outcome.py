"""The end of a process that is not Python: what `XPUSIM_SUMMARY` and `XPUSIM_FINDINGS` ask it to leave behind."""

import os
import sys
from pathlib import Path

from xpusim.device.findings import as_json
from xpusim.device.session import Simulation
from xpusim.device.state import open_states
from xpusim.trace.output import write_whole


def report_at_exit() -> bool:
    """Close every simulation, and say whether any has a finding of error severity."""
    simulations = [Simulation(state) for state in open_states()]
    for simulation in simulations:
        simulation.close()
        if os.environ.get("XPUSIM_SUMMARY", "0") not in ("", "0"):
            print(f"\n{simulation.summary()}", file=sys.stderr)
    findings = [finding for simulation in simulations for finding in simulation.findings]
    if path := os.environ.get("XPUSIM_FINDINGS"):
        write_whole(Path(path.replace("%p", str(os.getpid()))), [as_json(findings).encode(), b"\n"])
    return any(finding.severity == "error" for finding in findings)
