"""Outputs that share bytes with another argument of their call."""

from xpusim.device.calls import Call
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import first_shared_byte


def check_overlap(call: Call, output: Claim, other: Claim, may_coincide: bool) -> bool:
    """Flag an output that shares bytes with `other`, and say whether it does."""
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
