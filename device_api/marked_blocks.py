"""Lets a caching allocator show xpusim the blocks that it carves from one allocation.

Without this an overrun from one block into the next is invisible, because both lie in the same buffer.
"""

from xpusim.checks.lifetime import refuse_pointer
from xpusim.device.calls import HOUSEKEEPING_CODES, Call, last_error, perform, require
from xpusim.device.memory import blocks
from xpusim.device.memory.buffer import Block, Buffer
from xpusim.device.releases import perform_release
from xpusim.device_api.arguments import Pointer, as_address
from xpusim.device_api.runtime.memory import byte_count
from xpusim.schema.errors import InvalidArgument

_BLOCK = "block"


def mark_block(ptr: Pointer, size: int) -> None:
    """Give `size` bytes inside an allocation bounds of their own, and make them unwritten."""
    _check(perform("mark_block", HOUSEKEEPING_CODES, _mark, ptr, size)[0])


def release_block(ptr: Pointer) -> None:
    """End the block that starts at `ptr`. Until its bytes are marked again, using them is a `use-after-free`."""
    perform_release("release_block", HOUSEKEEPING_CODES, _release, ptr)


def clear_blocks(ptr: Pointer) -> None:
    """Forget every block of the allocation that `ptr` points into, so that it can be used whole."""
    _check(perform("clear_blocks", HOUSEKEEPING_CODES, _clear, ptr)[0])


def locate(call: Call, pointer: Pointer, size: int = 1) -> tuple[Buffer, int]:
    """The live buffer that holds all `size` bytes at `pointer`, and their offset."""
    address = as_address("ptr", pointer)
    buffer = call.state.memory.buffer_at(address) or refuse_pointer(call, "ptr", address)
    offset = address - buffer.address
    if offset < 0 or offset + size > buffer.size:
        call.refuse("out-of-bounds", "ptr", f"{size} bytes from byte {offset} are not all there", buffer.describe())
    return buffer, offset


def _check(code: int) -> None:
    if code:
        raise InvalidArgument(last_error())


def _mark(call: Call, ptr: Pointer, size: int) -> None:
    size = byte_count(size)
    buffer, offset = locate(call, ptr, size)
    for _, _, other in buffer.blocks.overlapping(offset, offset + size) if buffer.blocks else ():
        require(other.release, f"these {size} bytes overlap a live block: {other.describe()}")
    blocks.mark(call.state.memory, buffer, Block(offset, size, _BLOCK, call.site))


def _release(call: Call, ptr: Pointer) -> None:
    buffer, offset = locate(call, ptr)
    block = buffer.blocks.at(offset) if buffer.blocks else None
    if block is None or block.start != offset or block.what != _BLOCK:
        call.flag("invalid-free", "ptr", "ptr is not the start of a marked block", buffer.describe())
    elif block.release:
        call.flag("double-free", "ptr", "ptr is a block that is already released", block.describe(), block.release)
    else:
        blocks.release(call.state.memory, buffer, block, "released", call.site)


def _clear(call: Call, ptr: Pointer) -> None:
    buffer, _ = locate(call, ptr)
    blocks.unmark(call.state.memory, buffer, 0, buffer.reserved)
