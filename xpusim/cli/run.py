"""`xpusim run`"""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from xpusim.cli import model
from xpusim.cli.executable import run_executable
from xpusim.cli.interrupts import INTERRUPTED, allow_leaving_a_kernel
from xpusim.cli.options import Device, TraceOutput, writable
from xpusim.cli.supervisor import end_by_signal, fork_and_wait
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable
from xpusim.trace.naming import keep_from_children

if TYPE_CHECKING:
    from xpusim.checks.findings import Finding
    from xpusim.device.settings import Settings
    from xpusim.device.state import State

# The flags that a program is unlikely to have too.
_OUR_FLAGS = (
    "--trace",
    "--findings",
    "--timing-only",
    "--checks",
    "--fault",
    "--suppress",
    "--device-count",
    "--clock",
)


def run(
    named: Annotated[
        str,
        typer.Argument(
            metavar="TARGET", help="A Python script, an ONNX model, or an executable built against `xpusim sdk`."
        ),
    ],
    arguments: Annotated[list[str] | None, typer.Argument(help="The target's own, flags included.")] = None,
    device: Device = None,
    device_count: Annotated[int | None, typer.Option(metavar="N", help="How many devices.")] = None,
    checks: Annotated[str | None, typer.Option(metavar="strict|warn|off", help="How to treat bugs.")] = None,
    timing_only: Annotated[
        bool, typer.Option("--timing-only", help="Run no large kernel and hold no large data.")
    ] = False,
    precision: Annotated[
        bool, typer.Option("--precision", help="Report what each launch loses against float32.")
    ] = False,
    clock: Annotated[
        str | None, typer.Option(metavar="host|simulated", help="The time that the program's own clocks show.")
    ] = None,
    trace: TraceOutput = None,
    fault: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="Inject a fault, such as fail:xpu_malloc:nth=3.")
    ] = None,
    suppress: Annotated[
        list[str] | None, typer.Option(metavar="KIND[:CALL][@FILE[:LINE]]", help="Ignore these findings.")
    ] = None,
    findings: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the findings there as JSON.")] = None,
    inputs: model.Inputs = None,
    dimensions: model.Dimensions = None,
    seed: model.Seed = None,
    output: model.Output = None,
    compare: model.Compare = False,
    tgemm: model.Tgemm = None,
    cpu_fallback: model.CpuFallback = False,
) -> None:
    """Run a program or a model on the emulated device. Its findings and summary go to stderr."""
    from xpusim.checks import run_log
    from xpusim.device import settings

    target, arguments = _located(named), arguments or []
    model_flags = model.ModelFlags(inputs, dimensions, seed, output, compare, tgemm, cpu_fallback)
    is_model = model.is_model(target)
    if not is_model and model_flags != model.ModelFlags():
        raise InvalidArgument(
            "--input, --dim, --seed, --output, --compare, --tgemm and --cpu-fallback are for an .onnx model"
        )
    given = {
        "device": os.path.abspath(device) if device and os.path.isfile(device) else device,
        "device_count": device_count,
        "checks": checks,
        "timing_only": timing_only or None,
        "precision": precision or None,
        "faults": ",".join(fault or ()) or None,
        "suppress": ",".join(suppress or ()) or None,
        "trace": trace and writable("trace", trace, program=target, output=output),
    }
    findings = findings and writable("findings", findings, program=target, trace=trace, output=output)
    flags = {name: str(value) for name, value in given.items() if value is not None}
    if clock is not None:
        os.environ[settings.CLOCK_VARIABLE] = "simulated" if settings.clock_is_simulated(clock) else "host"
    asked = settings.resolve_settings({**flags, "trace": os.devnull}, None)
    # As variables, the flags reach every simulation in the program and in its children.
    os.environ.update({settings.variable_for(name): value for name, value in flags.items()})
    if late := [flag for argument in arguments if (flag := argument.partition("=")[0]) in _OUR_FLAGS]:
        print(printable(f"xpusim: {late[0]} goes to {target}; flags for xpusim come before it"), file=sys.stderr)

    if findings and findings.is_file():
        findings = findings.resolve()  # A link such as /dev/stdout leads nowhere once its file is removed.
    _discard_earlier(findings, trace)
    is_executable = not is_model and target.suffix.lower() != ".py"
    with run_log.start() as log:
        if is_executable:
            process, status = run_executable(target, arguments)
        elif ended := fork_and_wait():
            process, status = ended
        else:
            raise typer.Exit(_run_in_process(target, arguments, model_flags, flags, asked))
        _record_status(log, process, status)
        found = _gather_findings(log, process, findings)
        _name_traces_of_children(run_log.trace_writers(log), process)
    if status < 0 and is_executable:
        status = 128 - status  # As a shell would give it.
    elif status < 0:
        end_by_signal(-status)
    raise typer.Exit(status or int(any(finding.severity == "error" for finding in found)))


def _discard_earlier(findings: Path | None, trace: Path | None) -> None:
    """If this run is killed, another's outputs must not pass for its own."""
    from xpusim.trace.mirror import empty_unless_in_use

    if findings and findings.is_file():
        try:
            findings.unlink()
        except OSError as error:
            raise InvalidArgument(printable(f"cannot write the findings {findings}: {error.strerror}")) from None
    if trace and trace.is_file():
        empty_unless_in_use(trace)


def _run_in_process(
    target: Path, arguments: list[str], model_flags: model.ModelFlags, flags: Mapping[str, str], asked: "Settings"
) -> int:
    from xpusim.cli.script import run_script
    from xpusim.device import endings, process, settings, state
    from xpusim.device.python_time import show_simulated_time

    simulations: list[State] = []

    def share_counts() -> None:
        for simulation in simulations:
            simulation.findings.share_counts()

    if "trace" in flags:
        keep_from_children(flags["trace"])
    state.observers.append(simulations.append)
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
        with state.LOCK:
            endings.record_ending(failure)
        state.close_all()
        share_counts()
    if status == INTERRUPTED:  # A long run's summary takes long too.
        print("xpusim: interrupted", file=sys.stderr)
    else:
        _report(simulations, flags, asked)
        if simulations and not is_model and not has_simulated_clock:
            print(settings.HOST_CLOCK_NOTE, file=sys.stderr)
    # A finding counts even if the log could not take it, as on a full disk.
    return status or int(any(found.severity == "error" for each in simulations for found in each.findings.all()))


def _record_status(log: IO[bytes], process: int, status: int) -> None:
    """In the target's traces, if it ended in a way that only its parent can see."""
    from xpusim.checks import run_log
    from xpusim.trace.afterwards import add_failure
    from xpusim.trace.notes import Failure

    stamps, has_recorded_status = run_log.traces(log, process)
    if (failure := Failure.of_status(status)) and (status < 0 or not has_recorded_status):
        for path, stamp in stamps.items():
            add_failure(path, stamp, failure)


def _gather_findings(log: IO[bytes], target_process: int, path: Path | None) -> "list[Finding]":
    """Those of every process, the target's first. Its summary lists only its own, so the others are printed here."""
    from xpusim.checks.findings import as_json, headline, read_run_log
    from xpusim.schema.output import write_whole

    logged = read_run_log(log)
    others = [finding for process, finding in logged if process != target_process]
    found = [finding for process, finding in logged if process == target_process] + others
    if others:
        print("\nFindings in child processes:", *(f"  {headline(each)}" for each in others), sep="\n", file=sys.stderr)
    if path:
        write_whole(path, [as_json(found).encode(), b"\n"])
    return found


def _name_traces_of_children(writers: Mapping[Path, int], target_process: int) -> None:
    """Their names hold process ids, and those of an earlier run may lie beside them."""
    names = [os.path.relpath(path) for path, process in writers.items() if process != target_process and path.is_file()]
    if names:
        print(printable(f"xpusim: child processes wrote these traces: {shlex.join(sorted(names))}"), file=sys.stderr)


def _located(named: str) -> Path:
    """It takes the text, because a `Path` drops the ./ that keeps a name from being looked up in PATH."""
    target = Path(named)
    if not target.exists() and (on_path := shutil.which(named)):
        return Path(on_path)
    if not target.is_file():
        problem = "it is a directory" if target.is_dir() else "no such file"
        raise InvalidArgument(printable(f"cannot run {target}: {problem}"))
    return target


def _report(simulations: "list[State]", flags: Mapping[str, str], asked: "Settings") -> None:
    from xpusim.device.session import Simulation

    with contextlib.suppress(OSError, ValueError):  # The script may have closed it.
        sys.stdout.flush()
    if not simulations:
        print("xpusim: the program made no device calls in its own process", file=sys.stderr)
    for number, state in enumerate(simulations, 1):
        lines = [f"\nSimulation {number} of {len(simulations)}" if len(simulations) > 1 else ""]
        for name, value in flags.items():
            if _overrode(state, name, value, asked):
                flag = "fault" if name == "faults" else name.replace("_", "-")
                lines.append(f"xpusim: the program overrode --{flag} with a setting of its own")
        print(*lines, Simulation(state).summary(), sep="\n", file=sys.stderr)


def _overrode(state: "State", flag: str, value: str, asked: "Settings") -> bool:
    if flag == "trace":
        return not (state.settings.trace or "").startswith(os.path.splitext(value)[0])
    if flag == "device":
        return state.profile.name != asked.profile.name
    return getattr(state.settings, flag) != getattr(asked, flag)
