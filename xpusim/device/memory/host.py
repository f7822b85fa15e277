"""The host memory that the runtime knows of: pinned blocks, and the buffers of asynchronous copies in flight."""

import weakref
import zlib
from dataclasses import dataclass

import numpy as np

from xpusim.device.memory.buffer import UNWRITTEN_BYTE
from xpusim.device.memory.ranges import RangeMap
from xpusim.device.streams import Ticket
from xpusim.schema.order import Lane

MAX_TRANSFERS = 1024
"""Past it the oldest copy in flight ends with no wait, as it would when a full queue stalls the host."""

_Key = tuple[Lane, int, int, bool]


def host_address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


@dataclass(slots=True, eq=False)
class Pinned:
    address: int
    call: str
    """`xpu_host_alloc` or `xpu_host_register`."""
    site: str
    memory: np.ndarray | None
    """Held while it is pinned."""
    freed_memory: "weakref.ref[np.ndarray] | None" = None
    freed_at: str = ""

    def history(self) -> tuple[str, str]:
        return f"it was allocated at {self.site}", f"it was freed at {self.freed_at}"


@dataclass(slots=True, eq=False)
class Transfer:
    """An asynchronous copy between the device and `memory` that the host has not waited for."""

    ticket: Ticket
    memory: np.ndarray
    address: int
    is_download: bool
    payload: np.ndarray | None = None
    """What a download will deliver."""
    checksum: int | None = None
    """Of an upload's source, as the host left it."""

    def overlay(self, copy: np.ndarray, address: int) -> None:
        """Put this download's data into `copy`, a copy of the host memory at `address`, where the two overlap."""
        assert self.payload is not None
        start, stop = max(address, self.address), min(address + len(copy), self.address + len(self.memory))
        copy[start - address : stop - address] = self.payload[start - self.address : stop - self.address]

    def changed(self) -> bool:
        return self.checksum is not None and zlib.crc32(self.memory.data) != self.checksum


class HostMemory:
    def __init__(self) -> None:
        self.allocated_bytes = 0
        self._pinned: RangeMap[Pinned] = RangeMap()
        self._transfers: dict[_Key, Transfer] = {}
        self._changed_early: list[Transfer] = []

    def pin(self, memory: np.ndarray, call: str, site: str) -> Pinned:
        address = host_address(memory)
        block = Pinned(address, call, site, memory)
        self._pinned.assign(address, address + len(memory), block)
        self.allocated_bytes += len(memory) * (call == "xpu_host_alloc")
        return block

    def unpin(self, block: Pinned, site: str) -> None:
        assert block.memory is not None
        if block.call == "xpu_host_alloc":
            self.allocated_bytes -= len(block.memory)
            # Python may keep the freed array alive, and for just that long its address still means this block.
            block.freed_memory, block.freed_at = weakref.ref(block.memory), site
        else:
            self._pinned.clear(block.address, block.address + len(block.memory))
        block.memory = None

    def block_at(self, memory: np.ndarray) -> Pinned | None:
        """The pinned, or pinned and since freed, block that `memory` overlaps."""
        if self._pinned:
            address = host_address(memory)
            for _, _, block in self._pinned.overlapping(address, address + max(len(memory), 1)):
                if block.freed_memory is None or block.freed_memory() is not None:
                    return block
        return None

    def in_flight(self, memory: np.ndarray) -> list[Transfer]:
        """The transfers that overlap `memory`, oldest first."""
        if not self._transfers:
            return []
        start = host_address(memory)
        return [
            transfer
            for transfer in list(self._transfers.values())
            if transfer.address < start + len(memory) and start < transfer.address + len(transfer.memory)
        ]

    def start_upload(self, ticket: Ticket, source: np.ndarray, *, watched: bool) -> None:
        checksum = zlib.crc32(source.data) if watched else None
        self._start(Transfer(ticket, source, host_address(source), is_download=False, checksum=checksum))

    def start_download(self, ticket: Ticket, target: np.ndarray, payload: np.ndarray) -> None:
        """The target reads as NaN until the wait that covers the command, so that a missing wait shows."""
        self.stop_watching(target)
        target[:] = UNWRITTEN_BYTE
        self._start(Transfer(ticket, target, host_address(target), is_download=True, payload=payload))

    def stop_watching(self, memory: np.ndarray) -> None:
        """A copy is about to change `memory`, and that must not count against the host."""
        for transfer in self.in_flight(memory):
            self._end_watch(transfer)

    def settle(self) -> list[Transfer]:
        """Deliver the downloads that the host has waited for. Return the uploads whose source changed too soon."""
        if not (self._transfers or self._changed_early):
            return []
        for key, transfer in list(self._transfers.items()):
            if transfer.ticket.is_waited_for:
                self._end(key)
        changed, self._changed_early = self._changed_early, []
        return changed

    def _start(self, transfer: Transfer) -> None:
        # A repeat takes the place of the earlier copy, so a loop with no wait holds one buffer and not thousands.
        key = (transfer.ticket.lane, transfer.address, len(transfer.memory), transfer.is_download)
        if earlier := self._transfers.pop(key, None):
            self._end_watch(earlier)
        self._transfers[key] = transfer
        if len(self._transfers) > MAX_TRANSFERS:
            self._end(next(iter(self._transfers)))

    def _end(self, key: _Key) -> None:
        transfer = self._transfers.pop(key)
        self._end_watch(transfer)
        if transfer.payload is not None:
            transfer.memory[:] = transfer.payload

    def _end_watch(self, transfer: Transfer) -> None:
        if transfer.changed() and all(other.ticket.site != transfer.ticket.site for other in self._changed_early):
            self._changed_early.append(transfer)
        transfer.checksum = None
