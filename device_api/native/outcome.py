"""The end of a process that is not Python: what the `XPUSIM_*` variables ask it to leave behind."""

import contextlib
import os
import sys
from pathlib import Path

from xpusim.checks.findings import Finding, as_json
from xpusim.device.current import open_states
from xpusim.device.session import Simulation
from xpusim.device.settings import CLOCK_VARIABLE, HOST_CLOCK_NOTE, SWITCH, clock_is_simulated
from xpusim.device_api.native.clock_calls import program_has_simulated_clock
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.output import write_whole

_CLOCK_OUT_OF_REACH = (
    f"xpusim: the program's own timers measured the emulator: {CLOCK_VARIABLE}=simulated must be set when it starts, "
    "and it must link libxpurt.so itself or have that in LD_PRELOAD"
)


def _switch(variable: str) -> bool:
    value = os.environ.get(variable) or "0"
    if value.lower() not in SWITCH:
        raise InvalidArgument(f"{variable} is {value!r}; it must be one of {', '.join(SWITCH)}")
    return SWITCH[value.lower()]


class Outcome:
    """What to leave behind. It is made at the first call, since the program may then fork or change directory."""

    def __init__(self) -> None:
        self._process = os.getpid()
        path = os.environ.get("XPUSIM_FINDINGS")
        self._path = Path(path).absolute() if path else None

    def keeps_exit_status(self) -> bool:
        return _switch("XPUSIM_KEEP_EXIT_STATUS")

    def save_findings(self) -> None:
        """Write the findings so far, in case the program aborts. A pipe gets only the final list."""
        path = self._findings_path()
        if path and (path.is_file() or not path.exists()):
            with contextlib.suppress(InvalidArgument):  # The report at the end says so.
                _write(path, [finding for state in open_states() for finding in state.findings.all()])

    def report(self) -> bool:
        """Close every simulation, and say whether any has a finding of error severity."""
        states = open_states()
        for state in states:
            state.close()
            state.findings.share_counts()
        simulations = [Simulation(state) for state in states]
        findings = [finding for simulation in simulations for finding in simulation.findings]
        if _switch("XPUSIM_SUMMARY"):
            for simulation in simulations:
                print(f"\n{simulation.summary()}", file=sys.stderr)
        if simulations and not program_has_simulated_clock():
            if clock_is_simulated():
                print(_CLOCK_OUT_OF_REACH, file=sys.stderr)
            elif _switch("XPUSIM_SUMMARY"):
                print(HOST_CLOCK_NOTE, file=sys.stderr)
        if path := self._findings_path():
            _write(path, findings)
        return any(finding.severity == "error" for finding in findings)

    def _findings_path(self) -> Path | None:
        """A forked child gets a name of its own, as its trace does."""
        path = self._path
        if path and os.getpid() != self._process and "%p" not in str(path) and not path.is_relative_to("/dev"):
            path = path.with_stem(f"{path.stem}.%p")
        return path and Path(str(path).replace("%p", str(os.getpid())))


def _write(path: Path, findings: list[Finding]) -> None:
    write_whole(path, [as_json(findings).encode(), b"\n"])
