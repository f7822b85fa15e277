"""A context's workspace, and the scratch that is carved from it."""

from dataclasses import dataclass, field

from xpusim.device import allocating
from xpusim.device.calls import Call, Refused, require
from xpusim.device.memory import blocks
from xpusim.device.memory.buffer import Block, Buffer
from xpusim.device.memory.history import History
from xpusim.device.state import State
from xpusim.device_api.arguments import Pointer, as_address, as_integer
from xpusim.device_api.marked_blocks import locate
from xpusim.schema.codes import Error_t
from xpusim.schema.records import Memory

ALIGNMENT = 64
_SCRATCH = "scratch of a ctx_guard"
_GUARD_ENDED = "released when its ctx_guard ended"


@dataclass(slots=True, eq=False)
class Arena:
    """The memory of a workspace, used as a stack."""

    address: int | None
    """None for a default workspace that no program has asked for. Each scratch is then an allocation of its own."""
    size: int
    owned: bool
    top: int = 0
    history: History = field(default_factory=History)
    """Shared by those separate allocations, so that they race as they would if they reused the same bytes."""


@dataclass(slots=True)
class Scratch:
    buffer: Buffer
    block: Block | None = None
    """None if it is the whole buffer."""
    arena: Arena | None = None
    place: int = 0
    """Where in the arena it lies."""

    @property
    def address(self) -> int:
        return self.buffer.address + (self.block.start if self.block else 0)

    def release(self, call: Call) -> None:
        """In stream order: the work already issued stays valid, and races only with the next user of its bytes."""
        buffer, block = self.buffer, self.block
        if self.arena:
            self.arena.top = self.place
        if block:
            blocks.release(call.state.memory, buffer, block, _GUARD_ENDED, call.site)
            buffer.history.release(block.start, block.start + block.size)
        else:
            buffer.history.release(self.place, self.place + buffer.size)
            allocating.release_in_stream_order(call, buffer.address, _GUARD_ENDED)


def mark_scratch(call: Call, address: int, size: int, padded_size: int = 0) -> Scratch:
    """Make scratch of `size` bytes inside an existing allocation, with bounds of their own."""
    buffer, offset = locate(call, address, size)
    block = Block(offset, size, _SCRATCH, call.site)
    return Scratch(buffer, blocks.mark(call.state.memory, buffer, block, padded_size))


class Workspace:
    """A context's workspace in one kind of memory."""

    def __init__(self, state: State, device: int, memory: Memory) -> None:
        self.state = state
        self._device = device
        self._memory = memory
        self._arena = Arena(None, state.profile.api.workspace_bytes, owned=True) if memory == "main" else None

    @property
    def address(self) -> int | None:
        return self._arena.address if self._arena else None

    @property
    def size(self) -> int:
        return self._arena.size if self._arena else 0

    def make_real(self, call: Call) -> None:
        """Give the default workspace its allocation."""
        assert self._arena is not None
        buffer = self._allocate(call, self.size, "workspace")
        self._arena.address, buffer.history = buffer.address, self._arena.history

    def resize(self, call: Call, size: int) -> None:
        """Swap its memory for an allocation of its own."""
        old = self._buffer(call) if self._arena and self._arena.owned else None
        if old and size <= old.reserved + call.state.memory.allocators[self._device, self._memory].stats().free:
            self.detach(call)  # The new one may need its room. Otherwise a refusal leaves it in place.
        arena = Arena(self._allocate(call, size, "workspace").address, size, owned=True) if size else None
        self.detach(call)
        self._arena = arena

    def detach(self, call: Call) -> None:
        arena, buffer, self._arena = self._arena, self._buffer(call), None
        if arena and arena.address and buffer:
            blocks.unmark(call.state.memory, buffer, arena.address - buffer.address, arena.size)
            if arena.owned:
                allocating.release(call, buffer, "released with its context's workspace")

    def carve(self, call: Call, size: int) -> Scratch | None:
        """Scratch from the workspace, if it has room."""
        arena = self._arena
        if arena is None or arena.top + size > arena.size:
            return None
        padded = min(-(-size // ALIGNMENT) * ALIGNMENT, arena.size - arena.top)
        if arena.address is None:
            scratch = self.scratch_outside(call, size)
            scratch.buffer.history, scratch.buffer.history_offset = arena.history, arena.top
        else:
            scratch = mark_scratch(call, arena.address + arena.top, size, padded)
        scratch.arena, scratch.place = arena, arena.top
        arena.top += padded
        return scratch

    def scratch_outside(self, call: Call, size: int) -> Scratch:
        """An allocation of its own, which shares no bytes with earlier scratch."""
        return Scratch(self._allocate(call, size, _SCRATCH))

    def attach(self, call: Call, ptr: Pointer, size: int, free_at_destruction: bool) -> None:
        if call.state is not self.state:
            call.refuse("invalid-handle", "ctx", "the context belongs to another simulation")
        address, size = as_address("ptr", ptr), as_integer("size", size)
        require(size >= 0, f"size is {size}; it cannot be negative")
        arena = None
        if address or size:
            buffer, offset = locate(call, address, size)
            require(offset % ALIGNMENT == 0, f"ptr is at byte {offset} of its buffer, so not aligned to {ALIGNMENT}")
            require(not (offset and free_at_destruction), "an interior pointer cannot be freed at destruction")
            if buffer.device != self._device:
                where = f"ptr is on device {buffer.device}, but the context is on device {self._device}"
                call.flag("wrong-device", "ptr", where, buffer.describe())
            arena = Arena(address, size, bool(free_at_destruction))
            if self._arena and self._buffer(call) is buffer:
                self._arena.owned = False  # The new setting decides what becomes of it.
        self.detach(call)
        self._arena = arena

    def _buffer(self, call: Call) -> Buffer | None:
        return call.state.memory.buffer_at(self.address or 0)

    def _allocate(self, call: Call, size: int, what: str) -> Buffer:
        buffer = allocating.allocate(call, size, self._device, self._memory, may_leak=False, what=what)
        if buffer is None:
            reason = call.state.memory.explain_exhaustion(size, self._device, self._memory)
            raise Refused(reason, Error_t.NO_ENOUGH_WORKSPACE)
        return buffer
