"""Tells a process's traces how it failed."""

import os
import traceback
from pathlib import Path

from xpusim.checks import run_log
from xpusim.schema.text import encodable
from xpusim.trace.afterwards import add_failure, stamp_of
from xpusim.trace.notes import Failure
from xpusim.trace.writer import TraceWriter

_LONGEST_MESSAGE = 1000
_NOT_THE_USERS = ("xpusim.", "contextlib", "torch.")

_open: set[TraceWriter] = set()
_closed: dict[Path, str] = {}
"""The stamp of each file that this process has finished."""
os.register_at_fork(after_in_child=_closed.clear)


def trace_opened(trace: TraceWriter) -> None:
    _open.add(trace)
    if trace.path:
        run_log.add_trace(trace.path, None)


def trace_closed(trace: TraceWriter) -> None:
    _open.discard(trace)
    if trace.path:
        _closed[trace.path] = stamp_of(trace.path)
        run_log.add_trace(trace.path, _closed[trace.path])


def record_failure(failure: Failure | None) -> None:
    """In every trace of this process. The caller does the locking."""
    if failure:
        for trace in list(_open):
            trace.note_failure(failure)
        for path, stamp in _closed.items():
            add_failure(path, stamp, failure)


def record_ending(failure: Failure | None) -> None:
    """For a caller that knows the program's own status. `xpusim run` sees only what the findings make of it."""
    record_failure(failure)
    run_log.add_trace(None, None)


def failure_of(error: BaseException | None) -> Failure | None:
    if error is None or isinstance(error, GeneratorExit):
        return None
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return Failure.of_status((error.code or 0) & 0xFF)
        return Failure("exit", 1, _shortened(str(error.code)))
    if isinstance(error, KeyboardInterrupt):
        return Failure("interrupt", site=_site_of(error))
    message = " ".join(line.strip() for line in traceback.format_exception_only(error))
    return Failure("exception", message=_shortened(message), site=_site_of(error))


def _shortened(text: str) -> str:
    return encodable(text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}...")


def _site_of(error: BaseException) -> str:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not str(frame.f_globals.get("__name__")).startswith(_NOT_THE_USERS):
            return encodable(f"{frame.f_code.co_filename}:{line}")
    return ""
