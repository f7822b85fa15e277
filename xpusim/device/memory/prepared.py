"""Commands whose pointers have passed their checks, kept for the calls that repeat them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from xpusim.device.memory.buffer import Buffer

_MOST_ADDED = 4096


class PreparedCommands:
    """Whatever could change the outcome of a check on a buffer, or move its contents, must `forget` that buffer."""

    def __init__(self) -> None:
        self._commands: dict[Hashable, Any] = {}
        self.get = self._commands.get
        self._keys_on: dict[Buffer, list[Hashable]] = defaultdict(list)
        # A forgotten command's key lingers under its other buffers, so the limit is on additions.
        self._added = 0

    def __len__(self) -> int:
        return len(self._commands)

    def add(self, key: Hashable, command: Any, buffers: Iterable[Buffer]) -> None:
        if self._added >= _MOST_ADDED:
            self.clear()
        self._added += 1
        for buffer in buffers:
            self._keys_on[buffer].append(key)
        self._commands[key] = command

    def forget(self, buffer: Buffer) -> None:
        for key in self._keys_on.pop(buffer, ()):
            self._commands.pop(key, None)

    def clear(self) -> None:
        self._commands.clear()
        self._keys_on.clear()
        self._added = 0
