"""What was computed from a buffer's contents, such as quantised weights, kept until the buffer changes."""

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import msgspec

from xpusim.device.memory.buffer import Buffer

MAX_BYTES = 512 << 20
MAX_ENTRIES = 16_384

Derived = TypeVar("Derived")


class _Entry(msgspec.Struct, gc=False):
    version: int
    last_used: int
    size: int = 0
    value: Any = None


class DerivedCache:
    """A value is kept from the second time that it is asked for, so weights that change at every step cost nothing."""

    def __init__(self) -> None:
        self.kept_bytes = 0
        self._entries: OrderedDict[tuple[Buffer, Hashable], _Entry] = OrderedDict()
        """Least recently used first."""
        self._keys_on: dict[Buffer, set[Hashable]] = defaultdict(set)
        self._uses = itertools.count()

    def recall(self, buffer: Buffer, key: Hashable, size: int, make: Callable[[bool], Derived]) -> Derived:
        """The value of `size` bytes that `key` names. `make(is_kept)` computes it from the buffer as it is now."""
        entry = self._entries.get((buffer, key))
        if entry is None or entry.version != buffer.version:
            self._note(buffer, key)
            return make(False)
        previous_use, entry.last_used = entry.last_used, next(self._uses)
        self._entries.move_to_end((buffer, key))
        if entry.value is None:
            if not self._make_room(size, previous_use):
                return make(False)
            entry.value, entry.size = make(True), size
            self.kept_bytes += size
        return entry.value

    def forget(self, buffer: Buffer) -> None:
        for key in self._keys_on.pop(buffer, ()):
            self.kept_bytes -= self._entries.pop((buffer, key)).size

    def clear(self) -> None:
        self._entries.clear()
        self._keys_on.clear()
        self.kept_bytes = 0

    def _note(self, buffer: Buffer, key: Hashable) -> None:
        if (buffer, key) in self._entries:
            self._drop(buffer, key)
        elif len(self._entries) >= MAX_ENTRIES:
            self._drop(*next(iter(self._entries)))
        self._entries[buffer, key] = _Entry(buffer.version, next(self._uses))
        self._keys_on[buffer].add(key)

    def _make_room(self, size: int, previous_use: int) -> bool:
        """Only what has gone unused for longer gives way, so a model that does not fit keeps a part of its weights."""
        while size <= MAX_BYTES < self.kept_bytes + size:
            place, oldest = next(iter(self._entries.items()))
            if oldest.last_used > previous_use:
                break
            self._drop(*place)
        return self.kept_bytes + size <= MAX_BYTES

    def _drop(self, buffer: Buffer, key: Hashable) -> None:
        self.kept_bytes -= self._entries.pop((buffer, key)).size
        self._keys_on[buffer].remove(key)
