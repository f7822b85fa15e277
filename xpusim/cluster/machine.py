"""The host memory behind a launch: the cores, their stacks and on-chip memories, and the global memory in reach."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from xpusim.cluster.shadows import OnChipMemory, PagePool
from xpusim.device.memory.buffer import UNWRITTEN_BYTE, Buffer, untouched_bytes
from xpusim.device_api.dtypes import storage_type
from xpusim.kernels.cluster import footprint, layout, scheduler
from xpusim.kernels.cluster.footprint import Mark
from xpusim.kernels.cluster.layout import Element, Need, Space
from xpusim.kernels.cluster.pages import learn_gaps
from xpusim.kernels.cluster.raw import Service
from xpusim.kernels.cluster.stacks import STACK_BYTES, prepare_stack
from xpusim.schema.work import ClusterWork, CoreWork

_LOCAL_BUFFERS = layout.BUFFER_IDS - layout.FIRST_LOCAL


@dataclass(slots=True)
class PointerArgument:
    """The bytes of an allocation that one pointer argument may reach, and where in them it points."""

    name: str
    element: Element
    buffer: Buffer
    offset: int
    start: int
    stop: int
    slack: int
    uses: int
    """`Use` bits."""


Argument = PointerArgument | int
"""An integer is the word that the kernel gets."""


@functools.cache
def callable_from_python(service: Service) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * service.arity)(service.compiled.address)


def _address(array: np.ndarray) -> int:
    return array.ctypes.data


class GlobalMemory:
    """The part of one allocation that the arguments in it cover."""

    def __init__(self, index: int, pointers: Sequence[PointerArgument], first_entry: int) -> None:
        self.index, self.buffer = index, pointers[0].buffer
        self.start = min(pointer.start for pointer in pointers)
        self.stop = max(pointer.stop for pointer in pointers)
        self.data = self.buffer.contents()[self.start : self.stop]
        self.entries = range(first_entry, first_entry + -(-len(self.data) // layout.PAGE_BYTES))
        """Its part of the page table."""

    def record(self) -> tuple[int, ...]:
        has_gaps = not self.buffer.written.covers(self.start, self.stop)
        return _address(self.data), len(self.data), self.entries.start, has_gaps

    def gaps(self, start: int, stop: int) -> np.ndarray:
        """A row of start and stop for each run of the range that was unwritten before the launch."""
        gaps = self.buffer.written.gaps(self.start + start, self.start + stop)
        return np.fromiter(itertools.chain.from_iterable(gaps), np.int64).reshape(-1, 2) - self.start


class Machine:
    """It serves one launch at a time. After a trap its stacks are in the middle of a kernel, so it serves no more."""

    def __init__(self, core_count: int, local_bytes: int, shared_bytes: int) -> None:
        self.shape = core_count, local_bytes, shared_bytes
        self._state = np.zeros(1, layout.MACHINE)
        self.state = self._state[0]
        self.address = _address(self._state)
        self.cores = np.zeros(core_count, layout.CORE)
        self.first_core = _address(self.cores)
        self._buffers = np.zeros(layout.FIRST_LOCAL, layout.BUFFER)
        self._local_buffers = np.zeros((core_count, _LOCAL_BUFFERS), layout.BUFFER)
        self._incidents = np.zeros(layout.MAX_INCIDENTS, layout.INCIDENT)
        self._arguments = np.zeros(layout.FIRST_SHARED, np.int64)
        self._allocations = np.zeros(layout.FIRST_SHARED, layout.ALLOCATION)
        self._memories = np.zeros(Space.GLOBAL, layout.MEMORY)
        sizes = {Space.LOCAL: core_count * local_bytes, Space.SHARED: shared_bytes}
        self._on_chip = [OnChipMemory(self._memories[space : space + 1], size) for space, size in sizes.items()]
        self._pages = PagePool(self.state, self.address)
        self.globals: list[GlobalMemory] = []

        transfer_bytes = layout.MAX_IN_FLIGHT * layout.TRANSFER.itemsize
        self._transfers, self._stacks = (
            untouched_bytes(core_count * transfer_bytes),
            untouched_bytes(core_count * STACK_BYTES),
        )
        indices = np.arange(core_count)
        self.cores["machine"], self.cores["index"] = self.address, indices
        self.cores["buffers"] = _address(self._local_buffers) + indices * self._local_buffers.strides[0]
        self.cores["transfers"] = _address(self._transfers) + indices * transfer_bytes
        self.cores["first_context"] = _address(self._stacks) + indices * STACK_BYTES
        for index, stack in enumerate(self.cores["first_context"].tolist()):
            core = self.first_core + index * layout.CORE.itemsize
            prepare_stack(stack, scheduler.serve_forever.compiled.address, core)

        tables = {
            "cores": self.cores,
            "memories": self._memories,
            "allocations": self._allocations,
            "buffers": self._buffers,
            "arguments": self._arguments,
            "incidents": self._incidents,
        }
        for name, table in tables.items():
            self.state[name] = _address(table)
        self.state["local_bytes"] = local_bytes
        self._idle_state = self._state.tobytes()

    def load(self, arguments: Sequence[Argument], **launch: object) -> None:
        """`launch` gives the fields of `layout.MACHINE` that describe one."""
        self._state.view(np.uint8)[:] = memoryview(self._idle_state)
        for name, value in launch.items():
            self.state[name] = value
        by_buffer: dict[Buffer, list[PointerArgument]] = {}
        for argument in arguments:
            if isinstance(argument, PointerArgument):
                by_buffer.setdefault(argument.buffer, []).append(argument)
        memories: dict[Buffer, GlobalMemory] = {}
        entry_count = 0
        for index, (buffer, pointers) in enumerate(by_buffer.items()):
            memory = memories[buffer] = GlobalMemory(Space.GLOBAL + index, pointers, entry_count)
            self._allocations[index], entry_count = memory.record(), memory.entries.stop
        self.globals = list(memories.values())
        self._pages.begin_launch(entry_count)
        for index, argument in enumerate(arguments):
            if isinstance(argument, PointerArgument):
                memory, size = memories[argument.buffer], argument.stop - argument.start
                place = memory.index, argument.start - memory.start, size, argument.slack
                self._buffers[index + 1] = (*place, argument.uses, 0, 0, 0)
                offset = argument.offset - argument.start
                argument = offset << layout.OFFSET_SHIFT | index + 1 << layout.BUFFER_SHIFT | argument.element
            self._arguments[index] = argument

    def unload(self) -> None:
        self._pages.end_launch()
        self.globals.clear()

    def run_compiled(self) -> None:
        run_slice = callable_from_python(scheduler.run_slice)
        while run_slice(self.first_core) != scheduler.FINISHED:
            self.meet_need()

    def meet_need(self) -> None:
        """Supply what the running core waits for, if anything."""
        state = self.state
        need = int(state["need"])
        if need == Need.SPARE_PAGES:
            self._pages.add_spares()
        elif need == Need.GAPS:
            memory = self.globals[int(state["asked_memory"]) - Space.GLOBAL]
            learn_gaps(self.address, memory.gaps(int(state["asked_start"]), int(state["asked_stop"])))

    def incidents(self) -> np.ndarray:
        return self._incidents[: self.state["incident_count"]]

    def work(self) -> ClusterWork:
        state = self.state
        clusters, cores, busy_cores = int(state["cluster_count"]), int(state["core_count"]), int(state["busy_cores"])
        slowest, total = CoreWork(*state["slowest"].tolist()), CoreWork(*state["total"].tolist())
        return ClusterWork(
            clusters, cores, busy_cores, int(state["local_peak"]), int(state["shared_peak"]), slowest, total
        )

    def bytes_moved(self, argument_index: int) -> tuple[int, int]:
        """Read and written through one pointer argument."""
        return self._buffers[argument_index + 1].item()[-2:]

    def touched(self, memory: GlobalMemory, written: bool) -> np.ndarray:
        """A row of start and stop for each run of the memory's bytes."""
        return self._marked(memory, Mark.WRITTEN if written else Mark.READ)

    def left_unwritten(self, memory: GlobalMemory) -> np.ndarray:
        """Like `touched`, for the runs that the kernel wrote with bytes that were unwritten."""
        return self._marked(memory, Mark.LEFT_UNWRITTEN)

    def _marked(self, memory: GlobalMemory, mark: Mark) -> np.ndarray:
        entries = self._pages.used_entries(memory.entries)
        return footprint.marked_edges(self.address, memory.index, entries, int(mark)).reshape(-1, 2)

    def undo_writes(self) -> None:
        footprint.undo_writes(self.address)

    def peek(self, names: Mapping[int, str], core: int, pointer: int) -> tuple[str, np.ndarray]:
        """Where a pointer points, and a copy of its buffer from there on. Unwritten elements read as all ones."""
        buffer_id, offset = pointer >> layout.BUFFER_SHIFT & layout.BUFFER_MASK, pointer >> layout.OFFSET_SHIFT
        is_local = buffer_id >= layout.FIRST_LOCAL
        buffer = self._local_buffers[core, buffer_id - layout.FIRST_LOCAL] if is_local else self._buffers[buffer_id]
        dtype, memory = storage_type(Element(pointer & layout.ELEMENT_MASK).name), buffer["memory"]
        count = max(buffer["size"] - offset, 0) // dtype.itemsize if offset >= 0 and buffer["uses"] else 0
        part = slice(buffer["start"] + offset, buffer["start"] + offset + count * dtype.itemsize)
        if memory < Space.GLOBAL:
            chip = self._on_chip[memory]
            contents = np.where(chip.flags[part] & layout.UNWRITTEN, np.uint8(UNWRITTEN_BYTE), chip.data[part])
        else:
            contents = self._global_contents(self.globals[memory - Space.GLOBAL], int(part.start), int(part.stop))
        space = Space(min(memory, Space.GLOBAL)).name.lower()
        return f"{space} {dtype} {names.get(buffer_id, 'null')} + {offset // dtype.itemsize}", contents.view(dtype)

    def _global_contents(self, memory: GlobalMemory, start: int, stop: int) -> np.ndarray:
        data = memory.data[start:stop]
        is_unwritten = np.zeros(len(data), bool)
        layers = (
            (memory.gaps(start, stop), True),
            (self.touched(memory, True), False),
            (self.left_unwritten(memory), True),
        )
        for runs, value in layers:
            for run_start, run_stop in np.maximum(runs - start, 0).tolist():
                is_unwritten[run_start:run_stop] = value
        return np.where(is_unwritten, np.uint8(UNWRITTEN_BYTE), data)
