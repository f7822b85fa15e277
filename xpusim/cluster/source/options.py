"""The compiler's command line. Flags that are not the vendor's, and do not choose an output, are clang's."""

import enum
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable


class Stage(enum.IntEnum):
    """Where to stop. The earliest one asked for wins."""

    DEPENDENCIES = 0
    PREPROCESS = 1
    SYNTAX = 2
    ASSEMBLY = 3
    OBJECT = 4
    LINK = 5


class Source(NamedTuple):
    path: str
    language: str
    """As `-x` names it."""


@dataclass
class DependencyOptions:
    wanted: bool = False
    has_system_headers: bool = True
    has_phony_targets: bool = False
    file: str | None = None
    targets: list[str] = field(default_factory=list)


@dataclass
class Options:
    stage: Stage = Stage.LINK
    inputs: list[Source | str] = field(default_factory=list)
    """Sources, and the linker's files and flags, whose order matters."""
    flags: list[str] = field(default_factory=list)
    output: str | None = None
    basename: str | None = None
    generation: int = 2
    is_host_only: bool = False
    launches_give_codes: bool = False
    fixes_fences: bool = False
    dependencies: DependencyOptions = field(default_factory=DependencyOptions)
    sdk: Path | None = None

    @property
    def sources(self) -> list[Source]:
        return [each for each in self.inputs if isinstance(each, Source)]


SDK_FLAG = "--xpusim-sdk"
"""How an SDK's `clang++` names that SDK."""

_GENERATIONS = {"xpu2": 2, "xpu3": 3}
_STAGES = {"-E": Stage.PREPROCESS, "-fsyntax-only": Stage.SYNTAX, "-S": Stage.ASSEMBLY, "-c": Stage.OBJECT}
_LANGUAGES = {".xpu": "xpu", ".c": "c"} | dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++")
_LAUNCH = re.compile(rb"<<<[^;]*>>>\s*\(")

_JOINED = ("-o", "-x", "-l", "-MF", "-MT", "-MQ")
_AFTER_EQUALS = ("--basename", "--xpu-arch", "--target", "--sysroot", "-mllvm", SDK_FLAG)
_IGNORED = ("--target", "-target", "--sysroot")
_LINKER_PAIRS = ("-l", "-Xlinker", "-z", "-u", "-T", "-rpath")
_CLANG_PAIRS = (
    *("-I", "-D", "-U", "-L", "-B", "-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot"),
    *("-Xclang", "-Xpreprocessor", "-Xassembler", "--param"),
)
_TAKE_A_VALUE = {*_JOINED, *_AFTER_EQUALS, *_IGNORED, *_LINKER_PAIRS, *_CLANG_PAIRS}


def parse(arguments: Sequence[str]) -> Options:
    options, language = Options(), "none"
    for word, value in _with_values(_expanded(arguments)):
        if value is None and (word == "-" or not word.startswith("-")):
            options.inputs.append(_input(word, language))
        elif value is None:
            _set_switch(options, word)
        elif word == "-x":
            language = value
        else:
            _set_value(options, word, value)
    if options.basename and not options.output:
        options.stage = min(options.stage, Stage.OBJECT)
    options.inputs = [_as_xpu_if_it_launches(each, options.is_host_only) for each in options.inputs]
    _check(options)
    return options


def quoted_for_make(name: str) -> str:
    return re.sub(r"([ \t#])", r"\\\1", name).replace("$", "$$")


def _expanded(arguments: Sequence[str]) -> Iterator[str]:
    for word in arguments:
        if word.startswith("@") and Path(word[1:]).is_file():
            try:
                yield from shlex.split(Path(word[1:]).read_text(errors="surrogateescape"))
            except ValueError as error:
                raise InvalidArgument(printable(f"cannot read the flags in {word[1:]}: {error}")) from None
        elif word:
            yield word


def _with_values(words: Iterator[str]) -> Iterator[tuple[str, str | None]]:
    for word in words:
        name, _, after_equals = word.partition("=")
        if word in _TAKE_A_VALUE:
            if (value := next(words, None)) is None:
                raise InvalidArgument(f"{word} needs a value")
            yield word, value
        elif name in _AFTER_EQUALS:
            yield name, after_equals
        elif prefix := next(filter(word.startswith, _JOINED), None):
            yield prefix, word.removeprefix(prefix)
        else:
            yield word, None


def _input(path: str, language: str) -> Source | str:
    suffix = Path(path).suffix
    if suffix in (".o", ".a", ".so"):
        return path
    if language != "none":
        return Source(path, language)
    return Source(path, _LANGUAGES[suffix]) if suffix in _LANGUAGES else path


def _as_xpu_if_it_launches(given: Source | str, is_host_only: bool) -> Source | str:
    if isinstance(given, Source) and given.language == "c++":
        path = Path(given.path)
        if is_host_only or (path.is_file() and _LAUNCH.search(path.read_bytes())):
            return given._replace(language="xpu")
    return given


def _set_switch(options: Options, flag: str) -> None:
    if flag in _STAGES:
        options.stage = min(options.stage, _STAGES[flag])
    elif flag in ("-M", "-MM", "-MD", "-MMD"):
        options.dependencies.wanted = True
        options.dependencies.has_system_headers = not flag.startswith("-MM")
        if not flag.endswith("D"):
            options.stage = Stage.DEPENDENCIES
    elif flag == "-MP":
        options.dependencies.has_phony_targets = True
    elif flag == "--xpu-host-only":
        options.is_host_only = True
    elif flag == "-fxpu-launch-return":
        options.launches_give_codes = True
    elif flag.startswith("-Wl,"):
        options.inputs.append(flag)
    else:
        options.flags.append(flag)


def _set_value(options: Options, flag: str, value: str) -> None:
    if flag == "-o":
        options.output = value
    elif flag == "--basename":
        options.basename = value
    elif flag == SDK_FLAG:
        options.sdk = Path(value).resolve()
    elif flag == "--xpu-arch":
        if value not in _GENERATIONS:
            raise InvalidArgument(f"--xpu-arch is {value!r}; it must be one of {', '.join(_GENERATIONS)}")
        options.generation = _GENERATIONS[value]
    elif flag == "-mllvm":  # The others tune the vendor's back end.
        name, _, setting = value.lstrip("-").partition("=")
        if name == "fix-mfence":
            options.fixes_fences = setting == "all"
    elif flag == "-MF":
        options.dependencies.file = value
    elif flag in ("-MT", "-MQ"):
        options.dependencies.targets.append(value if flag == "-MT" else quoted_for_make(value))
    elif flag in _LINKER_PAIRS:
        options.inputs += [flag, value]
    elif flag not in _IGNORED:
        options.flags += [flag, value]


def _check(options: Options) -> None:
    sources = options.sources
    if len(sources) > 1 and options.basename:
        raise InvalidArgument("--basename names the objects of one source file, but several were given")
    if len(sources) > 1 and options.output and options.stage not in (Stage.LINK, Stage.SYNTAX):
        raise InvalidArgument("-o names one output, but each of several source files would have its own")
    for source in sources:
        if source == ("-", "xpu"):
            raise InvalidArgument(".xpu source is read once for each side, so it must be a file")
        if options.output and source.path != "-" and Path(options.output).resolve() == Path(source.path).resolve():
            raise InvalidArgument(printable(f"the output would overwrite the source file {source.path}"))
