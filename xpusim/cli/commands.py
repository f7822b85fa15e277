"""The commands, as one Typer application."""

from typing import Annotated

import typer

from xpusim import __version__
from xpusim.cli import cc
from xpusim.cli.calibrate import calibrate
from xpusim.cli.demo import demo
from xpusim.cli.devices import devices
from xpusim.cli.diff import diff
from xpusim.cli.estimate import estimate
from xpusim.cli.model import RunCommand
from xpusim.cli.probe import probe
from xpusim.cli.report import report
from xpusim.cli.run import run
from xpusim.cli.sdk import sdk
from xpusim.cli.stdout import escape_what_cannot_be_encoded
from xpusim.cli.sweep import sweep

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(short_help="Run a built-in workload, check it and report its cost.")(demo)
app.command(cls=RunCommand, context_settings={"allow_interspersed_args": False})(run)
app.command(short_help="Show where a trace's time would go, and why.")(report)
app.command(short_help="Compare two traces.")(diff)
app.command()(sweep)
app.command(short_help="Estimate the time of a list of layers, or size a language model.")(estimate)
app.command(short_help="Fit a profile to measured times.")(calibrate)
app.command(short_help="Write a C++ program that times a real card.")(probe)
app.command(short_help="List the built-in profiles, or print one.")(devices)
app.command(short_help="Build the headers and libraries for C and C++.")(sdk)


@app.command(
    "cc",
    short_help=cc.SUMMARY,
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def _cc(context: typer.Context) -> None:
    raise typer.Exit(cc.cc(context.args))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"xpusim {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A software XPU: run host code with no card, check it, and estimate its time."""
    if context.invoked_subcommand != "run":  # A script's stdout is its own.
        escape_what_cannot_be_encoded()
