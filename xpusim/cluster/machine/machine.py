"""The host memory behind a launch: the cores, their stacks and on-chip memories, and the global memory in reach."""

import ctypes
import functools
import itertools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xpusim.cluster.machine.arguments import Argument, PointerArgument
from xpusim.cluster.machine.description import LineTable
from xpusim.cluster.machine.diagnosis import Incident
from xpusim.cluster.machine.shadows import OnChipMemory, PagePool
from xpusim.cluster.machine.tallies import Tallies
from xpusim.device.memory.buffer import UNWRITTEN_BYTE, Buffer, start_of, untouched_bytes
from xpusim.device_api.dtypes import storage_type
from xpusim.kernels.cluster import footprint, layout, scheduler
from xpusim.kernels.cluster.footprint import Mark
from xpusim.kernels.cluster.layout import Element, Need, Problem, Space, Status
from xpusim.kernels.cluster.pages import learn_gaps
from xpusim.kernels.cluster.raw import Service
from xpusim.kernels.cluster.stacks import STACK_BYTES, prepare_stack
from xpusim.schema.work import ClusterWork, CoreWork

# Were the cores' workspaces whole pages apart, they would all compete for the same few sets of the host's caches.
_SKEW_BYTES, _SKEW_RECORDS, _HOST_PAGE = 320, 8, 4096
_OWN_BUFFERS = layout.BUFFER_IDS - layout.FIRST_GROUP + _SKEW_RECORDS
_FIRST_GLOBAL, _MARKS = int(Space.GLOBAL), len(Mark)
_USUAL_EDGES = 64
# All their fields are words, and packing those is quicker than giving NumPy a tuple.
_ALLOCATION, _BUFFER = (struct.Struct(f"{record.itemsize // 8}q") for record in (layout.ALLOCATION, layout.BUFFER))
MAX_LOADED_POINTERS = layout.FIRST_SHARED - layout.FIRST_LOADED


class Shape(NamedTuple):
    """Of one cluster."""

    cores: int
    local_bytes: int
    shared_bytes: int
    groups: int
    group_bytes: int


@functools.cache
def callable_from_python(service: Service) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * service.arity)(service.compiled.address)


class GlobalMemory:
    """An allocation that the kernel has a pointer into."""

    def __init__(self, index: int, buffer: Buffer, first_entry: int) -> None:
        self.index, self.buffer, self.data = index, buffer, buffer.contents()
        self.entries = range(first_entry, first_entry + -(-buffer.size // layout.PAGE_BYTES))
        """Its part of the page table."""
        self.has_gaps = False
        """Whether any byte that the pointers reach is unwritten."""
        self.buffer_ids: list[int] = []
        """The ids of the pointers' buffers."""

    def gaps(self, start: int, stop: int) -> np.ndarray:
        """A row of start and stop for each run of the range that was unwritten before the launch."""
        gaps = self.buffer.written.gaps(start, stop)
        return np.fromiter(itertools.chain.from_iterable(gaps), np.int64).reshape(-1, 2)


class Footprint(NamedTuple):
    """What a launch has done to one allocation. Each is the start and the stop of each run, in the order of `Mark`."""

    read: np.ndarray
    written: np.ndarray
    left_unwritten: np.ndarray


class Machine:
    """It serves one launch at a time. After a trap its stacks are in the middle of a kernel, so it serves no more."""

    def __init__(self, shape: Shape) -> None:
        self.shape, core_count = shape, shape.cores
        self._state = np.zeros(1, layout.MACHINE)
        self.state = layout.fields_of(self._state)[0]
        self.address = start_of(self._state)
        self.cores = np.zeros(core_count, layout.CORE)
        self.first_core = start_of(self.cores)
        self._buffers = np.zeros(layout.FIRST_LOCAL, layout.BUFFER)
        own_buffers = untouched_bytes(core_count * _OWN_BUFFERS * layout.BUFFER.itemsize)
        self._own_buffers = own_buffers.view(layout.BUFFER).reshape(core_count, -1)
        self._incidents = np.zeros(layout.MAX_INCIDENTS, layout.INCIDENT)
        self._arguments = np.zeros(layout.FIRST_LOADED, np.int64)
        self._allocations = np.zeros(layout.FIRST_SHARED, layout.ALLOCATION)
        self._loaded_ranges = np.zeros((MAX_LOADED_POINTERS, 2), np.int64)
        self._group_clocks = np.zeros((layout.MAX_GROUPS, layout.MAX_GROUPS), np.int64)
        self._buffer_fields, self._allocation_fields = map(layout.fields_of, (self._buffers, self._allocations))
        self._memories = np.zeros(Space.GLOBAL, layout.MEMORY)
        local_stride = shape.local_bytes + _SKEW_BYTES
        sizes = {
            Space.LOCAL: core_count * local_stride,
            Space.SHARED: shape.shared_bytes,
            Space.GROUP: shape.groups * shape.group_bytes,
        }
        self._on_chip = [OnChipMemory(self._memories[space : space + 1], size) for space, size in sizes.items()]
        self._pages = PagePool(self.state, self.address)
        self._tallies = Tallies(self.state, self.cores)
        self.globals: list[GlobalMemory] = []
        self.pointers: dict[int, PointerArgument] = {}
        """By the id of each one's buffer."""
        self._global_of: dict[Buffer, GlobalMemory] = {}
        self._structs: list[np.ndarray] = []
        self._bind_loaded: Callable[[int, int], None] | None = None

        transfer_bytes = (layout.MAX_IN_FLIGHT + _SKEW_RECORDS) * layout.TRANSFER.itemsize
        self._transfers = untouched_bytes(core_count * transfer_bytes)
        self.stacks = untouched_bytes(core_count * STACK_BYTES)
        indices = np.arange(core_count)
        self.cores["machine"], self.cores["index"] = self.address, indices
        self.cores["buffers"] = start_of(self._own_buffers) + indices * self._own_buffers.strides[0]
        self.cores["transfers"] = start_of(self._transfers) + indices * transfer_bytes
        self.cores["local_data"], self.cores["local_flags"] = self._memories[["data", "flags"]][Space.LOCAL]
        self.cores["local_start"], self.cores["unfenced_low"] = indices * local_stride, layout.NOWHERE
        first_stack, serve = start_of(self.stacks), scheduler.serve_forever.compiled.address
        self._stack_records = np.zeros(core_count, layout.STACK)
        self._stack_records["first_context"] = [
            prepare_stack(first_stack + index * STACK_BYTES, index * _SKEW_BYTES % _HOST_PAGE, serve, self.first_core)
            for index in range(core_count)
        ]
        self.cores["stack"] = start_of(self._stack_records) + indices * layout.STACK.itemsize

        tables = {
            "cores": self.cores,
            "memories": self._memories,
            "allocations": self._allocations,
            "buffers": self._buffers,
            "arguments": self._arguments,
            "incidents": self._incidents,
            "loaded_ranges": self._loaded_ranges,
            "group_clocks": self._group_clocks,
        }
        for name, table in tables.items():
            setattr(self.state, name, start_of(table))
        self.state.local_bytes = shape.local_bytes
        self.state.group_count, self.state.group_bytes = shape.groups, shape.group_bytes
        self._state_bytes, self._idle_state = self._state.view(np.uint8).data, self._state.tobytes()

    def load(
        self, arguments: Sequence[Argument], bind_loaded: Callable[[int, int], None], lines: LineTable, **launch: object
    ) -> None:
        """`launch` gives the fields of `layout.MACHINE` that describe one.

        `bind_loaded(address, site)` is called for a device address that the kernel has found in memory. It answers with
        `add_loaded` or `halt`.
        """
        self._state_bytes[:] = self._idle_state
        for name, value in launch.items():
            setattr(self.state, name, value)
        self._bind_loaded = bind_loaded
        self._pages.begin_launch()
        self._tallies.begin_launch(lines)
        for index, argument in enumerate(arguments):
            if isinstance(argument, PointerArgument):
                self._bind(index + 1, argument)
                offset = argument.offset - argument.start
                argument = offset << layout.OFFSET_SHIFT | index + 1 << layout.BUFFER_SHIFT | argument.element
            elif isinstance(argument, bytes):
                self._structs.append(np.frombuffer(argument, np.uint8).copy())
                argument = start_of(self._structs[-1])
            self._arguments[index] = argument

    def _bind(self, buffer_id: int, pointer: PointerArgument) -> None:
        buffer = pointer.buffer
        if not (memory := self._global_of.get(buffer)):
            first_entry = self.globals[-1].entries.stop if self.globals else 0
            memory = self._global_of[buffer] = GlobalMemory(_FIRST_GLOBAL + len(self.globals), buffer, first_entry)
            self.globals.append(memory)
            self._pages.make_room(memory.entries.stop)
        memory.has_gaps = memory.has_gaps or not buffer.written.covers(pointer.start, pointer.stop)
        allocation = start_of(memory.data), buffer.size, memory.entries.start, memory.has_gaps
        _ALLOCATION.pack_into(self._allocation_fields, (memory.index - _FIRST_GLOBAL) * _ALLOCATION.size, *allocation)
        place = memory.index, pointer.start, pointer.stop - pointer.start, pointer.slack
        fields = *place, pointer.uses, 0, buffer.address + pointer.start, 0, 0, False  # As in layout.BUFFER.
        _BUFFER.pack_into(self._buffer_fields, buffer_id * _BUFFER.size, *fields)
        self.pointers[buffer_id] = pointer
        memory.buffer_ids.append(buffer_id)

    def add_loaded(self, pointer: PointerArgument, addresses: range) -> None:
        index = self.state.loaded_count
        self._bind(layout.FIRST_LOADED + index, pointer)
        self._loaded_ranges[index] = addresses.start, addresses.stop
        self.state.loaded_count = index + 1

    def halt(self) -> None:
        """Trap the core that has a need."""
        self.state.is_halted, self.state.need = True, Need.NOTHING
        self.cores["status"][self.state.running] = Status.TRAPPED

    def unload(self) -> None:
        self._pages.end_launch()
        for buffer_id in self.pointers:  # A wild address in a later launch may have this id.
            self._buffer_fields[buffer_id].uses = 0
        for table in (self.globals, self.pointers, self._global_of, self._structs):
            table.clear()
        self._bind_loaded = None

    def run_compiled(self) -> None:
        run_slice = callable_from_python(scheduler.run_slice)
        while run_slice(self.first_core) != scheduler.FINISHED:
            self.meet_need()

    def meet_need(self) -> None:
        """Supply what the running core waits for, if anything."""
        state = self.state
        need = state.need
        if need == Need.SPARE_PAGES:
            self._pages.add_spares()
        elif need == Need.GAPS:
            memory = self.globals[state.asked_memory - Space.GLOBAL]
            learn_gaps(self.address, memory.gaps(state.asked_start, state.asked_stop))
        elif need == Need.POINTER and self._bind_loaded:
            self._bind_loaded(state.asked_address, state.asked_site)

    def incidents(self) -> list[Incident]:
        """Without those that another one explains."""
        if not (count := self.state.incident_count):
            return []
        found = [Incident(Problem(problem), *rest) for problem, *rest in self._incidents[:count].tolist()]
        races = {each.site for each in found if each.problem is Problem.RACE}

        def is_explained(incident: Incident) -> bool:
            if incident.problem in (Problem.UNWRITTEN, Problem.UNSET):
                return bool(incident.follows_carry and self.state.raced_on_unwritten)
            return incident.problem is Problem.EQUAL_WRITES and incident.site in races

        return list(itertools.filterfalse(is_explained, found))

    def work(self) -> ClusterWork:
        state = self.state
        clusters, cores, busy_cores = state.cluster_count, state.core_count, state.busy_cores
        slowest, total = CoreWork(*state.slowest[:]), CoreWork(*state.total[:])
        peaks = state.local_peak, state.shared_peak
        return ClusterWork(clusters, cores, busy_cores, *peaks, slowest, total, self._tallies.work())

    def movers(self, memory: GlobalMemory) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
        """The name and the count of bytes of each pointer that has read the memory, and of each that has written it."""
        readers, writers = [], []
        for buffer_id in memory.buffer_ids:
            name, buffer = self.pointers[buffer_id].name, self._buffer_fields[buffer_id]
            if buffer.bytes_read:
                readers.append((name, buffer.bytes_read))
            if buffer.bytes_written:
                writers.append((name, buffer.bytes_written))
        return readers, writers

    def footprints(self) -> list[Footprint]:
        """One for each of the `globals`."""
        ends, edges = np.empty((len(self.globals), _MARKS), np.int64), np.empty(_USUAL_EDGES, np.int64)
        while not footprint.find_edges(self.address, self._pages.used_entries(), ends, edges):
            edges = np.empty(16 * len(edges), np.int64)
        found, start = [], 0
        for read, written, left in ends.tolist():
            found.append(Footprint(edges[start:read], edges[read:written], edges[written:left]))
            start = left
        return found

    def undo_writes(self) -> None:
        footprint.undo_writes(self.address)

    def peek(self, names: Mapping[int, str], core: int, pointer: int) -> tuple[str, np.ndarray]:
        """Where a pointer points, and a copy of its buffer from there on. Unwritten elements read as all ones."""
        buffer_id, offset = pointer >> layout.BUFFER_SHIFT & layout.BUFFER_MASK, pointer >> layout.OFFSET_SHIFT
        is_own = buffer_id >= layout.FIRST_GROUP
        workspace = (self.cores["buffers"][core] - start_of(self._own_buffers)) // self._own_buffers.strides[0]
        buffer = self._own_buffers[workspace, buffer_id - layout.FIRST_GROUP] if is_own else self._buffers[buffer_id]
        dtype, memory = storage_type(Element(pointer & layout.ELEMENT_MASK).name), buffer["memory"]
        count = max(buffer["size"] - offset, 0) // dtype.itemsize if offset >= 0 and buffer["uses"] else 0
        part = slice(buffer["start"] + offset, buffer["start"] + offset + count * dtype.itemsize)
        if memory < Space.GLOBAL:
            chip = self._on_chip[memory]
            contents = np.where(chip.flags[part] & layout.UNWRITTEN, np.uint8(UNWRITTEN_BYTE), chip.data[part])
        else:
            contents = self._global_contents(self.globals[memory - Space.GLOBAL], int(part.start), int(part.stop))
        space = Space(min(memory, Space.GLOBAL)).name.lower()
        name = self.pointers[buffer_id].name if buffer_id in self.pointers else names.get(buffer_id, "null")
        return f"{space} {dtype} {name} + {offset // dtype.itemsize}", contents.view(dtype)

    def _global_contents(self, memory: GlobalMemory, start: int, stop: int) -> np.ndarray:
        data, done = memory.data[start:stop], self.footprints()[memory.index - Space.GLOBAL]
        is_unwritten = np.zeros(len(data), bool)
        layers = (memory.gaps(start, stop), True), (done.written, False), (done.left_unwritten, True)
        for runs, value in layers:
            for run_start, run_stop in np.maximum(runs - start, 0).reshape(-1, 2).tolist():
                is_unwritten[run_start:run_stop] = value
        return np.where(is_unwritten, np.uint8(UNWRITTEN_BYTE), data)
