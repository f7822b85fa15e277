"""Sub-ranges of a buffer with bounds of their own: a guard's scratch, or what a caching allocator hands out."""

from xpusim.device.calls import Call
from xpusim.device.memory.buffer import Block, Buffer
from xpusim.device.memory.ranges import RangeMap


def mark(call: Call, buffer: Buffer, start: int, size: int, what: str, padded_size: int = 0) -> Block:
    """Its bytes start unwritten. A pointer into the padding after it still counts as the block's."""
    block = Block(start, size, what, call.site)
    if buffer.blocks is None:
        buffer.blocks = RangeMap()
    buffer.blocks.assign(start, start + max(size, padded_size), block)
    buffer.written.remove(start, start + size)
    call.state.memory.bindings.forget(buffer)
    return block


def release(call: Call, buffer: Buffer, block: Block, how: str) -> None:
    block.release = f"it was {how} at {call.site}"
    call.state.memory.bindings.forget(buffer)


def unmark(call: Call, buffer: Buffer, start: int, size: int) -> None:
    if buffer.blocks:
        buffer.blocks.clear(start, start + size)
        call.state.memory.bindings.forget(buffer)
