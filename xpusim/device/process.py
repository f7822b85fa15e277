"""What becomes of the open simulations when the process forks or exits."""

import atexit
import functools
import gc
import os
import sys
from types import ModuleType

from xpusim.device.current import close_all, open_states
from xpusim.device.endings import failure_of, record_failure, trace_opened
from xpusim.device.state import LOCK


class _Exit(ModuleType):
    """Ends the open simulations as late as Python allows, so that what a program frees on its way out is no leak."""

    is_over = False
    is_wanted = True
    handled_at_fork: BaseException | None = None
    """The parent's exception, if it forked this process in an `except` block."""

    def __del__(self) -> None:
        gc.collect()  # The variables of a module that defines a function are in a cycle.
        _Exit.is_over = True
        close_all()


def has_exited() -> bool:
    return _Exit.is_over


def leave_closing_to_the_caller() -> None:
    """For one that reports on the simulations, and so closes them itself."""
    _Exit.is_wanted = False


def _record_uncaught_exception() -> None:
    """Python keeps one that it has printed. So do a prompt and pytest, but theirs did not end the program."""
    traceback = getattr(sys, "last_traceback", None)
    if _Exit.is_wanted and traceback and not traceback.tb_frame.f_back and not hasattr(sys, "ps1"):
        with LOCK:
            record_failure(failure_of(sys.last_value))


def _close_after_the_main_module() -> None:
    """Exit handlers run first. Then modules are dropped, oldest first, and this is the newest.

    It is no variable of the main module, which Numba can keep alive until xpusim's own modules have been emptied.
    """
    if open_states() and _Exit.is_wanted:
        sys.modules["_xpusim_exit"] = _Exit("_xpusim_exit")


def _continue_in_child() -> None:
    LOCK.release()
    _Exit.handled_at_fork = sys.exception()
    for state in open_states():
        state.trace.fork()
        state.findings.fork()
        state.in_flight.clear()  # Their results go to the parent.
    _prepare_for_a_workers_exit()


def _prepare_for_a_workers_exit() -> None:
    """A forked child of `multiprocessing` skips Python's exit, and runs only that package's own finalizers."""
    if util := sys.modules.get("multiprocessing.util"):
        run_last = functools.partial(util.Finalize, None, exitpriority=-sys.maxsize)
        util.register_after_fork(_mark_ends_of_traces, run_last)  # A child drops every finalizer as it starts.
        if util.process.parent_process():
            run_last(_mark_ends_of_traces)


def _mark_ends_of_traces() -> None:
    """The simulations stay open, because the worker's other threads may still be calling."""
    with LOCK:
        if sys.exception() is not _Exit.handled_at_fork:
            record_failure(failure_of(sys.exception()))
        for state in open_states():
            trace_opened(state.trace)  # A forked child started its file only at its first call.
            state.trace.mark_end()


_prepare_for_a_workers_exit()
atexit.register(_close_after_the_main_module)
atexit.register(_record_uncaught_exception)
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_continue_in_child)
