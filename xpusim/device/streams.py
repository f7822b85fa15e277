"""Streams and events, and the place that each command takes in them."""

from dataclasses import dataclass

import msgspec

from xpusim.schema.order import Clock, Lane, Track


class Stream(Track):
    __slots__ = ("description", "device", "id")

    def __init__(self, id: int, device: int, description: str) -> None:
        super().__init__()
        self.id = id
        self.device = device
        self.description = description


class Ticket(msgspec.Struct, gc=False):
    """What is remembered of a command once it is issued."""

    lane: Lane
    tick: int
    stream: str
    """Its description. The stream itself may go, and its clock with it."""
    call: str
    site: str

    @property
    def is_waited_for(self) -> bool:
        return self.tick <= self.lane.waited

    def __str__(self) -> str:
        return f"{self.call} at {self.site}"


@dataclass(slots=True, eq=False)
class Event:
    id: int
    device: int
    clock: Clock | None = None
    """What its latest record stands for, if it has one."""
