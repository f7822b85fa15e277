"""`xpusim run`"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xpusim.cli import model
from xpusim.cli.options import Device, TraceOutput, writable
from xpusim.cli.script import run_script
from xpusim.schema.errors import InvalidArgument

if TYPE_CHECKING:
    from xpusim.device.settings import Settings
    from xpusim.device.state import State


def run(
    target: Annotated[
        Path, typer.Argument(help="A Python script, an ONNX model, or an executable built against `xpusim sdk`.")
    ],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="The target's own.")] = None,
    device: Device = None,
    device_count: Annotated[int | None, typer.Option(metavar="N", help="How many devices.")] = None,
    checks: Annotated[str | None, typer.Option(metavar="strict|warn|off", help="How to treat bugs.")] = None,
    timing_only: Annotated[bool, typer.Option("--timing-only", help="Run no kernels and hold no data.")] = False,
    precision: Annotated[
        bool, typer.Option("--precision", help="Report what each launch loses against float32.")
    ] = False,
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
) -> None:
    """Run a program or a model on the emulated device. Its findings and summary go to stderr."""
    from xpusim.device import settings, state
    from xpusim.device.findings import CHILD_FINDINGS, as_json, read_child_findings

    if not target.exists() and (on_path := shutil.which(target)):
        target = Path(on_path)
    if not target.is_file():
        raise InvalidArgument(f"cannot run {target}: {'it is a directory' if target.is_dir() else 'no such file'}")
    model_flags, is_model = model.ModelFlags(inputs, dimensions, seed, output, compare, tgemm), model.is_model(target)
    if not is_model and model_flags != model.ModelFlags():
        raise InvalidArgument("--input, --dim, --seed, --output, --compare and --tgemm are for an .onnx model")
    given = {"device": device, "device_count": device_count, "checks": checks, "timing_only": timing_only or None}
    given |= {"faults": ",".join(fault or ()) or None, "suppress": ",".join(suppress or ()) or None}
    given["precision"] = precision or None
    flags = {name: str(value) for name, value in given.items() if value is not None}
    # As variables, the flags reach every simulation in the program and in its children.
    asked = settings.resolve_settings({**flags, "trace": os.devnull}, None)
    os.environ.update({settings.variable_for(name): value for name, value in flags.items()})
    if device and os.path.exists(device):
        os.environ[settings.variable_for("device")] = os.path.abspath(device)
    for path in (trace, findings):
        if path and path.exists() and path.samefile(target):
            raise InvalidArgument(f"cannot write to {path}: it is the program itself")
    findings = findings and writable("findings", findings)
    if trace:
        flags["trace"] = str(writable("trace", trace))
    if target.suffix != ".py" and not is_model:
        outputs = {"XPUSIM_SUMMARY": "1", "XPUSIM_TRACE": flags.get("trace"), "XPUSIM_FINDINGS": findings}
        os.environ.update({name: str(value) for name, value in outputs.items() if value})
        raise typer.Exit(_run_executable(target, arguments or []))
    if trace:
        settings.claim_trace_variable(flags["trace"])

    simulations: list[State] = []
    state.observers.append(simulations.append)
    from_children = tempfile.TemporaryFile()  # noqa: SIM115
    os.environ[CHILD_FINDINGS] = f"{os.getpid()}:/proc/{os.getpid()}/fd/{from_children.fileno()}"
    status = model.run_model(target, arguments or [], model_flags) if is_model else run_script(target, arguments or [])
    state.close_all()
    _report(simulations, flags, asked)
    found = [finding for simulation in simulations for finding in simulation.findings.all()]
    if in_children := read_child_findings(from_children):
        print(
            "\nFindings in child processes:",
            *(f"  {each.headline()}" for each in in_children),
            sep="\n",
            file=sys.stderr,
        )
        found += in_children
    if findings:
        findings.write_text(as_json(found) + "\n")
    raise typer.Exit(status or int(any(finding.severity == "error" for finding in found)))


def _run_executable(program: Path, arguments: list[str]) -> int:
    """The SDK's libraries report from inside it. A death by signal gives the status that a shell would."""
    try:
        child = subprocess.Popen([program.absolute(), *arguments])
    except OSError as error:
        raise InvalidArgument(f"cannot run {program}, which is no .py script: {error.strerror}") from None
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the child too, and is its to act on.
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    if status < 0:
        print(f"xpusim: {program} was ended by a signal: {signal.strsignal(-status)}", file=sys.stderr)
    return status if status >= 0 else 128 - status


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
