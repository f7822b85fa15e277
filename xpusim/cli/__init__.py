"""The `xpusim` command. Exit status: 0 clean, 1 a finding of error severity, 2 bad usage or input, 130 Ctrl-C."""

import os
import signal
import sys

from xpusim.cli.interrupts import INTERRUPTED, keep_interrupt
from xpusim.schema.errors import XpuError


def main() -> None:
    if sys.argv[1:2] in (["report"], ["diff"], ["estimate"], ["devices"]):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # So that `| head` ends these as it does any other command.
    sys.unraisablehook = keep_interrupt
    try:
        if sys.argv[1:2] == ["cc"]:  # A build runs it for each file, so it does without the other commands' imports.
            from xpusim.cli.cc import cc

            sys.exit(cc(sys.argv[2:]))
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
