"""How a custom operator states an extent or a count, in terms of its own scalar arguments."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from xpusim.device_api.arguments import as_integer

Formula = int | str | Callable[..., Any] | tuple[int | str | Callable[..., Any], ...]
"""A number, an argument's name, a function of arguments by name, or a tuple of those for a shape."""


class Sizes:
    def __init__(self, label: str, formula: Formula, scalars: Collection[str]) -> None:
        self._label = label
        self._parts = [
            (part, _names_in(part)) for part in (formula if isinstance(formula, tuple | list) else [formula])
        ]
        self.names = {name for _, names in self._parts for name in names}
        if unknown := sorted(self.names - {*scalars}):
            raise TypeError(f"{label} uses {unknown[0]}, which is none of the scalar arguments: {', '.join(scalars)}")
        self.description = " x ".join(
            f"f({', '.join(names)})" if callable(part) else str(part) for part, names in self._parts
        )

    def shape(self, values: Mapping[str, Any]) -> tuple[int, ...]:
        sizes: list[Any] = []
        for part, names in self._parts:
            named = {name: values[name] for name in names}
            size = part(**named) if callable(part) else named.get(str(part), part)
            sizes += size if isinstance(size, tuple | list) else [size]
        return tuple(as_integer(self._label, size) for size in sizes)


def _names_in(part: Any) -> list[str]:
    return list(inspect.signature(part).parameters) if callable(part) else [part] if isinstance(part, str) else []
