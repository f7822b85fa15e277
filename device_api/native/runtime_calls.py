"""The runtime's functions, called with C's arguments."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from xpusim.device.calls import RUNTIME_CODES, failure_count, set_last_error
from xpusim.device.session import span
from xpusim.device_api import marked_blocks
from xpusim.device_api.native.handlers import Handler, adapted
from xpusim.device_api.native.prototypes import EXTENSIONS, FUNCTIONS
from xpusim.device_api.runtime import public
from xpusim.schema.errors import InvalidArgument


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.spans: list[contextlib.ExitStack] = []


_thread = _PerThread()


def handler(name: str) -> Handler:
    function = _extension(name) if name in EXTENSIONS else getattr(public, name)
    return adapted(name, function, FUNCTIONS[name], RUNTIME_CODES)


def _span_begin(name: str | None) -> None:
    _thread.spans.append(contextlib.ExitStack())
    _thread.spans[-1].enter_context(span(name or ""))


def _span_end() -> None:
    if _thread.spans:
        _thread.spans.pop().close()
    else:
        set_last_error("xpusim_span_end: this thread has no span open")


def _extension(name: str) -> Callable[..., int]:
    own: dict[str, Callable[..., None]] = {"xpusim_span_begin": _span_begin, "xpusim_span_end": _span_end}
    action = own.get(name) or getattr(marked_blocks, name.removeprefix("xpusim_"))

    def with_code(*arguments: Any) -> int:
        failures = failure_count()
        with contextlib.suppress(InvalidArgument):
            action(*arguments)
        return 0 if failure_count() == failures else RUNTIME_CODES.invalid_parameter

    return with_code
