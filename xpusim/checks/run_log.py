"""The file in which every process under `xpusim run` names its findings and traces at once, as it may end abruptly."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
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


def add_trace(path: Path | None, stamp: str | None) -> None:
    """A trace has no stamp while it is open. No path says that the process has recorded its own exit status."""
    add({"process": os.getpid(), "trace": path and str(path), "stamp": stamp})


def traces(log: IO[bytes], process: int) -> tuple[dict[Path, str | None], bool]:
    """The latest stamp of each of its traces, and whether it has recorded its own exit status."""
    own = [entry for entry in entries(log) if "trace" in entry and entry["process"] == process]
    stamps = {Path(entry["trace"]): entry["stamp"] for entry in own if entry["trace"]}
    return stamps, any(entry["trace"] is None for entry in own)


def trace_writers(log: IO[bytes]) -> dict[Path, int]:
    """Every trace of the run, with the process that wrote it."""
    return {Path(entry["trace"]): entry["process"] for entry in entries(log) if entry.get("trace")}


def entries(log: IO[bytes]) -> Iterator[Any]:
    log.seek(0)
    for line in log:
        with contextlib.suppress(ValueError):
            yield json.loads(line)
