"""Extents that leave their buffer, or their block of it."""

from xpusim.device.calls import Call
from xpusim.device.memory.buffer import Block, Buffer
from xpusim.device.memory.extent import Extent
from xpusim.schema.text import byte_count


def flag_overrun(call: Call, extent: Extent, buffer: Buffer, offset: int) -> None:
    """One that stays inside the last page may go on, as it would on the card."""
    report = call.flag if offset >= 0 and offset + extent.span <= buffer.reserved else call.refuse
    report("out-of-bounds", extent.name, _describe_overrun(extent, offset, buffer.size), buffer.describe())
    if not call.state.settings.timing_only:
        call.state.memory.prepared.forget(buffer)
        buffer.back_whole_pages()


def check_block_bounds(call: Call, extent: Extent, block: Block, offset: int) -> None:
    if offset + extent.span > block.start + block.size:
        overrun = _describe_overrun(extent, offset - block.start, block.size)
        call.flag("out-of-bounds", extent.name, overrun, block.describe())


def _describe_overrun(extent: Extent, offset: int, size: int) -> str:
    verb = {"write": "writes", "update": "updates"}.get(extent.use, "reads")
    needs = f"the call {verb} {extent.span} bytes of {extent.name}" + (f" ({extent.origin})" if extent.origin else "")
    if offset < 0:
        return f"{needs}, but the pointer is {-offset} bytes before the start"
    there = max(size - offset, 0)
    start = f" from byte {offset} on" if offset else ""
    return f"{needs}, but only {there} are there{start}: {byte_count(offset + extent.span - size)} past the end"
