"""Tells the user why a first call takes seconds."""

import contextlib
import sys
from collections.abc import Callable, Iterator

_listeners: list[Callable[[str], None]] = []


@contextlib.contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass the name of each kernel that has to be compiled to `listener`, in place of the terminal notice."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextlib.contextmanager
def compiling(name: str) -> Iterator[None]:
    on_terminal = not _listeners and sys.stderr is not None and sys.stderr.isatty()
    if _listeners:
        _listeners[-1](name)
    if on_terminal:
        print(f"xpusim: compiling {name} (first use only)...", end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
