"""Turns a device pointer into a claim, by way of every check that needs only the pointer."""

from xpusim.checks.bounds import check_block_bounds, flag_overrun
from xpusim.checks.lifetime import live_block, refuse_pointer
from xpusim.device.calls import Call
from xpusim.device.memory.addresses import slot_of
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent


def claim(call: Call, extent: Extent, address: int, device: int) -> Claim:
    """Check that the extent at `address` is live, on `device`, in bounds and aligned."""
    buffer = call.state.memory.live.get(slot_of(address)) or refuse_pointer(call, extent.name, address)
    offset = address - buffer.address
    stop = offset + extent.span
    if buffer.device != device:
        where = f"{extent.name} is on device {buffer.device}, but the call runs on device {device}"
        call.flag("wrong-device", extent.name, where, buffer.describe())
    if buffer.blocks and (block := live_block(call, buffer.blocks, extent, offset)):
        check_block_bounds(call, extent, block, offset)
    if offset < 0 or stop > buffer.size:
        flag_overrun(call, extent, buffer, offset)
    if offset % extent.element_bytes:
        where = f"{extent.name} is at byte {offset} of its buffer, which is no multiple of {extent.element_bytes}"
        call.flag("misaligned", extent.name, where, buffer.describe())
    return Claim(extent, buffer, offset, stop)
