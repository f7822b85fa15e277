"""What a kernel takes from outside its source. Lowering folds it in, so a launch has to see that it has not changed."""

import builtins
import functools
from collections.abc import Callable, Hashable
from types import CellType
from typing import Any

import numpy as np

UNKNOWN = object()


def _cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # It is not assigned yet.
        return UNKNOWN


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    if isinstance(old, float | np.floating):
        return float(old).hex() == float(new).hex()  # Unlike ==, right for NaN and for -0.0.
    return old is new or (isinstance(old, int | np.integer | np.dtype) and bool(old == new))


class Outside:
    """Reads names and attributes, and remembers what each held."""

    def __init__(self) -> None:
        self._readings: dict[Hashable, tuple[Callable[[], Any], Any]] = {}

    def name(self, function: Any, name: str) -> Any:
        free = function.__code__.co_freevars
        if name in free:
            return self._read((function, name), _cell_contents, function.__closure__[free.index(name)])
        return self._read((function, name), function.__globals__.get, name, getattr(builtins, name, UNKNOWN))

    def attribute(self, owner: Any, name: str) -> Any:
        return self._read((id(owner), name), getattr, owner, name, UNKNOWN)

    def _read(self, key: Hashable, getter: Callable[..., Any], *arguments: Any) -> Any:
        if key not in self._readings:
            read = functools.partial(getter, *arguments)
            self._readings[key] = read, read()
        return self._readings[key][1]

    def has_changed(self) -> bool:
        return any((new := read()) is not old and not _is_same(old, new) for read, old in self._readings.values())


def scope_of(function: Any) -> dict[str, Any]:
    """Its globals and its closure, as they are now."""
    cells = zip(function.__code__.co_freevars, map(_cell_contents, function.__closure__ or ()))
    return function.__globals__ | {name: value for name, value in cells if value is not UNKNOWN}
