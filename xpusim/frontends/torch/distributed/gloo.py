"""Carries BKCL's messages over Gloo, and so between machines. Rank 0 of each group holds its meeting."""

import contextlib
import functools
import math
import multiprocessing.util
import os
import queue
import threading
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
import torch
import torch.distributed as dist

from xpusim.device_api.bkcl.links import LinkThread
from xpusim.device_api.bkcl.meeting import Meeting, Member
from xpusim.device_api.bkcl.messages import Join, Leave, ToMeeting, ToRank
from xpusim.device_api.bkcl.seats import Seat
from xpusim.device_api.bkcl.stalls import watch
from xpusim.device_api.bkcl.threads import all_threads

_FOR_EVER = timedelta(days=3650)
"""A timeout would close all of the group's connections, and they may be idle for any time."""
_FLUSH_SECONDS = 30
_seats: list["GlooSeat"] = []
os.register_at_fork(after_in_child=_seats.clear)


class _Link:
    """Messages to and from one rank. Each is its length and then its bytes, and an empty one is the last.

    Only its threads hold Gloo's group, whose sockets therefore close when the last of them ends.
    """

    def __init__(self, gloo: Any, peer: int) -> None:
        self._peer = peer
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._unsent = 0.0
        self._progress = threading.Condition()
        self._threads = [LinkThread(self._write, gloo)]

    def send(self, message: object) -> None:
        self._count_unsent(1)
        self._outgoing.put(msgspec.msgpack.encode(message))

    def listen(self, gloo: Any, incoming: Any, receive: Callable[[Any], None], at_end: Callable[[], None]) -> None:
        self._threads.append(LinkThread(self._read, gloo, incoming, receive, at_end))

    def finish(self) -> None:
        """The other end answers in kind."""
        self._outgoing.put(b"")

    def flush(self) -> None:
        with self._progress:
            self._progress.wait_for(lambda: self._unsent <= 0, _FLUSH_SECONDS)

    def join(self) -> None:
        for thread in self._threads:
            thread.join(_FLUSH_SECONDS)

    def _write(self, gloo: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The other end has gone, which the reader reports.
            for message in iter(self._outgoing.get, b""):
                self._move(gloo.send, bytearray(len(message).to_bytes(8)))
                self._move(gloo.send, bytearray(message))
                self._count_unsent(-1)
            self._move(gloo.send, bytearray(8))
        self._count_unsent(-math.inf)

    def _count_unsent(self, change: float) -> None:
        with self._progress:
            self._unsent += change
            self._progress.notify_all()

    def _read(self, gloo: Any, incoming: Any, receive: Callable[[Any], None], at_end: Callable[[], None]) -> None:
        decode = msgspec.msgpack.Decoder(incoming).decode
        with contextlib.suppress(RuntimeError):
            while length := int.from_bytes(self._move(gloo.recv, bytearray(8))):
                receive(decode(self._move(gloo.recv, bytearray(length))))
        at_end()
        self.finish()

    def _move(self, direction: Any, data: bytearray) -> bytearray:
        direction([torch.frombuffer(data, dtype=torch.uint8)], self._peer, 0).wait(_FOR_EVER)
        return data


class GlooSeat(Seat):
    """It is made when every rank has come."""

    def __init__(self, store: dist.Store, key: str, rank: int, ranks: int, stride: int, timeout: timedelta) -> None:
        super().__init__(rank, ranks)
        self.stride, self._has_own_timeout = stride, timeout != dist.default_pg_timeout
        if self._has_own_timeout:
            self.timeout_seconds = timeout.total_seconds()
        self._meeting: Meeting | None = None
        self._links: list[_Link] = []
        store, earlier = dist.PrefixStore(key, store), all_threads()
        gloo = dist.ProcessGroupGloo(store, rank, ranks, timeout)
        watch.overlook(all_threads() - earlier)
        if rank == 0:
            store.set("machine", _machine())
            self._hold_meeting(key, gloo)
        else:
            self._reach_meeting(gloo)
        if not _seats:  # After BKCL's own, which finishes the collectives in flight.
            multiprocessing.util.Finalize(None, _close_all, exitpriority=-1)
        _seats.append(self)
        # Another machine's process ids and clock mean nothing here. Under a negative id it is never seen to stall.
        process = os.getpid() if store.get("machine").decode() == _machine() else -rank
        self.send(Join(rank, ranks, process, "init_process_group or new_group"))
        if assembly := self.assembly():
            self.wait(assembly, "waits for its process group")
        self.ranks_here = (rank,)

    def timed_out(self) -> str:
        if not self._has_own_timeout:
            return super().timed_out()
        return f"a rank has not come after {self.timeout_seconds:g} s, which is the process group's timeout"

    def leave(self, how: str) -> None:
        """The results that other ranks are owed go first, in case this process then ends through `_exit`."""
        super().leave(how)
        for link in self._links if self in _seats else ():
            link.flush()

    def close(self) -> None:
        if self._meeting:
            self._meeting.outlast_guests(self.timeout_seconds)
        for link in self._links:
            link.finish()
        for link in self._links:
            link.join()

    def _hold_meeting(self, key: str, gloo: Any) -> None:
        self._meeting = meeting = Meeting(key, self.ranks)
        self.sit_at(meeting)
        self._links = [_Link(gloo, peer) for peer in range(1, self.ranks)]
        for link in self._links:
            hear = functools.partial(meeting.hear, Member(link.send))
            link.listen(gloo, ToMeeting, hear, functools.partial(hear, Leave("was killed or has exited")))

    def _reach_meeting(self, gloo: Any) -> None:
        self._links = [link := _Link(gloo, 0)]
        self.to_meeting, self.on_leaving = link.send, link.finish
        link.listen(gloo, ToRank, self.receive, self.lose_meeting)


def _close_all() -> None:
    """A thread that came back from Gloo while Python was exiting would abort the process."""
    for seat in _seats:
        seat.leave("has ended")
    for seat in _seats:
        seat.close()


def _machine() -> str:
    """It is the same for processes that share a clock and their ids."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return os.uname().nodename
