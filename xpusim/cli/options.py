"""Options that several commands share."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

Device = Annotated[
    str | None, typer.Option("--device", metavar="NAME|TOML", help="A built-in profile, or the path of your own.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Traces = Annotated[
    list[Path],
    typer.Argument(metavar="TRACE...", help="A file that --trace wrote, or one for each process of a run."),
]
TraceOutput = Annotated[Path | None, typer.Option("--trace", metavar="FILE", help="Write the trace to this file.")]


def writable(what: str, path: Path, **others: Path | None) -> Path:
    """Refuse an output path before the work starts, also if it is one of the command's `others`.

    It comes back absolute, as a program may change folder.
    """
    real = Path(os.path.realpath(path))
    if path.exists():
        is_writable = not path.is_dir() and os.access(path, os.W_OK)
    else:
        is_writable = not real.is_symlink() and real.parent.is_dir() and os.access(real.parent, os.W_OK)
    if not is_writable:
        raise InvalidArgument(printable(f"cannot write the {what} {path}: it is no file in a writable folder"))
    for name, other in others.items():
        if other and _is_same_file(path, other):
            raise InvalidArgument(printable(f"cannot write the {what} {path}: it is the {name} itself"))
    return path.absolute()


def _is_same_file(path: Path, other: Path) -> bool:
    """Two outputs may share a terminal, a pipe or /dev/null."""
    if path.exists():
        return path.is_file() and other.exists() and path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)


def print_warning(warning: str) -> None:
    print(f"xpusim: warning: {warning}", file=sys.stderr)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        print_warning(warning)
