"""The C and C++ faces of the same declarations.

The libraries hold no emulator. Each call packs its arguments into tagged slots and passes them, with the function's
name, to `bridge` in a CPython that `sources/loader.c` finds or starts. `sdk` builds them, with `headers`.
"""

import contextlib
import os
from pathlib import Path

FIRST_CALL_MARK = "XPUSIM_FIRST_CALL_MARK"
"""Set by `xpusim run` to the path of a file that a program makes at its first call."""


def leave_first_call_mark() -> None:
    if mark := os.environ.get(FIRST_CALL_MARK):
        with contextlib.suppress(OSError):  # `xpusim run` has ended, and this process outlived it.
            Path(mark).touch()
