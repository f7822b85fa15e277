"""Runs a Python script in this process as `python` would, to the end of its exit handlers."""

import atexit
import gc
import runpy
import signal
import sys
import threading
import traceback
from pathlib import Path

_INTERRUPTED = 128 + signal.SIGINT


def run_script(script: Path, arguments: list[str]) -> int:
    """Returns its exit status."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status, variables = 0, {}
    try:
        variables = runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            status = stop.code or 0
        else:
            print(stop.code, file=sys.stderr)
            status = 1
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except Exception as error:
        _print_traceback(error, script)
        status = 1

    # The interpreter's own steps at exit, taken early so that a script's late clean-up is part of its run.
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except KeyboardInterrupt:
        status = _INTERRUPTED
    atexit._run_exitfuncs()
    variables.clear()
    gc.collect()
    return status


def _print_traceback(error: Exception, script: Path) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != str(script):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
