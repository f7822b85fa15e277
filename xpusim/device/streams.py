"""Streams: the in-order queues of a device."""

from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Stream:
    id: int
    device: int
