"""The two places where Python alone would not act on Ctrl-C."""

import _thread
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

INTERRUPTED = 128 + signal.SIGINT
_PATIENCE_SECONDS = 0.5


def keep_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a callback from C, as one does while LLVM generates a kernel's code."""
    if unraisable.exc_type is KeyboardInterrupt:
        sys.setprofile(_interrupt_next_call)
    else:
        sys.__unraisablehook__(unraisable)


def _interrupt_next_call(frame: FrameType, event: str, argument: object) -> None:
    if event == "call":
        raise KeyboardInterrupt  # Python removes a profiler that raises.


def allow_leaving_a_kernel(last_act: Callable[[], object]) -> None:
    """A kernel holds Ctrl-C back until it ends, which may take minutes. A second one ends the process there."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    _thread.start_new_thread(_watch, (signals, last_act))  # Out of sight of a script that joins all its threads.


def _watch(signals: int, last_act: Callable[[], object]) -> None:
    waited_for = None
    while received := os.read(signals, 1):
        if received[0] != signal.SIGINT or not (launch := _running_launch()):
            continue
        if launch is waited_for:
            try:
                last_act()
            finally:
                os._exit(INTERRUPTED)
        time.sleep(_PATIENCE_SECONDS)
        waited_for = launch if launch is _running_launch() else None
        if waited_for:
            print("xpusim: waiting for a kernel to end; press Ctrl-C again to stop now", file=sys.stderr, flush=True)


def _running_launch() -> FrameType | None:
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    return frame if frame.f_globals.get("__name__", "").startswith("xpusim.kernels") else None
