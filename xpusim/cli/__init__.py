"""The `xpusim` command. Exit status: 0 clean, 1 a finding of error severity, 2 bad usage or input, 130 Ctrl-C."""

import os
import signal
import sys
from types import FrameType

from xpusim.schema.errors import XpuError

INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    if sys.argv[1:2] in (["report"], ["diff"], ["estimate"], ["devices"]):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # So that `| head` ends these as it does any other command.
    sys.unraisablehook = _keep_interrupt
    try:
        from xpusim.cli.commands import app  # Here, because Ctrl-C may come while it loads.

        app(prog_name="xpusim")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except XpuError as error:
        print(f"xpusim: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"xpusim: {error.filename or 'cannot write the output'}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(2)  # An ordinary exit would try the same write again.


def _keep_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a callback from C, as one does while LLVM generates a kernel's code."""
    if unraisable.exc_type is KeyboardInterrupt:
        sys.setprofile(_interrupt_next_call)
    else:
        sys.__unraisablehook__(unraisable)


def _interrupt_next_call(frame: FrameType, event: str, argument: object) -> None:
    if event == "call":
        raise KeyboardInterrupt  # Python removes a profiler that raises.
