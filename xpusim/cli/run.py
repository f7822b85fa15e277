"""`xpusim run`"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xpusim.cli import model
from xpusim.cli.executable import run_executable
from xpusim.cli.interrupts import INTERRUPTED, allow_leaving_a_kernel
from xpusim.cli.options import Device, TraceOutput, writable
from xpusim.cli.script import run_script
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable
from xpusim.trace.naming import keep_from_children

if TYPE_CHECKING:
    from xpusim.checks.findings import Finding
    from xpusim.device.settings import Settings
    from xpusim.device.state import State

# The flags that a program is unlikely to have too.
_OUR_FLAGS = ("--trace", "--findings", "--timing-only", "--checks", "--fault", "--suppress", "--device-count")


def run(
    target: Annotated[
        Path, typer.Argument(help="A Python script, an ONNX model, or an executable built against `xpusim sdk`.")
    ],
    arguments: Annotated[list[str] | None, typer.Argument(help="The target's own, flags included.")] = None,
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
    from xpusim.device import settings

    target, arguments = _located(target), arguments or []
    model_flags, is_model = model.ModelFlags(inputs, dimensions, seed, output, compare, tgemm), model.is_model(target)
    if not is_model and model_flags != model.ModelFlags():
        raise InvalidArgument("--input, --dim, --seed, --output, --compare and --tgemm are for an .onnx model")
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
    asked = settings.resolve_settings({**flags, "trace": os.devnull}, None)
    # As variables, the flags reach every simulation in the program and in its children.
    os.environ.update({settings.variable_for(name): value for name, value in flags.items()})
    if late := [flag for argument in arguments if (flag := argument.partition("=")[0]) in _OUR_FLAGS]:
        print(printable(f"xpusim: {late[0]} goes to {target}; flags for xpusim come before it"), file=sys.stderr)

    with _findings_of_children() as in_children:
        if is_model or target.suffix.lower() == ".py":
            if trace:
                keep_from_children(flags["trace"])
            with _closed_simulations() as simulations:
                allow_leaving_a_kernel(lambda: _save_findings(findings, simulations, in_children))
                status = _run_in_process(target, arguments, model_flags)
            if status == INTERRUPTED:  # A long run's summary takes long too.
                print("xpusim: interrupted", file=sys.stderr)
            else:
                _report(simulations, flags, asked)
        else:
            simulations, (status, has_reported) = [], run_executable(target, arguments, findings)
            if has_reported:
                raise typer.Exit(status)
    found = _save_findings(findings, simulations, in_children)
    raise typer.Exit(status or int(any(finding.severity == "error" for finding in found)))


def _run_in_process(target: Path, arguments: list[str], flags: model.ModelFlags) -> int:
    try:
        return model.run_model(target, arguments, flags) if model.is_model(target) else run_script(target, arguments)
    except KeyboardInterrupt:
        return INTERRUPTED


def _save_findings(path: Path | None, simulations: "list[State]", others: "list[Finding]") -> "list[Finding]":
    from xpusim.checks.findings import as_json
    from xpusim.schema.output import write_whole

    found = [finding for simulation in simulations for finding in simulation.findings.all()] + others
    if path:
        write_whole(path, [as_json(found).encode(), b"\n"])
    return found


def _located(target: Path) -> Path:
    if not target.exists() and (on_path := shutil.which(target)):
        return Path(on_path)
    if not target.is_file():
        problem = "it is a directory" if target.is_dir() else "no such file"
        raise InvalidArgument(printable(f"cannot run {target}: {problem}"))
    return target


@contextlib.contextmanager
def _closed_simulations() -> "Iterator[list[State]]":
    """Those that the block starts, which end with it."""
    from xpusim.device import state

    simulations: list[State] = []
    state.observers.append(simulations.append)
    yield simulations
    state.close_all()


@contextlib.contextmanager
def _findings_of_children() -> "Iterator[list[Finding]]":
    """The list is filled and printed when the block ends."""
    from xpusim.checks.findings import CHILD_FINDINGS, headline, read_child_findings

    found: list[Finding] = []
    with tempfile.TemporaryFile() as shared:
        os.environ[CHILD_FINDINGS] = f"{os.getpid()}:/proc/{os.getpid()}/fd/{shared.fileno()}"
        yield found
        os.environ.pop(CHILD_FINDINGS, None)
        found += read_child_findings(shared)
    if found:
        print("\nFindings in child processes:", *(f"  {headline(each)}" for each in found), sep="\n", file=sys.stderr)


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
