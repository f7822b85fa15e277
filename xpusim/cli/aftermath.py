"""What `xpusim run` does once its target has ended, from the log that the target's processes wrote."""

import os
import shlex
import sys
from pathlib import Path
from typing import IO

from xpusim.checks import run_log
from xpusim.checks.findings import Finding, as_json, headline, read_run_log
from xpusim.schema.output import write_whole
from xpusim.schema.text import printable
from xpusim.trace.afterwards import add_failure
from xpusim.trace.notes import Failure


def record_status(log: IO[bytes], process: int, status: int) -> None:
    """Add the failure to the target's traces if it could not do that itself, as when a signal killed it."""
    stamps, has_recorded_status = run_log.traces(log, process)
    if (failure := Failure.of_status(status)) and (status < 0 or not has_recorded_status):
        for path, stamp in stamps.items():
            add_failure(path, stamp, failure)


def gather_findings(log: IO[bytes], target_process: int, path: Path | None) -> list[Finding]:
    """The findings of every process, the target's first. They are also written to `path`.

    The target's summary lists only its own, so those of its children are printed here.
    """
    logged = read_run_log(log)
    others = [finding for process, finding in logged if process != target_process]
    found = [finding for process, finding in logged if process == target_process] + others
    if others:
        print("\nFindings in child processes:", *(f"  {headline(each)}" for each in others), sep="\n", file=sys.stderr)
    if path:
        write_whole(path, [as_json(found).encode(), b"\n"])
    return found


def name_traces_of_children(log: IO[bytes], target_process: int) -> None:
    """Their names hold process ids, and those of an earlier run may lie beside them."""
    writers = run_log.trace_writers(log)
    names = [os.path.relpath(path) for path, process in writers.items() if process != target_process and path.is_file()]
    if names:
        print(printable(f"xpusim: child processes wrote these traces: {shlex.join(sorted(names))}"), file=sys.stderr)
