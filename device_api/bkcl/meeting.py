"""Where the posts of one communicator are matched. One process holds it, for the ranks of all."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

from xpusim.device_api.bkcl.messages import Done, GiveUp, Join, Leave, Roster, ToMeeting, ToRank
from xpusim.device_api.bkcl.posts import Failure, Post, Topic, each_rank, mismatch
from xpusim.device_api.bkcl.results import outcomes


@dataclass(eq=False)
class Member:
    """A rank as the meeting sees it."""

    tell: Callable[[ToRank], None]
    """Sends the rank a message, and never blocks."""
    rank: int = -1
    process: int = 0
    last_call: str = ""
    left: str = ""
    """How it ended, if it has."""


class Meeting:
    def __init__(self, key: str, ranks: int, on_complete: Callable[[], None] = lambda: None) -> None:
        self._key = key
        self._ranks = ranks
        self._on_complete = on_complete
        self._members: dict[int, Member] = {}
        self._open: dict[Topic, list[Post]] = {}
        self._failure: Failure | None = None
        self._changed = threading.Condition()

    def hear(self, member: Member, message: ToMeeting) -> None:
        with self._changed:
            if isinstance(message, Leave):
                self._leave(member, message.how)
            elif self._failure:
                member.tell(self._failure)
            elif isinstance(message, Join):
                self._join(member, message)
            elif isinstance(message, Post):
                self._post(member, message)
            elif isinstance(message, GiveUp):
                self._deadlock(message.why, {member.rank: message.doing}, message.waits)
            else:
                self._tell_all(message)

    def end_if_abandoned(self) -> bool:
        """Returns whether it has ended. A rank that has connected, but has yet to join, is then told why."""
        with self._changed:
            if not self._failure and all(member.left for member in self._members.values()):
                self._deadlock("the ranks that had joined left before the others came", {})
            return bool(self._failure)

    def outlast_guests(self, seconds: float) -> None:
        """Wait up to `seconds` while two or more ranks of other processes remain, as they talk through this one."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure or len(self._guests()) < 2, seconds)

    def _guests(self) -> list[Member]:
        return [each for each in self._members.values() if not each.left and each.process != os.getpid()]

    def _join(self, member: Member, join: Join) -> None:
        member.rank, member.process, member.last_call = join.rank, join.process, join.where
        if join.ranks != self._ranks or join.rank in self._members:
            what = "the ranks disagree about nranks" if join.ranks != self._ranks else f"rank {join.rank} joins twice"
            earlier = each_rank({rank: f"called {each.last_call}" for rank, each in self._members.items()})
            failure = Failure("collective-mismatch", (what, *earlier, f"rank {join.rank} calls {join.where}"))
            self._end(failure)
            member.tell(failure)
            return
        self._members[join.rank] = member
        if len(self._members) == self._ranks:
            self._on_complete()
            self._tell_all(self._roster())
        else:
            member.tell(self._roster())

    def _roster(self) -> Roster:
        processes = {rank: each.process for rank, each in self._members.items() if not each.left}
        return Roster(processes, len(self._members) == self._ranks, os.getpid(), self._key)

    def _post(self, member: Member, post: Post) -> None:
        member.last_call = f"{post.call} at {post.site}"
        posts = self._open.setdefault(post.topic, [])
        posts.append(post)
        if len(posts) < (2 if post.is_between_two else self._ranks):
            self._fail_if_hopeless(posts)
            return
        del self._open[post.topic]
        posts.sort(key=lambda each: (each.kind == "recv", each.rank))
        for each, outcome in zip(posts, outcomes(posts)):
            self._members[each.rank].tell(Done(post.topic, each.kind, outcome))

    def _leave(self, member: Member, how: str) -> None:
        if member.left or self._members.get(member.rank) is not member:
            return
        member.left = how
        self._changed.notify_all()
        for posts in list(self._open.values()):
            self._fail_if_hopeless(posts)
        if not self._failure:
            self._tell_all(self._roster())

    def _fail_if_hopeless(self, posts: list[Post]) -> None:
        needed = posts[0].ends if posts[0].is_between_two else range(self._ranks)
        posted = {post.rank for post in posts}
        gone = [rank for rank in needed if rank not in posted and rank in self._members and self._members[rank].left]
        if gone and not self._failure:
            self._deadlock(f"the call needs rank {gone[0]}, which {self._members[gone[0]].left}", {})

    def _deadlock(self, why: str, known: dict[int, str], waits: tuple[str, ...] = ()) -> None:
        """End the communicator, and say what each rank was doing.

        If the ranks that did post disagree, that is the likelier cause, so it is reported as a mismatch.
        """
        doings = dict.fromkeys(range(self._ranks), "has not called bkcl_init_rank")
        for rank, member in self._members.items():
            doings[rank] = f"{member.left or 'has not come'}, and its last call was {member.last_call}"
        for posts in reversed(self._open.values()):
            doings |= {post.rank: f"waits in {post}" for post in posts}
        disagreement = next(filter(None, map(mismatch, self._open.values())), None)
        causes = (disagreement.details[0], why) if disagreement else (why,)
        doings |= known
        here = {f"rank {rank} {doing}" for rank, doing in doings.items()}
        notes = [f"on another communicator, {wait}" for wait in waits if wait not in here]
        self._end(Failure(disagreement.kind if disagreement else "deadlock", (*causes, *each_rank(doings), *notes)))

    def _end(self, failure: Failure) -> None:
        self._failure = failure
        self._open.clear()
        self._tell_all(failure)
        self._changed.notify_all()

    def _tell_all(self, message: ToRank) -> None:
        for member in self._members.values():
            if not member.left:
                member.tell(message)
