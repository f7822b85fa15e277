"""The functions that make and end communicators and groups."""

import re
import secrets
from collections.abc import Sequence

from xpusim.device.calls import Call, Refused, current_device, require
from xpusim.device.in_flight import finish_owned, unlocked
from xpusim.device_api.arguments import as_integer
from xpusim.device_api.bkcl import joining
from xpusim.device_api.bkcl.commands import post_together
from xpusim.device_api.bkcl.communicators import Library, add_communicator, end_communicator, find_communicator
from xpusim.device_api.bkcl.constants import BKCL_UNIQUE_ID_BYTES, BKCLResult_t, BKCLUniqueId
from xpusim.device_api.bkcl.entry import returns_code, returns_value
from xpusim.device_api.bkcl.exchange import Alone
from xpusim.device_api.runtime.devices import valid_device
from xpusim.schema.records import ALL_HERE, ALONE, MAX_RANKS

MAX_REAL_RANKS = 1024
_ID = re.compile(rb"xpusim-([0-9a-f]{64})")


@returns_value
def bkcl_get_unique_id(call: Call) -> BKCLUniqueId:
    """A new id, for one rank to pass to the others. Whoever has it can join, so it is a secret."""
    return BKCLUniqueId(f"xpusim-{secrets.token_hex(32)}".encode().ljust(BKCL_UNIQUE_ID_BYTES, b"\0"))


@returns_value
def bkcl_init_rank(call: Call, rank: int, nranks: int, id: bytes) -> int:
    """A communicator on the current device. It waits until every rank has made one, unless it is in a group."""
    rank, nranks = _rank_in_world(rank, nranks, MAX_REAL_RANKS)
    device, secret = current_device(call), id is not None and _ID.match(bytes(memoryview(id)))
    if not secret:
        raise Refused("id did not come from bkcl_get_unique_id")
    group = call.state.part(Library).group
    try:
        seat = joining.join(secret[1], rank, nranks, f"{call.name}(rank={rank}, nranks={nranks}) at {call.site}")
    except OSError as error:
        raise Refused(f"the ranks cannot meet: {error}", BKCLResult_t.BKCL_SYSTEM_ERROR) from None
    doing = f"waits in {call.name} at {call.site}"
    try:
        seat.wait(seat.welcome, doing)
        if seat.failure and seat.failure.kind == "collective-mismatch":
            call.refuse(seat.failure.kind, None, *seat.failure.details)
    except BaseException:
        seat.leave("could not join")
        raise
    comm = add_communicator(call, seat, device)
    if not group.depth:
        try:
            find_communicator(call, comm).await_assembly(call, call, doing)
        except BaseException:
            end_communicator(call, comm, "gave up")
            raise
    return comm


@returns_value
def bkcl_comm_init_all(call: Call, count: int, devices: Sequence[int] | None = None) -> list[int]:
    """A communicator for each of `count` devices of this process, in rank order. None is devices 0, 1 and so on."""
    _, count = _rank_in_world(0, count, MAX_REAL_RANKS, "count")
    listed = range(count) if devices is None else list(devices)[:count]
    require(len(listed) == count, f"count is {count}, but devices has {len(listed)}")
    chosen = [valid_device(call, "devices", device) for device in listed]
    require(len(set(chosen)) == count, f"devices is {list(listed)}, but each rank needs a device of its own")
    seats = joining.join_all(_private_key(call, ALL_HERE), count, f"{call.name} at {call.site}")
    return [add_communicator(call, seat, device) for seat, device in zip(seats, chosen)]


@returns_value
def init_rank_alone(call: Call, rank: int, nranks: int, stride: int = 1) -> int:
    """xpusim's own, for a timing-only run: one rank of a world in which every other is taken to do the same.

    `stride` is how many cards apart the ranks are, which decides how many nodes they span.
    """
    rank, nranks = _rank_in_world(rank, nranks, MAX_RANKS)
    stride = as_integer("stride", stride)
    require(1 <= stride <= MAX_RANKS, f"stride is {stride}; it must be from 1 to {MAX_RANKS}")
    require(call.state.settings.timing_only, "only a timing-only run can play one rank alone")
    exchange = Alone(_private_key(call, ALONE), rank, nranks, stride)
    return add_communicator(call, exchange, current_device(call))


@returns_code
def bkcl_destroy_context(call: Call, comm: int) -> None:
    """End a communicator, once the others have posted the collectives that it has. This orders nothing."""
    communicator = find_communicator(call, comm)
    communicator.leave_if_interrupted()
    refusal = finish_owned(call, communicator)
    end_communicator(call, comm, "destroyed")
    with unlocked(call.state):
        joining.flush()
    if refusal:
        raise refusal


@returns_code
def bkcl_comm_abort(call: Call, comm: int) -> None:
    """End a communicator at once. Its unfinished collectives fail, and a thread that waits for one goes on."""
    end_communicator(call, comm, "aborted")


@returns_value
def bkcl_comm_count(call: Call, comm: int) -> int:
    """How many ranks the communicator has."""
    return find_communicator(call, comm).exchange.ranks


@returns_value
def bkcl_comm_user_rank(call: Call, comm: int) -> int:
    """Which rank the communicator is."""
    return find_communicator(call, comm).exchange.rank


@returns_code
def bkcl_group_start(call: Call) -> None:
    """Hold this thread's collectives back until `bkcl_group_end`. Groups nest."""
    call.state.part(Library).group.depth += 1


@returns_code
def bkcl_group_end(call: Call) -> None:
    """Post the group's calls together, so that none of them waits for another."""
    library = call.state.part(Library)
    group = library.group
    require(group.depth, "this thread has no group open")
    group.depth -= 1
    if not group.depth:
        commands, group.commands = group.commands, []
        library.unposted.difference_update(commands)
        post_together(call, commands, next(library.numbers))


def _private_key(call: Call, prefix: str) -> str:
    return f"{prefix}{next(call.state.part(Library).numbers)}"


def _rank_in_world(rank: int, ranks: int, most: int, name: str = "nranks") -> tuple[int, int]:
    rank, ranks = as_integer("rank", rank), as_integer(name, ranks)
    require(1 <= ranks <= most, f"{name} is {ranks}; it must be from 1 to {most}")
    require(0 <= rank < ranks, f"rank is {rank}, but nranks is {ranks}; the rank comes first")
    return rank, ranks
