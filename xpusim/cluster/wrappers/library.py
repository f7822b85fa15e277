"""`load_library`: compiled kernels and their wrappers, in this process."""

import ctypes
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, overload

from xpusim.cluster.wrappers.symbols import exported_functions
from xpusim.cluster.wrappers.wrapper import Wrapper, listing, takes_a_context
from xpusim.schema.arguments import expect
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

_builds: dict[Path, list[int]] = {}
"""The inodes that each path has had when it was loaded."""


class Library:
    """What `load_library` gives. It shares this process's simulation, and `handle` is its `ctypes.CDLL`."""

    def __init__(self, path: Path, description: str) -> None:
        self._description = printable(description)
        try:
            self.handle = ctypes.CDLL(_spelling_for_this_build(path))
        except OSError as error:
            raise InvalidArgument(printable(f"cannot load {description}: {error.strerror or error}")) from None
        self._functions = exported_functions(path)

    def __repr__(self) -> str:
        return f"<library {self._description}>"

    @overload
    def wrapper(self, stub: Callable[..., Any], /, *, name: str | None = None) -> Wrapper: ...
    @overload
    def wrapper(self, /, *, name: str | None = None) -> Callable[[Callable[..., Any]], Wrapper]: ...
    def wrapper(self, stub: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
        """Decorates `def f(x, y, n): ...`, which names the parameters of the library's `int f(Context*, ...)`.

        `name` is the C++ function's, if that differs or needs a namespace or template arguments.
        """
        if stub is None:
            return functools.partial(self.wrapper, name=name)
        if not callable(stub):
            raise TypeError(f"wrapper decorates a function that names the parameters; for a name, write name={stub!r}")
        wanted = name or stub.__name__
        wrappers = list(filter(takes_a_context, self._functions))
        plain = [each for each in self._functions if each.parameters is None and each.name == wanted]
        if named := [each for each in wrappers if each.answers_to(wanted)] or plain:
            return Wrapper(self, named, stub)
        raise InvalidArgument(
            f"{self._description} exports no int {wanted}(Context*, ...). It must be neither static, inline nor "
            f"hidden, and a template must be instantiated. The wrappers are:{listing(wrappers) or ' none'}"
        )


def load_library(*arguments: str | os.PathLike[str]) -> Library:
    """Load one shared library, or else build one from the files and flags that `xpusim cc` would take."""
    words = list(map(os.fsdecode, arguments))
    expect(words, "load_library needs a shared library, or the files to build one from")
    if len(words) == 1 and ".so" in Path(words[0]).suffixes:
        return Library(Path(words[0]).absolute(), words[0])
    path = Path(tempfile.mkdtemp(prefix="xpusim-library-"), "library.so")
    try:
        _build(words, path)
        library = Library(path, " ".join(words))
    except BaseException:
        shutil.rmtree(path.parent)
        raise
    weakref.finalize(library, shutil.rmtree, path.parent, ignore_errors=True)  # Findings read their lines from it.
    return library


def _build(words: Sequence[str], output: Path) -> None:
    command = [sys.executable, "-P", "-m", "xpusim", "cc", "-shared", "-Wl,--no-undefined"]
    for word in words:  # Nothing refers to an archive's wrappers, so the linker would drop them.
        command += ["-Wl,--whole-archive", word, "-Wl,--no-whole-archive"] if word.endswith(".a") else [word]
    result = subprocess.run([*command, "-o", str(output)], capture_output=True, text=True, errors="replace")
    expect(not result.returncode, f"cannot build {printable(' '.join(words))}:\n{result.stderr.rstrip()}")
    sys.stderr.write(result.stderr)


def _spelling_for_this_build(path: Path) -> str:
    """The loader answers a path that it knows with the old code, so each rebuild is spelled with one more `./`."""
    inodes, inode = _builds.setdefault(path, []), path.stat().st_ino
    if inode not in inodes:
        inodes.append(inode)
    return f"{path.parent}/{'./' * inodes.index(inode)}{path.name}"
