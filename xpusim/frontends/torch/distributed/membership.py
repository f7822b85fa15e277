"""A process group's communicator in each simulation: with real ranks, or alone in a timing-only run."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn
from urllib.parse import parse_qs, urlparse

import torch.distributed as dist

from xpusim import bkcl
from xpusim.device.calls import check, perform
from xpusim.device.current import current_state, expected_settings
from xpusim.device.state import State
from xpusim.device_api.bkcl.communicators import BKCL_CODES, add_communicator, find_communicator
from xpusim.frontends.torch.devices import current_index
from xpusim.frontends.torch.distributed.gloo import GlooSeat
from xpusim.frontends.torch.internals import RENDEZVOUS_BY_SCHEME, innermost_store
from xpusim.frontends.torch.streams import Stream

_times_named: Counter[tuple[Any, ...]] = Counter()
"""torch uses a group's name again once it is destroyed, and its store may still have the old keys."""


class _NoOthers(dist.Store):
    """The store of a rank that plays alone."""

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise RuntimeError('with no MASTER_ADDR, a timing-only run plays one rank alone, which only "bkcl" can do')

    set = get = add = wait = check = compare_set = _refuse  # type: ignore[assignment]


_NO_OTHERS = _NoOthers()


def _rendezvous(url: str, _original: Any = RENDEZVOUS_BY_SCHEME["env"], **options: Any) -> Iterator[Any]:
    """`env://`, except that a timing-only run needs nowhere to meet."""
    given = {name: values[0] for name, values in parse_qs(urlparse(url).query).items()}
    rank = given.get("rank") or os.environ.get("RANK") or 0
    ranks = given.get("world_size") or os.environ.get("WORLD_SIZE")
    if os.environ.get("MASTER_ADDR") or not ranks or not expected_settings().timing_only:
        return _original(url, **options)
    if not 0 <= int(rank) < int(ranks):
        raise ValueError(f"rank is {rank}, but world_size is {ranks}")
    return iter([(_NO_OTHERS, int(rank), int(ranks))])


RENDEZVOUS_BY_SCHEME["env"] = _rendezvous


class Communicator:
    """What a process group has in one simulation."""

    def __init__(self, handle: int) -> None:
        self.handle, self._state = handle, current_state()
        self._inner = perform("bkcl", BKCL_CODES, find_communicator, handle)[1]
        self._streams: dict[tuple[int, int | None], Stream] = {}
        self._has_tensors = False
        del self._state.owed[handle]  # torch's user need not destroy a group.

    def choose_device(self, index: int | None) -> int:
        """It follows its tensors, since a barrier may come before the program has chosen a device."""
        self._has_tensors |= index is not None
        if index is not None or not self._has_tensors:
            self._inner.device = current_index() if index is None else index
        return self._inner.device

    def stream(self, peer: int | None) -> Stream:
        """For asynchronous collectives, or for the sends to and from one peer."""
        key = self._inner.device, peer
        return self._streams.get(key) or self._streams.setdefault(key, Stream(key[0]))


class Membership:
    def __init__(self, options: Any) -> None:
        self._options, self._members = options, tuple(options.global_ranks_in_group)
        self.is_alone = innermost_store(options.store) is _NO_OTHERS
        members = self._members
        self._stride = (max(members) - min(members)) // (len(members) - 1) if len(members) > 1 else 1
        self._communicators: dict[State, Communicator] = {}
        self._is_ended = False
        # The ranks meet now, as some of them may take no part in the first call.
        self._unused_seat = None if self.is_alone else self._meet()

    def communicator(self) -> Communicator:
        if self._is_ended:
            raise RuntimeError("the process group has been destroyed")
        state = current_state()
        if state not in self._communicators:
            self._communicators = {each: kept for each, kept in self._communicators.items() if each.open}
            self._communicators[state] = Communicator(self._create())
        return self._communicators[state]

    def end(self, *, aborts: bool) -> None:
        communicators, self._communicators, self._is_ended = self._communicators, {}, True
        if self._unused_seat:
            self._unused_seat.leave("destroyed its process group")
        if any(state.open for state in communicators) and (kept := communicators.get(current_state())):
            check((bkcl.bkcl_comm_abort if aborts else bkcl.bkcl_destroy_context)(kept.handle))

    def _create(self) -> int:
        code: int
        if self.is_alone:
            code, handle = bkcl.init_rank_alone(self._options.group_rank, self._options.group_size, self._stride)
        else:
            seat, self._unused_seat = self._unused_seat or self._meet(), None
            code, handle = perform("bkcl_init_rank", BKCL_CODES, add_communicator, seat, current_index())
        check(code)
        assert handle is not None
        return handle

    def _meet(self) -> GlooSeat:
        options, name = self._options, (self._options.group_id, self._members)
        _times_named[name] += 1
        key = f"torch-{options.group_id}-{_times_named[name]}"
        return GlooSeat(options.store, key, options.group_rank, options.group_size, self._stride, options.timeout)
