"""The device as its manual describes it, written to be obvious: a flag for each byte, and a graph for order."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

MOST_BYTES = 1024
"""No call reaches further into a buffer than this, unless it also leaves the page."""


@dataclass(eq=False)
class Block:
    start: int
    stop: int
    live: bool = True


@dataclass(eq=False)
class Memory:
    address: int
    size: int
    device: int
    live: bool = True
    data: np.ndarray = field(default_factory=lambda: np.zeros(MOST_BYTES, np.uint8))
    written: np.ndarray = field(default_factory=lambda: np.zeros(MOST_BYTES, bool))
    block_of: list = field(default_factory=lambda: [None] * MOST_BYTES)
    touches: list = field(default_factory=list)
    """(node, set of bytes, whether it writes) for every access ever made."""
    base: int = 0
    """Scratch of the default workspace shares its `touches`, and lies this far into it."""

    def mark(self, start, size):
        block = Block(start, start + size)
        self.block_of[start : start + size] = [block] * size
        self.written[start : start + size] = False
        return block


class Argument(NamedTuple):
    """`size` bytes at a pointer. With no memory, `value` is null or a host buffer."""

    name: str
    use: str
    size: int
    element: int
    device: int
    value: object
    memory: Memory | None = None
    offset: int = 0

    @property
    def where(self):
        return slice(self.offset, self.offset + self.size)

    @property
    def bytes(self):
        return set(range(self.memory.base + self.offset, self.memory.base + self.offset + self.size))

    @property
    def writes(self):
        return self.use in ("write", "update")

    @property
    def written(self):
        return self.memory.written[self.where].copy()

    def load(self):
        return np.where(self.written, self.memory.data[self.where], np.uint8(0xFF))

    def store(self, data, written=True):
        self.memory.data[self.where], self.memory.written[self.where] = data, written


@dataclass
class Verdict:
    """What is wrong with a call, as (kind, argument) pairs."""

    errors: set = field(default_factory=set)
    fatal: bool = False
    """No mode can go on."""
    null: bool = False
    """It may be refused with no finding."""

    def add(self, kind, name, fatal=False):
        self.errors.add((kind, name))
        self.fatal |= fatal


def judge(verdict, arguments, page_bytes, may_coincide):
    usable = [argument for argument in arguments if _judge_pointer(verdict, argument, page_bytes)]
    for argument in usable:
        if argument.use in ("read", "update") and not argument.written.all():
            verdict.add("uninitialized-read", argument.name)
        for other in usable:
            shared = other is not argument and other.memory is argument.memory and argument.bytes & other.bytes
            if argument.writes and shared and not (may_coincide and argument.where == other.where):
                verdict.add("overlap", argument.name)


def _judge_pointer(verdict, argument, page_bytes):
    """Returns whether the bytes are there to be used."""
    name, memory, start, stop = argument.name, argument.memory, argument.offset, argument.offset + argument.size
    if argument.value is None:
        verdict.fatal = verdict.null = True
        return False
    if memory is None or not memory.live:
        verdict.add("use-after-free" if memory else "host-pointer", name, fatal=True)
        return False
    if memory.device != argument.device:
        verdict.add("wrong-device", name)
    if start % argument.element:
        verdict.add("misaligned", name)
    blocks = memory.block_of[max(start, 0) : max(stop, 0)]
    own = blocks[0] if blocks and start >= 0 else None
    if own and own.live:
        if stop > own.stop:
            verdict.add("out-of-bounds", name)
    elif any(block and not block.live for block in blocks):
        verdict.add("use-after-free", name)
    in_page = start >= 0 and stop <= page_bytes
    if start < 0 or stop > memory.size:
        verdict.add("out-of-bounds", name, fatal=not in_page)
    return in_page


@dataclass(eq=False)
class Timeline:
    """A stream, or an event: the node that it ends with, if any."""

    handle: int | None
    device: int
    last: int | None = None
    live: bool = True


class Order:
    """The happens-before graph. A node is a command, an event wait or a host wait."""

    def __init__(self):
        self._predecessors = []
        self._host = None

    def after(self, *nodes):
        """A new node, which follows these and all that the host has waited for."""
        self._predecessors.append([node for node in (*nodes, self._host) if node is not None])
        return len(self._predecessors) - 1

    def host_waits(self, timeline):
        self._host = self.after(timeline.last)

    def ended(self):
        return self._ancestors(self._host)

    def issue(self, stream, arguments):
        """Add a command, and return its races."""
        stream.last = self.after(stream.last)
        before = self._ancestors(stream.last)
        races = {
            ("race", argument.name)
            for argument in arguments
            for node, touched, writes in argument.memory.touches
            if node not in before and (writes or argument.writes) and touched & argument.bytes
        }
        for argument in arguments:
            argument.memory.touches.append((stream.last, argument.bytes, argument.writes))
        return races

    def in_use(self, memory):
        ended = self.ended()
        return any(touched and node not in ended for node, touched, _ in memory.touches)

    def _ancestors(self, node):
        seen, pending = set(), [] if node is None else [node]
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += self._predecessors[node]
        return seen
