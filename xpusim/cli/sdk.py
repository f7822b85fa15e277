"""`xpusim sdk`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def sdk(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to build it.")]) -> None:
    """Build the headers and libraries that C and C++ programs for the card compile against."""
    from xpusim.device_api.native.sdk import build_sdk

    build_sdk(folder)
    include, libraries = (shlex.quote(str(folder.absolute() / name)) for name in ("include", "lib64"))
    print(f"Built the SDK in {folder}. Compile a program with:")
    print(f"  g++ -g app.cc -I{include} -L{libraries} -Wl,-rpath,{libraries} -lxpuapi -lxpurt")
