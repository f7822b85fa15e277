"""The host memory behind a launch: the cores, their stacks and on-chip memories, and the global memory in reach."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from xpusim.device.memory.buffer import Buffer, untouched_bytes
from xpusim.device_api.dtypes import storage_type
from xpusim.kernels.cluster import layout, scheduler
from xpusim.kernels.cluster.layout import Element, Space
from xpusim.kernels.cluster.races import COARSEST_GRAIN, forget_global_accesses, touched_edges
from xpusim.kernels.cluster.raw import Service
from xpusim.kernels.cluster.stacks import STACK_BYTES, prepare_stack
from xpusim.schema.work import ClusterWork, CoreWork

_COARSEST_CELL = 1 << COARSEST_GRAIN
# Mapping new pages takes as long as a small launch, so a few small shadows are kept for the next.
_REUSED_SHADOW_BYTES, _REUSED_SHADOWS = 1 << 20, 8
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


class Shadow:
    """What the checks keep on up to `capacity` bytes of a memory: flags, former contents, and two stamps for each."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity = capacity + -capacity % _COARSEST_CELL + _COARSEST_CELL
        pages = untouched_bytes(18 * capacity)
        self.flags, self.undo = pages[:capacity], pages[capacity : 2 * capacity]
        self._address = _address(pages)

    def record(self, data: np.ndarray, can_undo: bool) -> tuple[int, ...]:
        flags, undo, writers, readers = (self._address + part * self.capacity for part in (0, 1, 2, 10))
        return _address(data), flags, undo * can_undo, writers, readers, len(data), COARSEST_GRAIN, len(data), 0, False


class Memory:
    def __init__(self, data: np.ndarray, shadow: Shadow) -> None:
        self.data, self.shadow = data, shadow


class GlobalMemory(Memory):
    """The part of one allocation that the arguments in it cover."""

    def __init__(self, index: int, pointers: Sequence[PointerArgument], spare_shadows: list[Shadow]) -> None:
        self.index, self.buffer = index, pointers[0].buffer
        self.start = min(pointer.start for pointer in pointers)
        stop = max(pointer.stop for pointer in pointers)
        if stop - self.start > _REUSED_SHADOW_BYTES:
            shadow = Shadow(stop - self.start)
        else:
            shadow = spare_shadows.pop() if spare_shadows else Shadow(_REUSED_SHADOW_BYTES)
        self.gaps = self.buffer.written.gaps(self.start, stop)
        for gap_start, gap_stop in self.gaps:
            shadow.flags[gap_start - self.start : gap_stop - self.start] = layout.CAME_UNWRITTEN
        super().__init__(self.buffer.contents()[self.start : stop], shadow)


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
        self._memory_records = np.zeros(Space.GLOBAL + layout.FIRST_SHARED, layout.MEMORY)
        self._on_chip = [
            Memory(untouched_bytes(size), Shadow(size)) for size in (core_count * local_bytes, shared_bytes)
        ]
        self._memory_records[: Space.GLOBAL] = [each.shadow.record(each.data, can_undo=False) for each in self._on_chip]
        self._spare_shadows: list[Shadow] = []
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

        tables = {"memories": self._memory_records, "buffers": self._buffers, "arguments": self._arguments}
        for name, table in (tables | {"cores": self.cores, "incidents": self._incidents}).items():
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
        self.globals = [
            GlobalMemory(index, pointers, self._spare_shadows)
            for index, pointers in enumerate(by_buffer.values(), Space.GLOBAL)
        ]
        memories = {memory.buffer: memory for memory in self.globals}
        for memory in self.globals:
            self._memory_records[memory.index] = memory.shadow.record(memory.data, can_undo=True)
        for index, argument in enumerate(arguments):
            if isinstance(argument, PointerArgument):
                memory, size = memories[argument.buffer], argument.stop - argument.start
                place = memory.index, argument.start - memory.start, size, argument.slack
                self._buffers[index + 1] = (*place, argument.uses, 0, 0, 0)
                offset = argument.offset - argument.start
                argument = offset << layout.OFFSET_SHIFT | index + 1 << layout.BUFFER_SHIFT | argument.element
            self._arguments[index] = argument

    def unload(self) -> None:
        forget_global_accesses(int(self.state["memories"]), len(self.globals))
        for memory in self.globals:
            if len(memory.data) <= _REUSED_SHADOW_BYTES:
                if memory.gaps or self.got_unwritten(memory):
                    memory.shadow.flags[: len(memory.data)] = 0
                self._spare_shadows.append(memory.shadow)
        del self._spare_shadows[_REUSED_SHADOWS:], self.globals[:]

    def run_compiled(self) -> None:
        run_slice = callable_from_python(scheduler.run_slice)
        while run_slice(self.first_core) != scheduler.FINISHED:
            pass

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
        return touched_edges(int(self.state["memories"]), memory.index, written).reshape(-1, 2)

    def got_unwritten(self, memory: GlobalMemory) -> bool:
        return bool(self._memory_records[memory.index]["got_unwritten"])

    def undo_writes(self) -> None:
        for memory in self.globals:
            for start, stop in self.touched(memory, written=True).tolist():
                memory.data[start:stop] = memory.shadow.undo[start:stop]

    def peek(self, names: Mapping[int, str], core: int, pointer: int) -> tuple[str, np.ndarray]:
        """Where a pointer points, and a copy of its buffer from there on. Unwritten elements read as all ones."""
        buffer_id, offset = pointer >> layout.BUFFER_SHIFT & layout.BUFFER_MASK, pointer >> layout.OFFSET_SHIFT
        is_local = buffer_id >= layout.FIRST_LOCAL
        buffer = self._local_buffers[core, buffer_id - layout.FIRST_LOCAL] if is_local else self._buffers[buffer_id]
        dtype, memory = storage_type(Element(pointer & layout.ELEMENT_MASK).name), buffer["memory"]
        count = max(buffer["size"] - offset, 0) // dtype.itemsize if offset >= 0 and buffer["uses"] else 0
        part = slice(buffer["start"] + offset, buffer["start"] + offset + count * dtype.itemsize)
        holder = [*self._on_chip, *self.globals][memory]
        contents = np.where(holder.shadow.flags[part] & layout.UNWRITTEN, np.uint8(0xFF), holder.data[part]).view(dtype)
        space = Space(min(memory, Space.GLOBAL)).name.lower()
        return f"{space} {dtype} {names.get(buffer_id, 'null')} + {offset // dtype.itemsize}", contents
