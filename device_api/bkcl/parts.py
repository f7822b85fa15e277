"""Checks the arguments of one rank's call, and makes its command."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from xpusim.checks.overlap import check_overlap
from xpusim.checks.pointers import claim
from xpusim.checks.unwritten import check_written
from xpusim.device.calls import Call, Refused, require
from xpusim.device.in_flight import finish_before
from xpusim.device.memory import small_values
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent, Use
from xpusim.device_api.arguments import Pointer, as_address, as_integer
from xpusim.device_api.bkcl.commands import CollectiveCommand, issue
from xpusim.device_api.bkcl.communicators import find_communicator
from xpusim.device_api.bkcl.constants import BKCLDataType, BKCLOp
from xpusim.device_api.bkcl.posts import Post, element_bytes
from xpusim.device_api.runtime.streams import find_stream
from xpusim.schema.records import CollectiveKind

Member = TypeVar("Member", bound=IntEnum)
_TOO_MANY_BYTES = 1 << 32
"""One message between processes must be smaller than this."""
_SIZE_T = np.dtype(np.uint64)


class Part:
    """One rank's part in a collective. Say what it `sends` and `receives`, then `post` it."""

    def __init__(self, call: Call, kind: CollectiveKind, comm: int, stream: int | None) -> None:
        self._call, self._kind = call, kind
        self._communicator = communicator = find_communicator(call, comm)
        self.rank, self.ranks = communicator.exchange.rank, communicator.exchange.ranks
        self.stream = find_stream(call, "stream", stream, communicator.device)
        if self.stream.device != communicator.device:
            where = f"{self.stream.description} is on device {self.stream.device}"
            call.flag("wrong-device", "stream", f"{where}, but comm is on device {communicator.device}")
        self._pointers: list[Pointer] = []
        self._tables: list[Claim] = []
        self._sources: list[Claim] = []
        self._targets: list[Claim] = []

    def valid_rank(self, name: str, rank: int) -> int:
        rank = as_integer(name, rank)
        require(0 <= rank < self.ranks, f"{name} is {rank}, but comm has {self.ranks} ranks")
        return rank

    def sends(self, pointer: Pointer, count: int, type: BKCLDataType, *, copies: int = 1, offset: int = 0) -> None:
        use: Use = "read" if "reduce" in self._kind else "move"
        self._sources += self._claims("sendbuf", use, pointer, count, element_bytes(type), copies, offset)

    def receives(self, pointer: Pointer, count: int, type: BKCLDataType, *, copies: int = 1, offset: int = 0) -> None:
        self._targets += self._claims("recvbuf", "write", pointer, count, element_bytes(type), copies, offset)

    def table(self, name: str, pointer: Pointer) -> tuple[int, ...]:
        """Read an argument that holds a `size_t` for each rank, in device memory."""
        call = self._call
        finish_before(call, self.stream)
        (table,) = self._claims(name, "read", pointer, 1, _SIZE_T.itemsize, self.ranks, 0)
        check_written(call, table)
        self._tables.append(table)
        if not call.state.settings.timing_only:
            return tuple(table.contents().view(_SIZE_T).tolist())
        require(small_values.is_exact(table), f"a timing-only run has not computed {name}")
        return tuple(small_values.inside(table).view(_SIZE_T).tolist())

    def post(self, *, in_place_at: int | None = None, **arguments: Any) -> None:
        """Issue the command.

        The two buffers may overlap only if the shorter starts `in_place_at` bytes into the longer.
        """
        call, sources, targets = self._call, self._sources, self._targets
        self._check_overlaps(in_place_at)
        if not call.state.settings.timing_only:
            size = max(sum(claim.extent.span for claim in claims) for claims in (sources, targets))
            require(size < _TOO_MANY_BYTES, f"the call moves {size} bytes, but only a timing-only run takes 4 GiB")
        post = Post(self.rank, call.name, call.site, self._kind, **arguments)
        inputs = [source for source in sources if source.extent.use == "read"]
        touched = [*self._tables, *sources, *targets]
        origin = self._communicator, self.stream, call, post, self._pointers
        issue(call, CollectiveCommand(inputs, targets, touched, sources, *origin))

    def _claims(
        self, name: str, use: Use, pointer: Pointer, count: int, size: int, copies: int, offset: int
    ) -> Sequence[Claim]:
        if not count:
            return ()
        address = as_address(name, pointer)
        require(address, f"{name} is null")
        self._pointers.append(pointer)
        origin = f"count={count}" + f", nranks={copies}" * (copies > 1) + f", offset={offset}" * (offset > 0)
        extent = Extent(name, use, count * copies * size, size, origin)
        return [claim(self._call, extent, address + offset * size, self._communicator.device)]

    def _check_overlaps(self, in_place_at: int | None) -> None:
        for index, target in enumerate(self._targets):
            for other in (*self._sources, *self._targets[:index]):
                shorter, longer = sorted((target, other), key=lambda each: each.extent.span)
                if shorter.offset - longer.offset != in_place_at and check_overlap(self._call, target, other, False):
                    return


def valid_count(count: int) -> int:
    count = as_integer("count", count)
    require(0 <= count < 1 << 63, f"count is {count}; it must not be negative, and must fit in 63 bits")
    return count


def valid_type(type: int, name: str = "type") -> BKCLDataType:
    return _member(name, type, BKCLDataType)


def valid_op(op: int) -> BKCLOp:
    chosen = _member("op", op, BKCLOp)
    require(chosen != BKCLOp.BKCL_NUM_OPS, "op is BKCL_NUM_OPS, which only counts the operations")
    return chosen


def _member(name: str, value: int, kind: type[Member]) -> Member:
    """A member of another enumeration is most likely an argument out of order."""
    if isinstance(value, IntEnum) and not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {value.name}")
    try:
        return kind(as_integer(name, value))
    except ValueError:
        raise Refused(f"{name} is {value}, which is no {kind.__name__}") from None
