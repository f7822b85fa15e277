"""Clean-up at an object's end that does not swallow Ctrl-C.

Python prints and drops an exception that leaves `__del__`, and Ctrl-C can strike there before any `try` begins. A
suspended generator is already inside its `try` when it is dropped.
"""

import sys
from collections.abc import Callable, Generator
from types import FrameType
from typing import Any


def finalizer(action: Callable[..., None], *arguments: Any) -> object:
    """An object that calls `action(*arguments)` when it is dropped. An action that is interrupted runs again."""
    waiting = _wait_for_the_end(action, arguments)
    next(waiting)
    return waiting


def _wait_for_the_end(action: Callable[..., None], arguments: tuple[Any, ...]) -> Generator[None, None, None]:
    try:
        yield
    except GeneratorExit:
        try:
            action(*arguments)
        except BaseException as interrupt:
            action(*arguments)
            _raise_in_the_program(interrupt)


def _raise_in_the_program(interrupt: BaseException) -> None:
    """At its next call. A profile function that raises is removed, and its exception goes to the code it watched."""

    def raise_it(frame: FrameType, event: str, _: Any) -> None:
        if event in ("call", "c_return") and frame.f_globals is not globals():
            raise interrupt

    sys.setprofile(raise_it)
