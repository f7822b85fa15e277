"""Runs a Python script in this process as `python` would, to the end of its exit handlers."""

import atexit
import gc
import signal
import sys
import threading
from pathlib import Path
from types import ModuleType

from xpusim.cli.interrupts import INTERRUPTED
from xpusim.device.endings import failure_of
from xpusim.trace.notes import Failure


def run_script(script: Path, arguments: list[str]) -> tuple[int, Failure | None]:
    """Returns its exit status, and how it failed if it did."""
    source, our_main = script.read_bytes(), sys.modules["__main__"]
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    # Not runpy, which would take the module away before the script's threads and exit handlers have ended.
    sys.modules["__main__"] = ModuleType("__main__")
    sys.modules["__main__"].__file__ = str(script.absolute())
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status, failure = _execute(source, str(script))

    # The interpreter's own steps at exit, taken early so that a script's late clean-up is part of its run.
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except KeyboardInterrupt:
        status, failure = INTERRUPTED, Failure("interrupt")
    atexit._run_exitfuncs()
    sys.modules["__main__"] = our_main
    gc.collect()
    return status, failure


def _execute(source: bytes, file: str) -> tuple[int, Failure | None]:
    try:
        exec(compile(source, file, "exec"), vars(sys.modules["__main__"]))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0, failure_of(stop)
        print(stop.code, file=sys.stderr)
        return 1, failure_of(stop)
    except KeyboardInterrupt as interrupt:
        return INTERRUPTED, failure_of(interrupt)
    except BaseException as error:
        failure, script_frames = failure_of(error), error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(script_frames), script_frames)
        return 1, failure
    return 0, None
