"""A kernel's pointers into global memory: those that it is given, and those that it loads."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from xpusim.checks.pointers import claim
from xpusim.device.calls import Call
from xpusim.device.memory.addresses import slot_of, slot_size
from xpusim.device.memory.buffer import Buffer
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent
from xpusim.kernels.cluster.layout import Element, Use

_ANY_USE = Use.READ | Use.WRITE


@dataclass(slots=True)
class PointerArgument:
    """The bytes of an allocation that one pointer may reach, and where in them it points."""

    name: str
    element: Element
    buffer: Buffer
    offset: int
    start: int
    stop: int
    slack: int
    uses: int
    """`Use` bits."""


Argument = PointerArgument | int | bytes
"""An integer is the word that the kernel gets. For bytes, such as a struct's, it gets the host's address of a copy."""


_declared: ContextVar[Sequence[Claim]] = ContextVar("declared", default=())


@contextlib.contextmanager
def held_to(claims: Sequence[Claim]) -> Iterator[None]:
    """While an operator's wrapper runs, its kernels' arguments stay in the declared extents and write no input."""
    token = _declared.set(claims)
    try:
        yield
    finally:
        _declared.reset(token)


def pointer_argument(call: Call, device: int, name: str, element: Element, address: int) -> PointerArgument | int:
    """Check a device address, which may be null."""
    if not address:
        return int(element)
    pointer = _checked(call, device, name, element, address)
    if not (declared := _declared.get()):
        return pointer
    buffer, offset = pointer.buffer, pointer.offset
    if around := [each for each in declared if each.buffer is buffer and each.offset <= offset <= each.stop]:
        pointer.start, pointer.stop = min(each.offset for each in around), max(each.stop for each in around)
        pointer.slack = buffer.reserved - pointer.stop
        if not any(each.extent.writes for each in around):
            pointer.uses = Use.READ
    return pointer


def _checked(call: Call, device: int, name: str, element: Element, address: int) -> PointerArgument:
    place = claim(call, Extent(name, "none", 0, 1 << (element & 3)), address, device)
    buffer = place.buffer
    block = buffer.blocks.at(place.offset) if buffer.blocks else None
    start, stop = (block.start, block.start + block.size) if block else (0, buffer.size)
    return PointerArgument(name, element, buffer, place.offset, start, stop, buffer.reserved - stop, _ANY_USE)


def loaded_pointer(call: Call, device: int, name: str, address: int) -> tuple[PointerArgument, range]:
    """Check an address that a kernel has found in memory. The range has the others that need no check of their own."""
    if buffer := call.state.memory.live.get(slot_of(address)):
        # If it has strayed off either end, the machine says so at the access.
        address = min(max(address, buffer.address), buffer.address + buffer.size - 1)
    pointer = _checked(call, device, name, Element.uint8, address)
    buffer, start = pointer.buffer, slot_of(address)
    stop = start + slot_size(address)
    for first, last, _ in buffer.blocks.overlapping(0, buffer.size) if buffer.blocks else ():
        for edge in (first, last):
            if 0 < edge <= pointer.offset:
                start = buffer.address + edge
            elif pointer.offset < edge < buffer.size:
                return pointer, range(start, buffer.address + edge)
    return pointer, range(start, stop)
