"""A rank's place at a meeting, which this process or another holds."""

import functools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from xpusim.device_api.bkcl.exchange import Exchange, released_when_done
from xpusim.device_api.bkcl.meeting import Meeting, Member
from xpusim.device_api.bkcl.messages import Done, GiveUp, Leave, Roster, ToMeeting, ToRank
from xpusim.device_api.bkcl.posts import Failure, Outcome, Post, Result, Topic
from xpusim.device_api.bkcl.stalls import LOOK_EVERY_SECONDS, watch

_ANSWER_SECONDS = 5
_ALL_BLOCKED = "every rank is blocked or has ended, so the call can never finish"


class Seat(Exchange):
    def __init__(self, rank: int, ranks: int) -> None:
        super().__init__("", rank, ranks)  # The meeting tells it the key.
        self.roster = Roster({}, is_complete=False, host=0, key="")
        self.echoed_at = 0.0
        self.failure: Failure | None = None
        self.welcome: Future[Outcome] = Future()
        """The answer to its `Join`."""
        self.on_leaving: Callable[[], None] = lambda: None
        self.to_meeting: Callable[[ToMeeting], None] = lambda message: None
        self._process = os.getpid()
        self._assembled: Future[Outcome] = Future()
        self._awaited: dict[tuple[Topic, str], Future[Outcome]] = {}
        self._mutex = threading.Lock()
        watch.add(self)

    def sit_at(self, meeting: Meeting) -> None:
        self.to_meeting = functools.partial(meeting.hear, Member(self.receive))

    def send(self, message: ToMeeting) -> None:
        if os.getpid() == self._process:
            self.to_meeting(message)
        else:
            self.receive(Failure("deadlock", ("the communicator was made before a fork, and stays with the parent",)))

    def assembly(self) -> Future[Outcome] | None:
        return None if self.roster.is_complete else self._assembled

    def post(self, post: Post) -> Future[Outcome]:
        watch.note_thread()
        outcome: Future[Outcome] = Future()
        with self._mutex:
            if self.failure:
                outcome.set_result(self.failure)
                return outcome
            self._awaited[post.topic, post.kind] = outcome
        self.send(post)
        return outcome

    def wait(self, outcome: Future[Outcome], doing: str) -> Outcome:
        deadline, gate = time.monotonic() + self.timeout_seconds, released_when_done(outcome)
        with watch.blocked(outcome, f"rank {self.rank} {doing}"):
            while not gate.acquire(timeout=LOOK_EVERY_SECONDS):
                if waits := watch.deadlocked_waits():
                    self._give_up(GiveUp(_ALL_BLOCKED, doing, waits), outcome)
                elif time.monotonic() > deadline:
                    self._give_up(GiveUp(self.timed_out(), doing), outcome)
        return outcome.result()

    def _give_up(self, message: GiveUp, outcome: Future[Outcome]) -> None:
        """Ask the meeting to fail the call, since it knows what each rank did. If it does not answer, fail it here."""
        self.send(message)
        if not released_when_done(outcome).acquire(timeout=_ANSWER_SECONDS):
            self.receive(Failure("deadlock", (message.why, f"process {self.roster.host} does not answer")))

    def leave(self, how: str) -> None:
        self.send(Leave(how))
        self.receive(Failure("deadlock", (f"rank {self.rank} {how}",)))
        if os.getpid() == self._process:
            self.on_leaving()

    def lose_meeting(self, *notes: str) -> None:
        hosts = [f"rank {rank}" for rank, process in self.roster.processes.items() if process == self.roster.host]
        what = f"the process of {' and '.join(hosts) or 'the first rank to join'} was killed or has ended"
        self.receive(Failure("deadlock", (what, f"rank {self.rank} can no longer reach the others", *notes)))

    def receive(self, message: ToRank) -> None:
        with self._mutex:
            if self.failure:
                return
            if isinstance(message, Done):
                self._awaited.pop((message.topic, message.kind)).set_result(message.outcome)
            elif isinstance(message, Roster):
                self._learn_roster(message)
            elif isinstance(message, Failure):
                self._fail(message)
            else:
                watch.learn(message)
                if message.sender == self._process:
                    self.echoed_at = message.sent_at

    def _learn_roster(self, roster: Roster) -> None:
        is_news = roster.is_complete and not self.roster.is_complete
        if is_news:
            self.ranks_here = {rank for rank, process in roster.processes.items() if process == self._process}
        self.key, self.roster = roster.key, roster
        if is_news:
            self._assembled.set_result(Result())
        if not self.welcome.done():
            self.welcome.set_result(Result())

    def _fail(self, failure: Failure) -> None:
        self.failure = failure
        watch.ranks.discard(self)
        for outcome in (self.welcome, self._assembled, *self._awaited.values()):
            if not outcome.done():
                outcome.set_result(failure)
        self._awaited.clear()
