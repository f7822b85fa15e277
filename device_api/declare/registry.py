"""The decorators that declare operators, and the table of all that they have declared."""

from collections.abc import Callable
from typing import Any

from xpusim.device.calls import Call
from xpusim.device_api.declare.operator import Form, Operator
from xpusim.device_api.declare.planner import Templates, not_implemented
from xpusim.device_api.declare.recipe import Recipe
from xpusim.schema.profile import Profile

DECLARED: dict[str, Operator] = {}
"""By key."""
UNKNOWN_MEANING = "no public source says what it computes, so it is declared only for its callers to compile"


def operator(
    templates: Templates | None = None, *, name: str = "", doc: str = "", overload: str = ""
) -> Callable[[Callable[..., Recipe]], Operator]:
    """Declare an operator. One that is made from a table, or is in another namespace, gets its `name` here.

    Each further declaration of a name has a word of its own as `overload`. A keyword-only parameter of the declaration,
    such as `tgemm`, is given the template argument of that name. One called `in_place` is told whether the first output
    is at the address of the first input, and `max_ptr_size` is the device's.
    """

    def declare(declaration: Callable[..., Recipe]) -> Operator:
        return _register(Operator(name or declaration.__name__, declaration, templates or {}), doc, overload)

    return declare


def unknown_operator(
    templates: Templates | None = None, *, name: str = "", overload: str = "", reason: str = UNKNOWN_MEANING
) -> Callable[[Callable[..., None]], Operator]:
    """Declare a function only so that its callers compile. A docstring is its body, and a call is told the `reason`."""

    def declare(declaration: Callable[..., Any]) -> Operator:
        function = _UnknownOperator(name or declaration.__name__, declaration, templates or {})
        function.reason = reason
        return _register(function, "", overload)

    return declare


def _register(function: Operator, doc: str, overload: str) -> Operator:
    function.__doc__ = doc or function.declaration.__doc__
    function.overload = overload
    assert function.key not in DECLARED, f"{function.key} is declared twice"
    DECLARED[function.key] = function
    return function


def older_name(name: str, function: Operator) -> Operator:
    return operator(function.templates, name=name, doc=f"The older name of `{function.name}`.")(function.declaration)


class _UnknownOperator(Operator):
    is_supported = False
    reason: str

    def _run(self, call: Call, given: tuple[Any, ...], form: Form) -> None:
        raise not_implemented(self.reason)

    def check_arguments(self, arguments: tuple[Any, ...], profile: Profile) -> None:
        raise not_implemented(self.reason)
