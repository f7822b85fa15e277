"""The host memory in which the checks of a launch keep their notes on the device's memories."""

import numpy as np

from xpusim.device.memory.buffer import untouched_bytes
from xpusim.kernels.cluster.layout import MEMORY, PAGE_BYTES, Record
from xpusim.kernels.cluster.pages import close_pages
from xpusim.kernels.cluster.races import COARSEST_GRAIN

# The bytes of each part of a shadow for one byte of memory.
_PARTS = {"flags": 1, "undo": 1, "writers": 8, "readers": 8}
_BYTES_PER_BYTE = sum(_PARTS.values())
_COARSEST_CELL = 1 << COARSEST_GRAIN
_PAGES_PER_BATCH = 128
_DATA_SKEW = 1344


def _lay_out_shadows(records: np.ndarray, capacity: int) -> np.ndarray:
    """Give each `MEMORY` record a shadow for `capacity` bytes, and return the memory that holds them."""
    shadows = untouched_bytes(len(records) * _BYTES_PER_BYTE * capacity)
    addresses = shadows.ctypes.data + np.arange(len(records)) * _BYTES_PER_BYTE * capacity
    for part, size in _PARTS.items():
        records[part] = addresses
        addresses += size * capacity
    return shadows


class OnChipMemory:
    """The local memory of all the cores, the shared memory, or that of all the groups. `record` is its array of one."""

    def __init__(self, record: np.ndarray, size: int) -> None:
        # At the same offset in their pages, a store to the flags would delay a load of the data.
        self.data = untouched_bytes(_DATA_SKEW + size)[_DATA_SKEW:]
        self.flags = _lay_out_shadows(record, size + -size % _COARSEST_CELL + _COARSEST_CELL)[:size]
        record["data"], record["undo"] = self.data.ctypes.data, 0  # Nothing in it outlives a launch.
        record["size"], record["low"], record["grain"] = size, size, COARSEST_GRAIN


class _Batch:
    """Spare pages."""

    def __init__(self) -> None:
        self._records = np.zeros(_PAGES_PER_BATCH, MEMORY)
        self._shadows = _lay_out_shadows(self._records, PAGE_BYTES)
        self.address = self._records.ctypes.data


class PagePool:
    """The page table and the shadows of global memory, which a launch takes a page at a time and leaves all zero."""

    def __init__(self, state: Record, machine_address: int) -> None:
        self._state, self._machine_address = state, machine_address
        # Mapping memory takes as long as a small launch, so the first batch and the table serve every launch.
        self._batches = [_Batch()]
        self._map_table(_PAGES_PER_BATCH)

    def _map_table(self, entries: int) -> None:
        self._table, self._used = untouched_bytes(16 * entries).view(np.int64).reshape(2, entries)
        self._addresses = self._table.ctypes.data, self._used.ctypes.data

    def begin_launch(self) -> None:
        self._state.page_table, self._state.used_entries = self._addresses
        self._offer(self._batches[0])

    def make_room(self, entries: int) -> None:
        """The table may grow in the middle of a launch."""
        if entries > len(self._table):
            table, used = self._table, self._used[: self._state.used_entry_count]
            self._map_table(2 * entries)
            self._table[used], self._used[: len(used)] = table[used], used
            self._state.page_table, self._state.used_entries = self._addresses

    def add_spares(self) -> None:
        self._batches.append(_Batch())
        self._offer(self._batches[-1])

    def _offer(self, batch: _Batch) -> None:
        self._state.spare_pages, self._state.spare_page_count = batch.address, _PAGES_PER_BATCH

    def used_entries(self) -> np.ndarray:
        """Those of the pages that the launch has touched, in order."""
        used = self._used[: self._state.used_entry_count]
        used.sort()
        return used

    def end_launch(self) -> None:
        close_pages(self._machine_address)
        del self._batches[1:]
