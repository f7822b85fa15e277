"""How one rank's posts reach the others."""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from concurrent.futures import Future

from msgspec.structs import replace

from xpusim.device.calls import Refused
from xpusim.device_api.bkcl.posts import Failure, Outcome, Post, Result
from xpusim.device_api.bkcl.results import Results

_DEFAULT_TIMEOUT_SECONDS = 600
_LONGEST_TIMEOUT_SECONDS = 10**6


def timeout_seconds() -> float:
    text = os.environ.get("BKCL_TIMEOUT") or str(_DEFAULT_TIMEOUT_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise Refused(f"BKCL_TIMEOUT is {text!r}; it must be a positive number of seconds")
    return min(seconds, _LONGEST_TIMEOUT_SECONDS)


def released_when_done(outcome: Future[Outcome]) -> "threading.Lock":
    """A lock that is released once `outcome` is done, for a timed wait.

    The future's own timed wait would count as the program's, and would move a simulated clock.
    """
    gate = threading.Lock()
    gate.acquire()
    outcome.add_done_callback(lambda _: gate.release())
    return gate


class Exchange(ABC):
    def __init__(self, key: str, rank: int, ranks: int, stride: int = 1) -> None:
        self.key = key
        """It names the communicator in traces, and is the same for every rank."""
        self.rank, self.ranks, self.stride = rank, ranks, stride
        self.timeout_seconds = timeout_seconds()
        self.ranks_here: Collection[int] = (rank,)
        """The ranks of this communicator that are in this process."""

    @abstractmethod
    def post(self, post: Post) -> Future[Outcome]:
        """Send the post on its way. This returns at once, and never takes the emulator's lock."""

    def wait(self, outcome: Future[Outcome], doing: str) -> Outcome:
        """Block until `outcome` is done, without the emulator's lock. `doing` completes "rank 1 ..."."""
        if released_when_done(outcome).acquire(timeout=self.timeout_seconds):
            return outcome.result()
        return Failure("deadlock", (self.timed_out(), f"rank {self.rank} {doing}"))

    def timed_out(self) -> str:
        return f"a rank has not come after {self.timeout_seconds:g} s, which is BKCL_TIMEOUT"

    def assembly(self) -> Future[Outcome] | None:
        """What to wait for before a post, while some ranks have yet to join."""
        return None

    def leave(self, how: str) -> None:  # noqa: B027  (Not every exchange has others to tell.)
        """Tell the others that this rank has gone, and fail whatever it still waits for.

        `how` completes "rank 1 ..." in a finding.
        """


class Alone(Exchange):
    """One rank of a world in which every other is taken to do the same."""

    def post(self, post: Post) -> Future[Outcome]:
        outcome: Future[Outcome] = Future()
        if post.data is None or post.is_between_two or post.send_counts:
            outcome.set_result(Result())
        else:
            root = None if post.peer is None else self.rank if post.kind == "broadcast" else post.peer
            outcome.set_result(Results([replace(post, peer=root)] * self.ranks).of(self.rank))
        return outcome
