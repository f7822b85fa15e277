"""Finds a clang that can compile `.xpu` source."""

import importlib.util
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from xpusim.schema.errors import XpuError
from xpusim.schema.text import printable

CLANG_VARIABLE = "XPUSIM_CLANG"
OLDEST = 16
_NEWEST_KNOWN = 22
"""The LLVM in llvmlite. It may not read a newer clang's bitcode, so that is the last choice."""
_FUTURE_VERSIONS = 10


class Clang(NamedTuple):
    program: tuple[str, ...]
    version: int
    setup: tuple[str, ...] = ()
    """The flags that make it a compiler for this machine."""

    @property
    def command(self) -> list[str]:
        return [*self.program, *self.setup]


def find_clang() -> Clang:
    if chosen := os.environ.get(CLANG_VARIABLE):
        clang = _probe(chosen)
        if not clang or clang.version < OLDEST:
            problem = f"is clang {clang.version}" if clang else "is no clang that can be run"
            raise XpuError(printable(f"{CLANG_VARIABLE} names {chosen}, which {problem}; it must be {OLDEST} or newer"))
        return clang
    too_new = []
    for clang in _candidates():
        if clang.version > _NEWEST_KNOWN:
            too_new.append(clang)
        elif clang.version >= OLDEST:
            return clang
    if too_new:
        return too_new[0]
    raise XpuError(
        f'no clang {OLDEST} or newer was found: install one (apt install clang-{OLDEST}), or pip install "xpusim[cc]"'
    )


def _candidates() -> Iterator[Clang]:
    if clang := _probe("clang"):
        yield clang
    for version in range(_NEWEST_KNOWN + _FUTURE_VERSIONS, OLDEST - 1, -1):
        if path := shutil.which(f"clang-{version}"):
            yield Clang((path,), version)
    wheel = importlib.util.find_spec("ziglang")
    if wheel and wheel.origin:
        folder = Path(wheel.origin).parent
        if clang := _probe(str(folder / "zig"), "clang"):
            # Left alone it compiles for musl, and does not know where its own headers are.
            yield clang._replace(setup=(f"--target={platform.machine()}-linux-gnu", f"-resource-dir={folder / 'lib'}"))


def _probe(name: str, *subcommand: str) -> Clang | None:
    if not (path := shutil.which(name)):
        return None
    if told := re.search(r"/llvm-(\d+)/bin/clang$", os.path.realpath(path)):  # Asking takes a tenth of a compile.
        return Clang((path,), int(told[1]))
    # The variable may name an SDK's clang++, which is this driver and would ask itself for ever.
    environment = os.environ | {CLANG_VARIABLE: ""}
    try:
        said = subprocess.run([path, *subcommand, "--version"], capture_output=True, env=environment).stdout
    except OSError:
        return None
    version = re.search(rb"clang version (\d+)", said)
    return Clang((path, *subcommand), int(version[1])) if version and not said.startswith(b"xpusim") else None
