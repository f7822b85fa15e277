"""Device addresses: unique across the process, never reused, and impossible for the host to map.

Each allocation gets a slot of its own, a power of two in size, and sits well inside it, so a pointer
that strays a little off either end still names it. The top byte of an address is the log of its slot's size,
which makes finding the slot one shift. With that byte and bit 55 set, x86-64 and Arm both fault on it.
"""

import bisect
import functools
from collections import defaultdict

HOST_BUFFER = -1
"""The address that stands for a host buffer passed where a device pointer belongs."""

_SIZE_SHIFT = 56
_DEVICE_BIT = 1 << 55
_SMALLEST_SLOT_BITS = 22

_issued: dict[int, int] = defaultdict(int)
# For each slot size: (first slot, simulation) for each run of slots that went to one simulation.
_owners: dict[int, list[tuple[int, int]]] = defaultdict(list)


def new_address(size: int, simulation: int) -> int:
    slot_bits = max(size.bit_length() + 1, _SMALLEST_SLOT_BITS)
    slot = _issued[slot_bits]
    _issued[slot_bits] += 1
    owners = _owners[slot_bits]
    if not owners or owners[-1][1] != simulation:
        owners.append((slot, simulation))
    # Only after 2**55 bytes' worth of slots of one size does the numbering wrap.
    return slot_bits << _SIZE_SHIFT | _DEVICE_BIT | (slot << slot_bits) % _DEVICE_BIT | 1 << slot_bits - 2


@functools.lru_cache(maxsize=4096)  # A short-lived buffer is looked up about ten times.
def slot_of(address: int) -> int:
    """A key that is the same for every address in one slot, and no slot's key for any other integer."""
    slot_bits = address >> _SIZE_SHIFT & 63
    return address >> slot_bits << slot_bits


def slot_size(address: int) -> int:
    return 1 << (address >> _SIZE_SHIFT & 63)


def owner_of(address: int) -> int | None:
    """The simulation that was given this address, or None if it is no device address."""
    slot_bits = address >> _SIZE_SHIFT
    if slot_bits not in _owners or not address & _DEVICE_BIT:
        return None
    slot = address % _DEVICE_BIT >> slot_bits
    if slot >= _issued[slot_bits]:
        return None
    owners = _owners[slot_bits]
    return owners[bisect.bisect_right(owners, slot, key=lambda run: run[0]) - 1][1]
