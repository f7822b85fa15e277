"""What each rank brings to a collective, what it gets back, and whether the ranks agree."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from xpusim.device_api.bkcl.constants import DTYPE_NAMES, BKCLDataType, BKCLOp
from xpusim.device_api.dtypes import storage_type
from xpusim.schema.records import CollectiveKind

Topic = tuple[int, int, int]
"""Posts with the same topic are matched. It is the sender, the receiver, and the sequence number of the post."""
EVERYONE = -1
"""The sender and the receiver of a collective that all the ranks take part in."""
_MOST_RANKS_NAMED = 64


class Message(msgspec.Struct, frozen=True, tag_field="message"):
    """What can travel between processes."""


class Post(Message, frozen=True):
    """One rank's call, with the data that it sends."""

    rank: int
    call: str
    site: str
    kind: CollectiveKind
    count: int = 0
    """As the call gave it."""
    type: BKCLDataType = BKCLDataType.BKCL_UINT8
    op: BKCLOp | None = None
    peer: int | None = None
    """The root, or the other end of a send."""
    send_counts: tuple[int, ...] = ()
    """With `recv_counts` and `recv_type`, only for `bkcl_all_to_all_v`."""
    recv_counts: tuple[int, ...] = ()
    recv_type: BKCLDataType | None = None
    sequence: int = 0
    data: bytes | None = None
    """What it sends. A timing-only run may not have it."""
    unwritten: bytes | None = None
    """If some of that was never written, a flag for each byte."""

    @property
    def is_between_two(self) -> bool:
        return self.kind in ("send", "recv")

    @property
    def ends(self) -> tuple[int, int]:
        if self.peer is None or not self.is_between_two:
            return EVERYONE, EVERYONE
        return (self.rank, self.peer) if self.kind == "send" else (self.peer, self.rank)

    @property
    def topic(self) -> Topic:
        return *self.ends, self.sequence

    def __str__(self) -> str:
        arguments = []
        if self.send_counts:
            arguments = [f"send_counts={list(self.send_counts)}", f"recv_counts={list(self.recv_counts)}"]
        elif self.kind != "barrier":
            arguments = [f"count={self.count}"]
        arguments += [each.name for each in (self.type, self.recv_type, self.op) if each is not None and arguments]
        if self.peer is not None:
            arguments.append(f"{'peer' if self.is_between_two else 'root'}={self.peer}")
        return f"{self.call}({', '.join(arguments)}) at {self.site}"


class Failure(Message, frozen=True):
    """Why a collective cannot finish, as the kind and the lines of a finding."""

    kind: Literal["collective-mismatch", "deadlock"]
    details: tuple[str, ...]


class Result(Message, frozen=True):
    """What a rank receives. The fields mean what they do in `Post`."""

    data: bytes | None = None
    unwritten: bytes | None = None


Outcome = Result | Failure


def element_bytes(data_type: BKCLDataType) -> int:
    return storage_type(DTYPE_NAMES[data_type]).itemsize


def mismatch(posts: Sequence[Post]) -> Failure | None:
    """How posts on one topic disagree, if they do. Some ranks' may be missing."""
    aspects = {"count": "count", "type": "type", "operation": "op"}
    if not posts[0].is_between_two:
        aspects = {"call": "call", **aspects, "root": "peer"}
    differing = [word for word, field in aspects.items() if len({getattr(post, field) for post in posts}) > 1]
    if "call" in differing:
        what = "the ranks make different calls"
    elif differing:
        what = f"the ranks disagree about the {' and the '.join(differing)}"
    elif not (what := _uneven_mismatch(posts)):
        return None
    return Failure("collective-mismatch", (what, *each_rank({post.rank: f"calls {post}" for post in posts})))


def each_rank(doings: dict[int, str]) -> list[str]:
    """A line for each rank. With very many ranks, those that do the same thing share a line."""
    ranks = sorted(doings)
    if len(ranks) <= _MOST_RANKS_NAMED:
        return [f"rank {rank} {doings[rank]}" for rank in ranks]
    alike: dict[str, list[int]] = {}
    for rank in ranks:
        alike.setdefault(doings[rank], []).append(rank)
    return [f"rank {first}{f', like {len(rest)} more,' * bool(rest)} {does}" for does, (first, *rest) in alike.items()]


def _uneven_mismatch(posts: Sequence[Post]) -> str:
    for sender in posts:
        for receiver in posts if sender.send_counts else ():
            sent, expected = sender.send_counts[receiver.rank], receiver.recv_counts[sender.rank]
            if receiver.recv_type is not None and (sent, sender.type) != (expected, receiver.recv_type):
                sends = f"rank {sender.rank} sends {sent} of {sender.type.name} to rank {receiver.rank}"
                return f"{sends}, which expects {expected} of {receiver.recv_type.name}"
    return ""
