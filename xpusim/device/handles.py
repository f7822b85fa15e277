"""The streams, events and communicators of a simulation, by the opaque numbers that programs hold."""

import itertools
from collections import OrderedDict
from typing import Any

from xpusim.device.memory.allocations import REMEMBERED_FREES

# Unique across the process, and neither host nor device addresses.
_handles = itertools.count(0x7F00_0000_0000_0010, 16)


class Handles:
    def __init__(self, first_stream_id: int) -> None:
        self.live: dict[int, Any] = {}
        self.destroyed_at: OrderedDict[int, str] = OrderedDict()
        self.stream_ids = itertools.count(first_stream_id)
        self.event_ids = itertools.count()

    def add(self, thing: object) -> int:
        handle = next(_handles)
        self.live[handle] = thing
        return handle

    def remove(self, handle: int, site: str) -> None:
        del self.live[handle]
        self.destroyed_at[handle] = site
        if len(self.destroyed_at) > REMEMBERED_FREES:
            self.destroyed_at.popitem(last=False)
