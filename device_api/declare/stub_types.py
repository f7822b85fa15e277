"""How the generated stubs show an operator to type checkers."""

from collections.abc import Callable
from typing import ParamSpec, Protocol, Self, cast

Parameters = ParamSpec("Parameters")


class TypedOperator(Protocol[Parameters]):
    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> int: ...

    def __getitem__(self, types: object) -> Self: ...


def typed_as_operator(function: Callable[Parameters, int]) -> TypedOperator[Parameters]:
    return cast(TypedOperator[Parameters], function)
