"""Tells a process's traces how it failed."""

import os
import sys
import traceback
from pathlib import Path
from types import FrameType

from xpusim.checks import run_log
from xpusim.schema.text import encodable
from xpusim.trace.afterwards import add_failure, stamp_of
from xpusim.trace.notes import Failure
from xpusim.trace.writer import TraceWriter

_LONGEST_MESSAGE = 1000
_NOT_THE_USERS = ("xpusim.", "contextlib", "torch.", "_pytest.", "pluggy.")
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}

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


def record_failure_in(trace: TraceWriter, failure: Failure) -> None:
    """In this trace alone, even if it is closed. The caller does the locking."""
    if trace in _open:
        trace.note_failure(failure)
    elif trace.path in _closed:
        add_failure(trace.path, _closed[trace.path], failure)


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
    message = "".join(traceback.format_exception_only(error))
    return Failure("exception", message=_shortened(message), site=_site_of(error))


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return encodable(text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}...")


def _site_of(error: BaseException) -> str:
    """The innermost line of the user's own code, or of a library if the whole program is installed as one."""
    every_frame = traceback.walk_tb(error.__traceback__)
    frames = [(frame, line) for frame, line in every_frame if not _module(frame).startswith(_NOT_THE_USERS)]
    if not frames:
        return ""
    frame, line = min(reversed(frames), key=lambda each: _is_library(each[0]))
    return encodable(f"{frame.f_code.co_filename}:{line}")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_library(frame: FrameType) -> bool:
    is_standard = _module(frame).partition(".")[0] in sys.stdlib_module_names
    return is_standard or not _PACKAGE_FOLDERS.isdisjoint(Path(frame.f_code.co_filename).parts)
