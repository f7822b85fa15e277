"""What ranks and their meeting say to each other. Between processes it travels as MessagePack."""

import msgspec

from xpusim.device_api.bkcl.posts import Failure, Message, Outcome, Post, Topic


class Join(Message, frozen=True):
    rank: int
    ranks: int
    process: int
    where: str


class Leave(Message, frozen=True):
    how: str


class GiveUp(Message, frozen=True):
    why: str
    doing: str
    waits: tuple[str, ...] = ()
    """What each blocked rank waits in, on any communicator."""


class Stall(msgspec.Struct, frozen=True):
    """A stretch of real time in which no thread of a process could go on, and none of its posts was on its way."""

    since: float
    until: float
    neighbours: frozenset[int]
    """The processes that it shares a communicator with."""
    waits: tuple[str, ...]


class Stalls(Message, frozen=True):
    """Every stall that one process knows of. The meeting passes this to every rank, the sender too."""

    sender: int
    sent_at: float
    by_process: dict[int, Stall]


class Roster(Message, frozen=True):
    """The process of each rank that has joined, and has not left."""

    processes: dict[int, int]
    is_complete: bool
    host: int
    """The process that holds the meeting."""
    key: str
    """The communicator's name in traces."""


class Done(Message, frozen=True):
    topic: Topic
    kind: str
    """A rank that sends to itself has two posts on one topic."""
    outcome: Outcome


ToMeeting = Join | Post | Leave | GiveUp | Stalls
ToRank = Roster | Done | Stalls | Failure
"""A `Failure` by itself ends the communicator."""
