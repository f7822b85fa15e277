"""Pointers that have passed their checks, kept for the calls that repeat them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from xpusim.device.memory.buffer import Buffer

_MOST_ADDED = 4096


class BindingCache:
    """Whatever could change the outcome of a check on a buffer, or move its contents, must `forget` that buffer."""

    def __init__(self) -> None:
        self._bindings: dict[Hashable, Any] = {}
        self.get = self._bindings.get
        self._keys_on: dict[Buffer, list[Hashable]] = defaultdict(list)
        # A forgotten binding's key lingers under its other buffers, so the limit is on additions.
        self._added = 0

    def __len__(self) -> int:
        return len(self._bindings)

    def add(self, key: Hashable, binding: Any, buffers: Iterable[Buffer]) -> None:
        if self._added >= _MOST_ADDED:
            self.clear()
        self._added += 1
        self._bindings[key] = binding
        for buffer in buffers:
            self._keys_on[buffer].append(key)

    def forget(self, buffer: Buffer) -> None:
        for key in self._keys_on.pop(buffer, ()):
            self._bindings.pop(key, None)

    def clear(self) -> None:
        self._bindings.clear()
        self._keys_on.clear()
        self._added = 0
