"""How ranks that share a unique id find one meeting. The first process to come holds it."""

import functools
import os
import secrets
import weakref
from multiprocessing.connection import Connection

from xpusim.device_api.bkcl import links
from xpusim.device_api.bkcl.exchange import timeout_seconds
from xpusim.device_api.bkcl.links import Door, Link, LinkThread
from xpusim.device_api.bkcl.meeting import Meeting, Member
from xpusim.device_api.bkcl.messages import Join, Leave, ToMeeting, ToRank
from xpusim.device_api.bkcl.seats import Seat

_FLUSH_SECONDS = 30
_TOO_LATE = "that process may only have ended its simulation; if the ranks did not all meet, another try needs a new id"
_assembling: dict[bytes, tuple[Meeting, Door]] = {}
"""The meetings that this process holds and that still lack a rank, by their secrets."""
_held: "weakref.WeakSet[Meeting]" = weakref.WeakSet()
_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


def join(secret: bytes, rank: int, ranks: int, where: str) -> Seat:
    seat = Seat(rank, ranks)
    try:
        if meeting := _meeting_here(secret, ranks):
            seat.sit_at(meeting)
        elif connection := links.connect(secret, seat.timeout_seconds):
            _reach(seat, connection)
        else:
            seat.lose_meeting(_TOO_LATE)
    except OSError:
        seat.leave("could not join")
        raise
    seat.send(Join(rank, ranks, os.getpid(), where))
    return seat


def join_all(key: str, ranks: int, where: str) -> list[Seat]:
    meeting, seats = Meeting(key, ranks), [Seat(rank, ranks) for rank in range(ranks)]
    for seat in seats:
        seat.sit_at(meeting)
        seat.send(Join(seat.rank, ranks, os.getpid(), where))
    return seats


def flush() -> None:
    """Send the results that other ranks are owed. A forked process ends through `_exit`, which would lose them."""
    for link in list(_links):
        link.flush(_FLUSH_SECONDS)


def close_abandoned() -> None:
    """Stop listening for the missing ranks of each meeting that nobody waits at any more."""
    for secret, (meeting, door) in list(_assembling.items()):
        if meeting.end_if_abandoned():
            _assembling.pop(secret, None)
            door.close()


def see_others_off() -> None:
    """Wait until no other process needs this one. Call it just before exit, once this one's ranks have left."""
    for meeting in list(_held):
        meeting.outlast_guests(timeout_seconds())
    for link in list(_links):
        link.finish(_FLUSH_SECONDS)


def _meeting_here(secret: bytes, ranks: int) -> Meeting | None:
    """The meeting in this process, which starts now if need be. Returns None if another process holds it."""
    if held := _assembling.get(secret):
        return held[0]
    try:
        door = Door(secret)
    except FileExistsError:
        return None

    def remove_door() -> None:
        _assembling.pop(secret, None)
        door.remove()

    # The key cannot come from the id, which a program may use again for another communicator.
    meeting = Meeting(secrets.token_hex(8), ranks, on_complete=remove_door)
    _assembling[secret] = meeting, door
    _held.add(meeting)
    door.admit(functools.partial(_serve, meeting))
    return meeting


def _serve(meeting: Meeting, connection: Connection) -> None:
    link = Link(connection, ToMeeting)
    _links.add(link)
    hear = functools.partial(meeting.hear, Member(link.send))
    link.receive_all(hear)
    hear(Leave("was killed or has exited"))


def _reach(seat: Seat, connection: Connection) -> None:
    link = Link(connection, ToRank)
    _links.add(link)
    seat.to_meeting, seat.on_leaving = link.send, link.finish

    def listen() -> None:
        link.receive_all(seat.receive)
        seat.lose_meeting()

    LinkThread(listen)


def _forget_in_child() -> None:
    for inherited in (_assembling, _held, _links):
        inherited.clear()


os.register_at_fork(after_in_child=_forget_in_child)
