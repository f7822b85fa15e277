"""Turns a function that may refuse into a BKCL function that returns a code."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate

from xpusim.device.calls import Call, perform
from xpusim.device.process import has_exited
from xpusim.device_api.bkcl.communicators import BKCL_CODES
from xpusim.device_api.bkcl.constants import BKCLResult_t
from xpusim.device_api.runtime.entry import Parameters, Result, named_after


def returns_code(body: Callable[Concatenate[Call, Parameters], None]) -> Callable[Parameters, BKCLResult_t]:
    def function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> BKCLResult_t:
        return BKCLResult_t.BKCL_SUCCESS if has_exited() else _perform(body, arguments, keywords)[0]

    return named_after(body, function)


def returns_value(
    body: Callable[Concatenate[Call, Parameters], Result],
) -> Callable[Parameters, tuple[BKCLResult_t, Result | None]]:
    """The out-parameter comes back after the code, and is None on failure."""

    def function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> tuple[BKCLResult_t, Result | None]:
        return _perform(body, arguments, keywords)

    return named_after(body, function)


def _perform(body: Callable[..., Any], arguments: Any, keywords: Any) -> tuple[BKCLResult_t, Any]:
    code, result = perform(body.__name__, BKCL_CODES, functools.partial(body, **keywords), *arguments)
    # A failure of the device comes with one of the runtime's codes.
    return BKCLResult_t(code) if 0 <= code < len(BKCLResult_t) else BKCLResult_t.BKCL_RUNTIME_ERROR, result
