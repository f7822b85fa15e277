"""The file in which every process under `xpusim run` leaves its findings at once, as it may end with no clean-up."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import IO, Any

VARIABLE = "XPUSIM_CHILD_FINDINGS"

_path = os.environ.get(VARIABLE)  # Read once, because a program may clear its environment.


def start() -> IO[bytes]:
    """A log for this process and all that it starts. It has no name, so a killed run leaves nothing behind."""
    import tempfile  # Slow to import, and only the command gets here.

    global _path
    log = tempfile.TemporaryFile()  # noqa: SIM115
    _path = os.environ[VARIABLE] = f"/proc/{os.getpid()}/fd/{log.fileno()}"
    return log


def add(entry: object) -> None:
    if _path:
        # The line break comes first, to end a line that a killed process left unfinished.
        with contextlib.suppress(OSError), open(_path, "ab") as log:
            log.write(b"\n" + json.dumps(entry).encode())


def entries(log: IO[bytes]) -> Iterator[Any]:
    for line in log:
        with contextlib.suppress(ValueError):
            yield json.loads(line)
