"""Sub-ranges of a buffer with bounds of their own: a guard's scratch, or what a caching allocator hands out."""

from xpusim.device.memory.allocations import DeviceMemory
from xpusim.device.memory.buffer import Block, Buffer
from xpusim.device.memory.ranges import RangeMap


def mark(memory: DeviceMemory, buffer: Buffer, block: Block, padded_size: int = 0) -> Block:
    """Its bytes start unwritten. A pointer into the padding after it still counts as the block's."""
    memory.prepared.forget(buffer)
    if buffer.blocks is None:
        buffer.blocks = RangeMap()
    buffer.blocks.assign(block.start, block.start + max(block.size, padded_size), block)
    buffer.written.remove(block.start, block.start + block.size)
    buffer.version += 1
    if buffer.origins:
        buffer.origins.clear(block.start, block.start + block.size)
    return block


def release(memory: DeviceMemory, buffer: Buffer, block: Block, how: str, site: str) -> None:
    memory.prepared.forget(buffer)
    block.release = f"it was {how} at {site}"


def unmark(memory: DeviceMemory, buffer: Buffer, start: int, size: int) -> None:
    if buffer.blocks:
        memory.prepared.forget(buffer)
        buffer.blocks.clear(start, start + size)
