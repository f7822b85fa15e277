"""Addresses: the integers on which a language such as C does its own arithmetic, and that it keeps in memory.

A tagged address is a tag, a buffer's id and a biased offset, so it keeps its buffer however far it strays. Any other
is taken for the device's. The host checks such a one when it is first used, and binds its allocation to a buffer.
"""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.incidents import leave_core
from xpusim.kernels.cluster.layout import BUFFER_MASK, BUFFER_SHIFT, FIRST_LOADED, OFFSET_SHIFT, Need, Record, Space
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_at,
    buffer_id_of,
    buffer_of,
    element_of,
    int64_at,
    machine_of,
    offset_of,
    subroutine,
)

ID_SHIFT = 40
BIAS = 1 << ID_SHIFT - 1
TAG_SHIFT = ID_SHIFT + BUFFER_MASK.bit_length()
TAG = 1 << 54
"""Above every host address, and below every device address."""
_NEAR_NULL = 1 << 16


def buffer_address(buffer_id: int) -> int:
    """The tagged address of a buffer's first byte, which a compiler can take as a constant."""
    return TAG | buffer_id << ID_SHIFT | BIAS


@inline
def is_tagged(address: int) -> bool:
    return address >> TAG_SHIFT == TAG >> TAG_SHIFT


@inline
def untagged(address: int) -> int:
    """The pointer, with no element yet."""
    return (address & 2 * BIAS - 1) - BIAS << OFFSET_SHIFT | (address >> ID_SHIFT & BUFFER_MASK) << BUFFER_SHIFT


@subroutine
def resolve(core: Record, site: int, address: int, element: int) -> int:
    """The pointer for any address. A plain core has to call again if this leaves a need."""
    if is_tagged(address):
        return untagged(address) | element
    if -_NEAR_NULL < address < _NEAR_NULL:
        return address << OFFSET_SHIFT | element
    machine = machine_of(core)
    while True:
        ranges = int64_at(machine.loaded_ranges)
        for index in range(machine.loaded_count - 1, -1, -1):
            if ranges[2 * index] <= address < ranges[2 * index + 1]:
                machine.need = Need.NOTHING
                offset = address - buffer_at(machine.buffers, FIRST_LOADED + index).address
                return offset << OFFSET_SHIFT | FIRST_LOADED + index << BUFFER_SHIFT | element
        machine.need, machine.asked_address, machine.asked_site = Need.POINTER, address, site
        if not machine.entry:
            return element
        leave_core(core)


@Service
def pointer_at(core: Record, site: int, like: int, address: int) -> int:
    return resolve(core, site, address, element_of(like))


@Service
def tagged_address(core: Record, site: int, pointer: int) -> int:
    """Null stays 0."""
    buffer_id = buffer_id_of(pointer)
    return (TAG | buffer_id << ID_SHIFT | BIAS if buffer_id else 0) + offset_of(pointer)


@Service
def device_address(core: Record, site: int, address: int) -> int:
    """What the host knows a tagged address in global memory by. Any other address stays as it is."""
    if not is_tagged(address):
        return address
    buffer = buffer_of(core, untagged(address))
    return buffer.address + offset_of(untagged(address)) if buffer.memory >= Space.GLOBAL else address
