"""Several declarations under one name."""

from collections.abc import Sequence
from typing import Any

from xpusim.device_api.declare.operator import Operator
from xpusim.device_api.declare.structs import fits


class Overloads(Operator):
    """A call goes to the first that fits its template arguments, and the number and kinds of its arguments."""

    def __init__(self, functions: Sequence[Operator]) -> None:
        vars(self).update(vars(functions[0]))
        self.functions = functions
        self._specialised = {}
        self._by_count: dict[int, list[Operator]] = {}
        for function in functions:
            for count in function._forms:
                self._by_count.setdefault(count, []).append(function)

    def __getitem__(self, types: Any) -> "Overloads":
        if types not in self._specialised:
            count = len(types) if isinstance(types, tuple) else 1
            fitting = [each for each in self.functions if len(each.templates) >= count] or self.functions
            self._specialised[types] = Overloads([function[types] for function in fitting])
        return self._specialised[types]

    def __call__(self, *arguments: Any, **keywords: Any) -> int:
        candidates = self._by_count.get(len(arguments) + len(keywords)) or self.functions
        if len(candidates) > 1:
            for function in candidates:
                if _takes(function, arguments, keywords):
                    return function(*arguments, **keywords)
        return candidates[0](*arguments, **keywords)  # If it does not fit, it says why.


def _takes(function: Operator, arguments: Sequence[Any], keywords: dict[str, Any]) -> bool:
    if keywords:
        return fits(function.__signature__, {each.name: each for each in function.parameters}, arguments, keywords)
    return all(parameter.accepts(argument) for parameter, argument in zip(function.parameters, arguments[1:]))
