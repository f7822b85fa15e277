"""Copies of a growing list that cost only what has changed since the last one.

A copy has to be a true list, since encoders and other C code read a list's items directly. So one that its reader
has let go of is brought up to date and handed out again.
"""

import sys
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
_COPIES_KEPT = 3
"""A loop's variable still holds the last copy while the next is made."""


def _spoiling(change: Any) -> Any:
    def method(self: "_Copy[Any]", *arguments: Any, **options: Any) -> Any:
        self.fresh = 0
        return change(self, *arguments, **options)

    return method


class _Copy(list[Item]):
    fresh = 0
    """How many items at its start are still the original's."""

    __setitem__, __delitem__, __imul__ = map(_spoiling, (list.__setitem__, list.__delitem__, list.__imul__))
    insert, pop, remove, clear = map(_spoiling, (list.insert, list.pop, list.remove, list.clear))
    sort, reverse = map(_spoiling, (list.sort, list.reverse))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _references(copies: list[_Copy[Any]], place: int) -> int:
    return sys.getrefcount(copies[place])


_UNSHARED = _references([_Copy()], 0)


class SnapshotList(Generic[Item]):
    def __init__(self) -> None:
        self._items: list[Item] = []
        self._copies: list[_Copy[Item]] = []

    def __getitem__(self, place: int) -> Item:
        return self._items[place]

    def __setitem__(self, place: int, item: Item) -> None:
        self._items[place] = item
        for copy in self._copies:
            copy.fresh = min(copy.fresh, place)

    def append(self, item: Item) -> None:
        self._items.append(item)

    def snapshot(self) -> list[Item]:
        """The caller's own: it never changes while it is held, and changing it changes nothing else."""
        copies = self._copies
        unshared = (place for place in reversed(range(len(copies))) if _references(copies, place) == _UNSHARED)
        place = next(unshared, None)
        copy = _Copy() if place is None else copies.pop(place)
        self._copies = [*copies, copy][-_COPIES_KEPT:]
        list.__setitem__(copy, slice(copy.fresh, None), self._items[copy.fresh :])
        copy.fresh = len(copy)
        return copy
