"""Pointers into memory that is not, or is no longer, the program's to use."""

from typing import NoReturn

from xpusim.device.calls import Call, Refused
from xpusim.device.memory.addresses import HOST_BUFFER, owner_of
from xpusim.device.memory.buffer import Block
from xpusim.device.memory.extent import Extent, first_byte_within
from xpusim.device.memory.ranges import RangeMap


def refuse_pointer(call: Call, argument: str, address: int) -> NoReturn:
    """Say why an address lies in no live buffer."""
    if address == 0:
        raise Refused(f"{argument} is null")
    owner = owner_of(address)
    if owner is None:
        what = "a host buffer" if address == HOST_BUFFER else f"{address:#x}, which is not in device memory"
        call.refuse("host-pointer", argument, f"{argument} must be a device pointer, but is {what}")
    if owner != call.state.id:
        foreign = f"{argument} points into the memory of another simulation, or of one that has ended"
        call.refuse("invalid-handle", argument, foreign)
    call.refuse("use-after-free", argument, f"{argument} points into a freed buffer", *call.state.memory.fate(address))


def flag_bad_free(call: Call, address: int) -> None:
    """Say why an address that is being freed lies in no live buffer."""
    owner = owner_of(address)
    if owner is None:
        call.flag("invalid-free", "ptr", "ptr is not a device pointer")
    elif owner != call.state.id:
        call.refuse("invalid-handle", "ptr", "ptr points into the memory of another simulation")
    else:
        again = "ptr points into a buffer that is already freed"
        call.flag("double-free", "ptr", again, *call.state.memory.fate(address))


def live_block(call: Call, blocks: RangeMap[Block], extent: Extent, offset: int) -> Block | None:
    """The block that the pointer is in, if it is live. Reaching a released one is flagged."""
    block = blocks.at(offset) or _released_block_in_reach(blocks, extent, offset)
    if block and block.release:
        what = f"{extent.name} points into a released {block.what}"
        call.flag("use-after-free", extent.name, what, block.describe(), block.release)
        return None
    return block


def _released_block_in_reach(blocks: RangeMap[Block], extent: Extent, offset: int) -> Block | None:
    for start, stop, block in blocks.overlapping(offset, offset + extent.span):
        if block.release and first_byte_within(extent, offset, start, stop) is not None:
            return block
    return None
