"""Checks a call's device pointers against the allocations, and notes what the call did to them."""

from collections.abc import Sequence
from typing import NoReturn

import msgspec

from xpusim.device.calls import Call, Refused
from xpusim.device.memory.addresses import owner_of, slot_of
from xpusim.device.memory.buffer import Block, Buffer
from xpusim.device.memory.extent import Extent, first_shared_byte
from xpusim.device.memory.ranges import Range, RangeMap
from xpusim.schema.records import Access
from xpusim.schema.text import byte_count

HOST_BUFFER = -1
"""The address that stands for a host buffer passed where a device pointer belongs."""


class Claim(msgspec.Struct, gc=False):
    """An argument's extent at a checked place in a live buffer."""

    extent: Extent
    buffer: Buffer
    offset: int
    stop: int

    @property
    def is_misaligned(self) -> bool:
        return self.offset % self.extent.element_bytes != 0


def refuse_pointer(call: Call, argument: str, address: int) -> NoReturn:
    """Say why an address lies in no live buffer."""
    memory = call.state.memory
    if address == 0:
        raise Refused(f"{argument} is null")
    owner = owner_of(address)
    if owner is None:
        what = "a host buffer" if address == HOST_BUFFER else f"{address:#x}, which is not in device memory"
        call.refuse("host-pointer", argument, f"{argument} must be a device pointer, but is {what}")
    if owner != call.state.id:
        call.refuse(
            "invalid-handle",
            argument,
            f"{argument} points into the memory of another simulation, or of one that has ended",
        )
    call.refuse("use-after-free", argument, f"{argument} points into a freed buffer", *memory.history(address))


def claim(call: Call, extent: Extent, address: int, device: int) -> Claim:
    """Check that the extent at `address` is live, aligned, in bounds and on `device`."""
    buffer = call.state.memory.live.get(slot_of(address)) or refuse_pointer(call, extent.name, address)
    offset = address - buffer.address
    stop = offset + extent.span
    if buffer.device != device:
        where = f"{extent.name} is on device {buffer.device}, but the call runs on device {device}"
        call.flag("wrong-device", extent.name, where, buffer.describe())
    if buffer.blocks and (block := buffer.blocks.at(offset) or _released_block_in_reach(buffer.blocks, extent, offset)):
        _check_block(call, extent, offset, block)
    if offset < 0 or stop > buffer.size:
        report = call.flag if offset >= 0 and stop <= buffer.reserved else call.refuse
        report("out-of-bounds", extent.name, describe_overrun(extent, offset, buffer.size), buffer.describe())
        if not call.state.settings.timing_only:
            buffer.back_whole_pages()
            call.state.memory.bindings.forget(buffer)
    if offset % extent.element_bytes:
        where = f"{extent.name} is at byte {offset} of its buffer, which is no multiple of {extent.element_bytes}"
        call.flag("misaligned", extent.name, where, buffer.describe())
    return Claim(extent, buffer, offset, stop)


def _released_block_in_reach(blocks: RangeMap[Block], extent: Extent, offset: int) -> Block | None:
    for start, stop, block in blocks.overlapping(offset, offset + extent.span):
        if block.release and first_shared_byte(extent, offset, Extent("", "read", stop - start), start) is not None:
            return block
    return None


def _check_block(call: Call, extent: Extent, offset: int, block: Block) -> None:
    if block.release:
        what = f"{extent.name} points into a released {block.what}"
        call.flag("use-after-free", extent.name, what, block.describe(), block.release)
    elif offset + extent.span > block.start + block.size:
        overrun = describe_overrun(extent, offset - block.start, block.size)
        call.flag("out-of-bounds", extent.name, overrun, block.describe())


def describe_overrun(extent: Extent, offset: int, size: int) -> str:
    verb = {"write": "writes", "update": "updates"}.get(extent.use, "reads")
    needs = f"the call {verb} {extent.span} bytes of {extent.name}" + (f" ({extent.origin})" if extent.origin else "")
    if offset < 0:
        return f"{needs}, but the pointer is {-offset} bytes before the start"
    there = max(size - offset, 0)
    start = f" from byte {offset} on" if offset else ""
    return f"{needs}, but only {there} are there{start}: {byte_count(offset + extent.span - size)} past the end"


def check_overlap(call: Call, output: Claim, other: Claim, may_coincide: bool) -> bool:
    """Flag an output that shares bytes with another argument, and say whether it does."""
    if output.buffer is not other.buffer:
        return False
    if may_coincide and (output.offset, output.stop) == (other.offset, other.stop):
        return False
    shared = first_shared_byte(output.extent, output.offset, other.extent, other.offset)
    if shared is not None:
        what = f"the output {output.extent.name} overlaps {other.extent.name} from byte {shared} of their buffer"
        allowed = ["the two may coincide exactly, but not in part"] if may_coincide else []
        call.flag("overlap", output.extent.name, what, *allowed, output.buffer.describe())
    return shared is not None


def unwritten_runs(claim: Claim) -> list[Range]:
    written = claim.buffer.written
    if written.covers(claim.offset, claim.stop):
        return []
    return [gap for run in claim.extent.runs(claim.offset) for gap in written.gaps(*run)]


def describe_unwritten(claim: Claim, gaps: Sequence[Range]) -> tuple[str, str]:
    extent, buffer, offset = claim.extent, claim.buffer, claim.offset
    total = extent.touched_bytes // extent.element_bytes
    missing = -(-sum(stop - start for start, stop in gaps) // extent.element_bytes)
    unit = "byte" if extent.element_bytes == 1 else "value"
    first = (gaps[0][0] - offset) // extent.element_bytes
    what = f"only {total - missing} of {total} {unit}s of {extent.name} were written"
    origin = f" ({extent.origin})" if extent.origin else ""
    holder = (buffer.blocks and buffer.blocks.at(offset)) or buffer
    return f"{what}{origin}, and the first unwritten is {unit} {first}", holder.describe()


def check_written(call: Call, claim: Claim) -> None:
    """Flag a read of bytes that nothing has written. If the call may go on, they read as NaN."""
    if gaps := unwritten_runs(claim):
        call.flag("uninitialized-read", claim.extent.name, *describe_unwritten(claim, gaps))
        if not call.state.settings.timing_only:
            claim.buffer.poison(gaps)


def mark_written(claim: Claim) -> None:
    written = claim.buffer.written
    if claim.extent.run_bytes is None:
        written.add(claim.offset, claim.stop)
    elif not written.covers(claim.offset, claim.stop):
        for start, stop in claim.extent.runs(claim.offset):
            written.add(start, stop)


def access_record(claim: Claim) -> Access:
    extent, buffer = claim.extent, claim.buffer
    return Access(extent.name, buffer.id, extent.touched_bytes, extent.mode, claim.offset, buffer.memory)
