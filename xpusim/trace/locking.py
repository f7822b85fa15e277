"""Opens a trace file only if no other process is writing it."""

import fcntl
import os
import stat
from io import FileIO
from pathlib import Path
from typing import IO

from xpusim.trace.naming import alternatives, warn_of_other_name


def empty_unless_in_use(path: Path) -> None:
    if file := _open_if_free(path):
        file.close()


def open_unshared(wanted: Path) -> tuple[Path, FileIO]:
    """An empty file at `wanted`, or beside it if another process is writing there."""
    paths = alternatives(wanted)
    while not (file := _open_if_free(path := next(paths))):
        pass
    if path != wanted:
        warn_of_other_name(wanted, path)
    return path, file


def _open_if_free(path: Path) -> FileIO | None:
    file = FileIO(path, "a")
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):  # Anyone may write to /dev/null or a pipe.
        if not take_lock(file):
            file.close()
            return None
        file.truncate(0)
    return file


def take_lock(file: IO[bytes]) -> bool:
    """False if another process is writing the file."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some network file systems have no locks.
    return True
