"""Turns a function that may refuse into a runtime function that returns a code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from xpusim.device.calls import RUNTIME_CODES, Call, perform
from xpusim.device.process import has_exited
from xpusim.device.releases import perform_release

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def returns_code(body: Callable[Concatenate[Call, Parameters], None]) -> Callable[Parameters, int]:
    def function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> int:
        action = functools.partial(body, **keywords) if keywords else body
        return 0 if has_exited() else perform(body.__name__, RUNTIME_CODES, action, *arguments)[0]

    return named_after(body, function)


def releases(body: Callable[Concatenate[Call, Parameters], None]) -> Callable[Parameters, int]:
    """A free or a destroy, which a finalizer may call at any moment. It returns a code too."""

    def function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> int:
        action = functools.partial(body, **keywords) if keywords else body
        return perform_release(body.__name__, RUNTIME_CODES, action, *arguments)

    return named_after(body, function)


def returns_value(
    body: Callable[Concatenate[Call, Parameters], Result],
) -> Callable[Parameters, tuple[int, Result | None]]:
    """The out-parameter comes back after the code, and is None on failure."""

    def function(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> tuple[int, Result | None]:
        action = functools.partial(body, **keywords) if keywords else body
        return perform(body.__name__, RUNTIME_CODES, action, *arguments)

    return named_after(body, function)


def named_after(body: Callable[..., Any], function: Any) -> Any:
    functools.update_wrapper(function, body, updated=())
    function.__signature__ = inspect.Signature(list(inspect.signature(body).parameters.values())[1:])
    return function
