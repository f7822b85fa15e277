"""`xpusim probe`"""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from xpusim.cli.options import writable
from xpusim.schema.output import write_whole
from xpusim.schema.text import printable

_SOURCE = "probe.cc"


def probe(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write probe.cc.")]) -> None:
    """Write a C++ program that times a real card, and prints the list that `calibrate` reads."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / _SOURCE
    write_whole(writable("probe", path), [(files("xpusim.cli") / _SOURCE).read_bytes()])
    print(printable(f"Wrote {path}. Its first lines say how to build and run it."))
