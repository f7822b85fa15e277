"""Streams and events, and the happens-before order that they give to device work.

Each command has a tick, its place in its stream. Order is kept as vector clocks over those ticks, and
simulated time never enters into it.
"""

from dataclasses import dataclass, field

import msgspec


@dataclass(slots=True, eq=False)
class Stream:
    id: int
    device: int
    description: str
    issued: int = 0
    waited: int = 0
    """The last tick that the host knows to have ended."""
    after: "Clock" = field(default_factory=dict)
    """For other streams, the last tick that this one's next command must wait for."""

    def clock(self) -> "Clock":
        """All that will have ended when this stream has drained."""
        clock = {stream: tick for stream, tick in self.after.items() if tick > stream.waited} if self.after else {}
        clock[self] = self.issued
        return clock

    def follow(self, clock: "Clock") -> None:
        self.after = self.clock()
        for stream, tick in clock.items():
            self.after[stream] = max(tick, self.after.get(stream, 0))

    def ordered_through(self, other: "Stream") -> int:
        """The last tick of `other` that precedes this stream's next command."""
        return self.issued if other is self else max(other.waited, self.after.get(other, 0))


Clock = dict[Stream, int]


class Command(msgspec.Struct, gc=False):
    """A launch or a copy in its stream."""

    stream: Stream
    tick: int
    call: str
    site: str

    def __str__(self) -> str:
        return f"{self.call} at {self.site}"


@dataclass(slots=True, eq=False)
class Event:
    id: int
    device: int
    clock: Clock = field(default_factory=dict)
    """What its latest record stands for."""
