"""The `xpusim` command. Exit status: 0 clean, 1 a finding of error severity, 2 bad usage or input."""

import os
import signal
import sys
from typing import Annotated

import typer

from xpusim import __version__
from xpusim.cli.calibrate import calibrate
from xpusim.cli.demo import demo
from xpusim.cli.devices import devices
from xpusim.cli.diff import diff
from xpusim.cli.estimate import estimate
from xpusim.cli.model import RunCommand
from xpusim.cli.report import report
from xpusim.cli.run import run
from xpusim.cli.sdk import sdk
from xpusim.cli.sweep import sweep
from xpusim.schema.errors import XpuError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo)
app.command(cls=RunCommand, context_settings={"allow_interspersed_args": False})(run)
for command in (report, diff, sweep, estimate, calibrate, devices, sdk):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"xpusim {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A software XPU: run host code with no card, check it, and estimate its time."""


def main() -> None:
    if sys.argv[1:2] in (["report"], ["diff"], ["estimate"], ["devices"]):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # So that `| head` ends these as it does any other command.
    try:
        app(prog_name="xpusim")
    except XpuError as error:
        print(f"xpusim: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"xpusim: {error.filename or 'cannot write the output'}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(2)  # An ordinary exit would try the same write again.
