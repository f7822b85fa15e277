"""`xpusim sdk`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from xpusim.schema.text import printable


def sdk(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to build it.")]) -> None:
    """Build the headers and libraries that C and C++ programs for the card compile against."""
    from xpusim.cluster.source.toolchain import build_sdk_with_compiler

    build_sdk_with_compiler(folder)
    include, libraries = (shlex.quote(str(folder.absolute() / name)) for name in ("include", "lib64"))
    print(printable(f"Built the SDK in {folder}. Compile and run a program with:"))
    print(printable(f"  g++ -g app.cc -I{include} -L{libraries} -Wl,-rpath,{libraries} -lxpuapi -lxpurt -o app"))
    print("  xpusim run ./app")
