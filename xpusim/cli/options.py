"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Device = Annotated[
    str | None, typer.Option("--device", metavar="NAME|TOML", help="A built-in profile, or the path of your own.")
]
TraceOutput = Annotated[Path | None, typer.Option("--trace", metavar="FILE", help="Write the trace to this file.")]
