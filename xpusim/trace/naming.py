"""Gives each simulation and each process that is asked for one trace path a file name of its own.

The first process of a run to ask for a name keeps it, and the next run takes it over.
"""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from xpusim.schema.text import printable
from xpusim.trace import lineage

VARIABLE = "XPUSIM_TRACE"
OWNER_VARIABLE = "XPUSIM_TRACE_OWNER"
"""The id of a process that keeps the variable's path from its children, and that path."""

_uses_of_variable: Counter[str] = Counter()
_keepers: dict[str, int | None] = {}
"""The process that keeps each real path, if it is this one or one that it was forked from."""


def keep_from_children(path: str) -> None:
    """Set the variable, so that the children of this process add their ids to `path`."""
    os.environ[VARIABLE] = path
    os.environ[OWNER_VARIABLE] = f"{os.getpid()}:{path}"


def keep_variable_from_children() -> None:
    """The same for the path that it has, unless a parent has done so."""
    if (path := os.environ.get(VARIABLE)) and _owner(path) is None:
        keep_from_children(path)


def path_from_variable() -> str | None:
    """The variable serves many simulations, so each after the first gets a number."""
    path = os.environ.get(VARIABLE)
    if not path or _is_stream(path):
        return path or None
    if _owner(path) is None and ("%p" in path or _is_first_to_ask(path, f"{VARIABLE}={path}")):
        keep_from_children(path)
    _uses_of_variable[path] += 1
    process = "" if "%p" in path or _owner(path) == str(os.getpid()) else ".%p"
    number = f".{_uses_of_variable[path]}" if _uses_of_variable[path] > 1 else ""
    return str(_tagged(path, process + number)) if process or number else path


def path_from_argument(path: str) -> str:
    if "%p" in path or _is_stream(path) or _is_first_to_ask(path, None):
        return path
    own = _tagged(path, f".{os.getpid()}")
    warn_of_other_name(Path(path), own)
    return str(own)


def alternatives(path: Path) -> Iterator[Path]:
    """`path`, then the names to try when another process is writing it."""
    yield path
    yield _tagged(path, f".{os.getpid()}")
    for number in itertools.count(2):  # Processes in other containers may have the same id.
        yield _tagged(path, f".{os.getpid()}-{number}")


def warn_of_other_name(wanted: Path, path: Path) -> None:
    print(printable(f"xpusim: another process has the trace {wanted}, so this one writes {path}"), file=sys.stderr)


def _tagged(path: str | Path, tag: str) -> Path:
    return Path(path).with_stem(Path(path).stem + tag)


def _is_stream(path: str) -> bool:
    """Such as /dev/null or a pipe, beside which no files are made."""
    return os.path.exists(path) and not os.path.isfile(path)


def _owner(path: str) -> str | None:
    owner, _, owned = os.environ.get(OWNER_VARIABLE, "").partition(":")
    return owner if owned == path else None


def _is_first_to_ask(path: str, setting: str | None) -> bool:
    try:
        real = os.path.realpath(path)
        if real not in _keepers:
            run = lineage.first_of_run(setting)
            # A program that names a file itself means that file, unless it is one of several workers.
            is_first = (setting is None and run.id == os.getpid()) or _leave_claim(run, real)
            _keepers[real] = os.getpid() if is_first else None
    except (OSError, ValueError):
        return True  # With no /proc or temporary folder, the file's own lock is the only guard.
    return _keepers[real] == os.getpid()


def _leave_claim(run: lineage.Process, path: str) -> bool:
    """False if the run has one for `path` already. A claim is an empty file, because it must outlast its process."""
    import hashlib  # These are slow to import, and most runs never get here.
    import shutil
    import tempfile

    claims = Path(tempfile.gettempdir(), f"xpusim-traces-{os.getuid()}")
    claims.mkdir(mode=0o700, exist_ok=True)
    if claims.lstat().st_uid != os.getuid():
        raise PermissionError(claims)
    for earlier in claims.iterdir():
        if not lineage.is_running(earlier.name):
            shutil.rmtree(earlier, ignore_errors=True)
    (claims / run.name).mkdir(exist_ok=True)
    try:
        (claims / run.name / hashlib.sha256(os.fsencode(path)).hexdigest()).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
