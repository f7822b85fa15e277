"""`xpusim run`"""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from xpusim.cli import model
from xpusim.cli.executable import run_executable
from xpusim.cli.options import Device, TraceOutput, writable
from xpusim.cli.supervisor import end_by_signal, fork_and_wait
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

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
            from xpusim.cli.in_process import run_in_process

            raise typer.Exit(run_in_process(target, arguments, model_flags, flags, asked))
        from xpusim.cli.aftermath import gather_findings, name_traces_of_children, record_status

        record_status(log, process, status)
        found = gather_findings(log, process, findings)
        name_traces_of_children(log, process)
    if status < 0 and is_executable:
        status = 128 - status  # As a shell would give it.
    elif status < 0:
        end_by_signal(-status)
    raise typer.Exit(status or int(any(finding.severity == "error" for finding in found)))


def _discard_earlier(findings: Path | None, trace: Path | None) -> None:
    """If this run is killed, another's outputs must not pass for its own."""
    from xpusim.trace.locking import empty_unless_in_use

    if findings and findings.is_file():
        try:
            findings.unlink()
        except OSError as error:
            raise InvalidArgument(printable(f"cannot write the findings {findings}: {error.strerror}")) from None
    if trace and trace.is_file():
        empty_unless_in_use(trace)


def _located(named: str) -> Path:
    """It takes the text, because a `Path` drops the ./ that keeps a name from being looked up in PATH."""
    target = Path(named)
    if not target.exists() and (on_path := shutil.which(named)):
        return Path(on_path)
    if not target.is_file():
        problem = "it is a directory" if target.is_dir() else "no such file"
        raise InvalidArgument(printable(f"cannot run {target}: {problem}"))
    return target
