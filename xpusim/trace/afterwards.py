"""Adds a failure to a trace that its writer has closed, or has left behind in dying."""

import contextlib
import os
from pathlib import Path

from xpusim.trace.file import END_LINE
from xpusim.trace.locking import take_lock
from xpusim.trace.notes import Failure, encode_note


def stamp_of(path: Path) -> str:
    """It changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return "gone"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def add_failure(path: Path, stamp: str | None, failure: Failure) -> None:
    """Leaves alone a file that another process is writing, or that has changed since it had `stamp`."""
    if not path.is_file() or stamp not in (None, stamp_of(path)):
        return
    with contextlib.suppress(OSError), path.open("r+b") as file:
        if not take_lock(file):
            return
        file.seek(-len(END_LINE), os.SEEK_END)
        last = file.read()
        if last.endswith(b"\n"):  # Half a line is harmless only as the last.
            file.write(encode_note(failure) + (END_LINE if last == END_LINE else b""))
