"""Finds the line of the user's program that a call came from."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from types import CodeType
from typing import Any

from xpusim.schema.text import encodable

# Frames of these modules are on the way to the device, and never the user's.
_ON_THE_WAY = (
    "xpusim.device",
    "xpusim.ops",
    "xpusim.cluster",
    "xpusim.frontends",
    "xpusim.testing",
    "torch.",
    "contextlib.",
    "copy.",
    # The decorator `deprecated` is in one of these, depending on Python's version.
    "typing_extensions.",
    "warnings.",
    "_py_warnings.",
)
_MOST_KNOWN = 4096
_encodable = functools.lru_cache(_MOST_KNOWN)(encodable)

_KnownCode = tuple[CodeType, dict[int, str] | None]
"""A function's code, held so that its id stays its own, and the site of each call in it. Ours have no sites."""
_known_code: dict[int, _KnownCode] = {}


class _Foreign(threading.local):
    site = ""


foreign = _Foreign()
"""The site of a program that has no Python lines: a call from C or C++, or the file of a model.

A front end also keeps the user's line here while it makes the calls of one operator.
"""


@contextlib.contextmanager
def standing_for(site: str) -> Iterator[None]:
    """Give the calls in the block the site of such a program."""
    outer = foreign.site
    foreign.site = site
    try:
        yield
    finally:
        foreign.site = outer


def within(part: str) -> contextlib.AbstractContextManager[None]:
    """Add the part of such a program to its site, as a function is added to a line of C++."""
    return standing_for(foreign.site and f"{foreign.site} ({part})")


def user_site(ours: int = 1) -> str:
    """The nearest `ours` callers are known to be on the way. Skipping them is quicker than looking at each."""
    if foreign.site:
        return _encodable(foreign.site)
    try:
        frame = sys._getframe(ours + 1)
    except ValueError:
        frame = sys._getframe(ours)
    while True:
        # Finding a frame's line means decoding a table, which takes longer than all the rest.
        code = frame.f_code
        lines = (_known_code.get(id(code)) or _learn(code, frame.f_globals))[1]
        if lines is not None:
            break
        if frame.f_back is None:  # A finalizer that the interpreter itself called.
            return f"{code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    site = lines.get(frame.f_lasti)
    if site is None:
        site = lines[frame.f_lasti] = encodable(f"{code.co_filename}:{frame.f_lineno}")
    return site


def _learn(code: CodeType, module: dict[str, Any]) -> _KnownCode:
    if len(_known_code) >= _MOST_KNOWN:
        _known_code.clear()
    is_on_the_way = f"{module.get('__name__')}.".startswith(_ON_THE_WAY)
    known = _known_code[id(code)] = code, None if is_on_the_way else {}
    return known
