"""A context's workspace, and the scratch that is carved from it."""

from dataclasses import dataclass

from xpusim.device import blocks
from xpusim.device.calls import Call, Refused, require
from xpusim.device.memory.buffer import Block, Buffer
from xpusim.device.state import State
from xpusim.device_api.arena import locate
from xpusim.device_api.arguments import Pointer, as_address, as_integer
from xpusim.device_api.codes import Error_t
from xpusim.device_api.runtime.memory import release_in_stream_order
from xpusim.schema.records import Memory

ALIGNMENT = 64
SCRATCH = "scratch of a ctx_guard"
_GUARD_ENDED = "released when its ctx_guard ended"


@dataclass(slots=True, eq=False)
class Arena:
    """The memory that a workspace has been given, used as a stack."""

    address: int
    size: int
    owned: bool
    top: int = 0


@dataclass(slots=True)
class Scratch:
    address: int
    block: Block | None = None
    """None if it is an allocation of its own."""
    arena: Arena | None = None

    def release(self, call: Call) -> None:
        """In stream order: the work already issued stays valid, and races with nothing."""
        if self.arena:
            self.arena.top = self.address - self.arena.address
        if self.block is None:
            release_in_stream_order(call, self.address, _GUARD_ENDED)
        elif buffer := call.state.memory.buffer_at(self.address):
            blocks.release(call, buffer, self.block, _GUARD_ENDED)
            for history in buffer.histories.values():
                history.forget(self.block.start, self.block.start + self.block.size)


class Workspace:
    """What a context has of one memory."""

    def __init__(self, state: State, device: int, memory: Memory) -> None:
        self.state = state
        self._device = device
        self._memory = memory
        self._arena: Arena | None = None
        self._default_size = state.profile.api.workspace_bytes if memory == "main" else 0

    @property
    def address(self) -> int | None:
        return self._arena.address if self._arena else None

    @property
    def size(self) -> int:
        return self._arena.size if self._arena else self._default_size

    def resize(self, call: Call, size: int) -> None:
        """Swap its memory for an allocation of its own."""
        old = call.state.memory.buffer_at(self._arena.address) if self._arena and self._arena.owned else None
        if old and size <= old.reserved + call.state.memory.allocators[self._device, self._memory].stats().free:
            self.detach(call)  # The new one may need its room. Otherwise a refusal leaves it in place.
        arena = Arena(self.allocate(call, size, "workspace").address, size, owned=True) if size else None
        self.detach(call)
        self._arena = arena

    def allocate(self, call: Call, size: int, what: str) -> Buffer:
        memory = call.state.memory
        buffer = memory.allocate(size, self._device, self._memory, call.site, may_leak=False, what=what)
        if buffer is None:
            raise Refused(memory.explain_exhaustion(size, self._device, self._memory), Error_t.NO_ENOUGH_WORKSPACE)
        return buffer

    def detach(self, call: Call) -> None:
        arena, self._arena, self._default_size = self._arena, None, 0
        if arena and (buffer := call.state.memory.buffer_at(arena.address)):
            blocks.unmark(call, buffer, arena.address - buffer.address, arena.size)
            if arena.owned:
                release_in_stream_order(call, arena.address, "released with its context's workspace")

    def carve(self, call: Call, size: int) -> Scratch | None:
        """Scratch from the workspace, if it has room."""
        arena = self._arena
        if arena is None or arena.top + size > arena.size:
            return None
        address = arena.address + arena.top
        padded = min(-(-size // ALIGNMENT) * ALIGNMENT, arena.size - arena.top)
        scratch = Scratch(address, blocks.mark(call, *locate(call, address, size), size, SCRATCH, padded), arena)
        arena.top += padded
        return scratch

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
            if self._arena and call.state.memory.buffer_at(self._arena.address) is buffer:
                self._arena.owned = False  # The new setting decides what becomes of it.
        self.detach(call)
        self._arena = arena
