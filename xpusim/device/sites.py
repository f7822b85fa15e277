"""Finds the line of the user's program that a call came from."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from types import FrameType

# Frames of these modules are on the way to the device, and never the user's.
_ON_THE_WAY = (
    "xpusim.device",
    "xpusim.ops",
    "xpusim.cluster",
    "xpusim.frontends",
    "xpusim.testing",
    "contextlib",
    "torch.",
)


class _Foreign(threading.local):
    site = ""


foreign = _Foreign()
"""The site of a program that has no Python lines: a call from C or C++, or the file of a model."""


@contextlib.contextmanager
def within(part: str) -> Iterator[None]:
    """Add the part of such a program to its site, as a function is added to a line of C++."""
    whole = foreign.site
    foreign.site = whole and f"{whole} ({part})"
    try:
        yield
    finally:
        foreign.site = whole


def user_site() -> str:
    """For `perform`, whose caller is always one of ours."""
    if foreign.site:
        return foreign.site
    try:
        frame: FrameType = sys._getframe(3)
    except ValueError:  # A finalizer that the interpreter itself called.
        frame = sys._getframe(2)
    while frame.f_globals.get("__name__", "").startswith(_ON_THE_WAY) and frame.f_back is not None:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
