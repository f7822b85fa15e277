"""The part of `xpusim run` that is in the child process: it runs a script or a model, and prints the summaries."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from xpusim.cli import model
from xpusim.cli.interrupts import INTERRUPTED, allow_leaving_a_kernel
from xpusim.cli.script import run_script
from xpusim.device import endings, process, settings
from xpusim.device.current import close_all
from xpusim.device.python_time import show_simulated_time
from xpusim.device.settings import Settings
from xpusim.device.state import LOCK, State, observers
from xpusim.trace.naming import keep_from_children


def run_in_process(
    target: Path, arguments: list[str], model_flags: model.ModelFlags, flags: Mapping[str, str], asked: Settings
) -> int:
    """Returns the exit status. `flags` are the settings as they were typed, and `asked` is what they come to."""
    simulations: list[State] = []

    def share_counts() -> None:
        for simulation in simulations:
            simulation.findings.share_counts()

    if "trace" in flags:
        keep_from_children(flags["trace"])
    observers.append(simulations.append)
    process.leave_closing_to_the_caller()
    is_model, has_simulated_clock = model.is_model(target), settings.clock_is_simulated()
    show_simulated_time(has_simulated_clock and not is_model)
    allow_leaving_a_kernel(share_counts)
    failure = None
    try:
        if is_model:
            status = model.run_model(target, arguments, model_flags)
        else:
            status, failure = run_script(target, arguments)
    except BaseException as error:
        status, failure = INTERRUPTED, endings.failure_of(error)
        if not isinstance(error, KeyboardInterrupt):
            raise
    finally:
        with LOCK:
            endings.record_ending(failure)
        close_all()
        share_counts()
    if status == INTERRUPTED:  # A long run's summary takes long too.
        print("xpusim: interrupted", file=sys.stderr)
    else:
        _print_summaries(simulations, flags, asked)
        if simulations and not is_model and not has_simulated_clock:
            print(settings.HOST_CLOCK_NOTE, file=sys.stderr)
    # A finding counts even if the log could not take it, as on a full disk.
    return status or int(any(found.severity == "error" for each in simulations for found in each.findings.all()))


def _print_summaries(simulations: list[State], flags: Mapping[str, str], asked: Settings) -> None:
    from xpusim.device.session import Simulation

    with contextlib.suppress(OSError, ValueError):  # The script may have closed it.
        sys.stdout.flush()
    if not simulations:
        print("xpusim: the program made no device calls in its own process", file=sys.stderr)
    for number, simulation in enumerate(simulations, 1):
        lines = [f"\nSimulation {number} of {len(simulations)}" if len(simulations) > 1 else ""]
        for name, value in flags.items():
            if _overrode(simulation, name, value, asked):
                flag = "fault" if name == "faults" else name.replace("_", "-")
                lines.append(f"xpusim: the program overrode --{flag} with a setting of its own")
        print(*lines, Simulation(simulation).summary(), sep="\n", file=sys.stderr)


def _overrode(simulation: State, flag: str, value: str, asked: Settings) -> bool:
    if flag == "trace":
        return not (simulation.settings.trace or "").startswith(os.path.splitext(value)[0])
    if flag == "device":
        return simulation.profile.name != asked.profile.name
    return getattr(simulation.settings, flag) != getattr(asked, flag)
