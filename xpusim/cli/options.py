"""Options that several commands share."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from xpusim.schema.errors import InvalidArgument

Device = Annotated[
    str | None, typer.Option("--device", metavar="NAME|TOML", help="A built-in profile, or the path of your own.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TraceOutput = Annotated[Path | None, typer.Option("--trace", metavar="FILE", help="Write the trace to this file.")]


def writable(what: str, path: Path) -> Path:
    """Refuse an output path before the work starts. It comes back absolute, as a program may change folder."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidArgument(f"cannot write the {what} {path}: it is no file in a writable folder")
    return path.absolute()


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        print(f"xpusim: warning: {warning}", file=sys.stderr)
