"""`xpusim cc`: compiles each source, and links or writes what the flags ask for."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from xpusim import __version__
from xpusim.cluster.source.cached_sdk import cached_sdk
from xpusim.cluster.source.clang import Clang, find_clang
from xpusim.cluster.source.dependencies import merged_rule
from xpusim.cluster.source.diagnostics import CompilationFailed, Diagnostics
from xpusim.cluster.source.options import Options, Source, Stage, parse
from xpusim.cluster.source.passes import Compilation
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.output import write_whole

_STDOUT = "-"
_QUESTIONS = ("--version", "-v", "-dump", "-print-", "--print-")


def compile_and_link(arguments: Sequence[str]) -> int:
    """The exit status, which is 1 if the code has an error."""
    options = parse(arguments)
    is_question = "--version" in options.flags or (
        not options.inputs and any(flag.startswith(_QUESTIONS) for flag in options.flags)
    )
    if is_question:
        return _answer(options.flags)
    if not (options.inputs if options.stage is Stage.LINK else options.sources):
        raise InvalidArgument("no source file was given; try: xpusim cc kernel.xpu -o kernel")
    clang = find_clang()
    sdk = options.sdk or cached_sdk(clang)
    with tempfile.TemporaryDirectory(prefix="xpusim-cc-") as scratch:
        linker_inputs, has_failed = [], False
        for each in options.inputs:
            try:
                folder = Path(tempfile.mkdtemp(dir=scratch))
                linker_inputs.append(each if isinstance(each, str) else _compile(each, options, clang, sdk, folder))
            except CompilationFailed:
                has_failed = True  # The other files' errors are worth seeing too.
        if has_failed:
            return 1
        return _link(linker_inputs, options, clang, sdk) if options.stage is Stage.LINK else 0


def _answer(flags: list[str]) -> int:
    clang = find_clang()
    if "--version" in flags:
        print(f"xpusim cc {__version__}", flush=True)
    return subprocess.run([*clang.command, *flags]).returncode


def _compile(source: Source, options: Options, clang: Clang, sdk: Path, scratch: Path) -> str:
    compilation = Compilation(source, options, clang, sdk, scratch)
    result, stage = compilation.run(), options.stage
    stem = options.basename or Path(source.path).stem
    if options.basename and stage is Stage.OBJECT:
        # The vendor's builds archive this too. The device's code is in the other one.
        empty = scratch / "empty.o"
        Diagnostics().run([*clang.command, "-c", "-x", "c", os.devnull, "-o", str(empty)])
        _write(f"{stem}.device.bin.o", empty.read_bytes())
    if options.dependencies.wanted:
        _write_dependencies(compilation.rules[::-1], options, stem)
    usual_names = {Stage.PREPROCESS: _STDOUT, Stage.ASSEMBLY: f"{stem}.s", Stage.OBJECT: f"{stem}.o"}
    if stage in usual_names:
        _write(options.output or usual_names[stage], result.read_bytes())
    return str(result)


def _write_dependencies(rules: list[Path], options: Options, stem: str) -> None:
    if options.stage is Stage.DEPENDENCIES:
        target, usual_file = f"{stem}.o", options.output or _STDOUT
    else:
        target = options.output or f"{stem}.o"
        usual_file = f"{os.path.splitext(target)[0]}.d"
    rule = merged_rule((os.fsdecode(path.read_bytes()) for path in rules), options.dependencies, target)
    _write(options.dependencies.file or usual_file, os.fsencode(rule))


def _write(name: str, content: bytes) -> None:
    if name == _STDOUT:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        write_whole(Path(name), [content])


def _link(inputs: list[str], options: Options, clang: Clang, sdk: Path) -> int:
    """Clang removes the output of a link that fails."""
    folder = str(sdk / "lib64")
    libraries = ["-L", folder, "-Xlinker", "-rpath", "-Xlinker", folder]
    libraries += ["-lbkcl", "-lxpuapi", "-lxpurt", "-pthread"]
    command = [*clang.command, "--driver-mode=g++", "-Qunused-arguments", *options.flags, *inputs, *libraries]
    return int(subprocess.run([*command, "-o", options.output or "a.out"]).returncode != 0)
