"""Vectors of 16 lanes. Operands arrive in the core's registers, in order, and the result is left in the first.

Kernels load whole vectors past their valid data, so a lane may be unwritten. That is no error: the lane is marked,
and so is whatever is computed or stored from it.
"""

from enum import IntEnum

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.access import data_of, note_move, note_write, read_bits, write_element
from xpusim.kernels.cluster.buffers import is_reachable
from xpusim.kernels.cluster.layout import (
    ALL_LANES,
    ELEMENT_MASK,
    LANES,
    NEVER_WRITTEN,
    REGISTER_WORDS,
    VECTOR_BYTES,
    VECTOR_OPS,
    Element,
    Record,
    Use,
)
from xpusim.kernels.cluster.numbers import decode, encode
from xpusim.kernels.cluster.raw import (
    Service,
    address_of,
    buffer_of,
    copy_bytes,
    element_bytes,
    element_of,
    int32_at,
    moved,
    offset_of,
    subroutine,
)
from xpusim.kernels.cluster.unwritten import set_unwritten
from xpusim.kernels.cluster.wide import Operation, compute_lanes


class Masking(IntEnum):
    """What becomes of a lane whose bit is clear in the mask."""

    ZERO = 0
    HOLD = 1


@inline
def _register(core: Record, index: int) -> int:
    return address_of(core) + 4 * REGISTER_WORDS * index


@inline
def _as_lanes(pointer: int, converts: int) -> int:
    """A pointer to the lanes as memory holds them: raw words, or floats that are converted."""
    return pointer if converts and element_of(pointer) < Element.int8 else pointer & ~ELEMENT_MASK | Element.float32


@inline
def _lanes_through_last(mask: int) -> int:
    count = LANES
    while count and not mask >> count - 1 & 1:
        count -= 1
    return count


@subroutine
def _load_lanes(core: Record, site: int, space: int, pointer: int, mask: int) -> None:
    lanes, size = int32_at(_register(core, 0)), element_bytes(pointer)
    # It only has to start inside its buffer.
    if not is_reachable(core, site, Use.READ, pointer, size if mask else 0, space, LANES * size):
        return
    data, inside = data_of(core, pointer), (buffer_of(core, pointer).size - offset_of(pointer)) // size
    is_whole = mask == ALL_LANES and size == 4 and inside >= LANES
    if is_whole and note_move(core, site, pointer, VECTOR_BYTES):
        copy_bytes(_register(core, 0), data, VECTOR_BYTES)
        return
    for lane in range(LANES):
        if not mask >> lane & 1:
            lanes[lane] = 0
        elif lane >= inside or not note_move(core, site, moved(pointer, lane * size), size):
            lanes[lane] = -1
            lanes[LANES] |= 1 << lane
        else:
            lanes[lane] = decode(pointer, read_bits(data + lane * size, size))


@subroutine
def _store_lanes(core: Record, site: int, space: int, masking: int, pointer: int, mask: int) -> None:
    lanes, size = int32_at(_register(core, 0)), element_bytes(pointer)
    stored = mask if masking == Masking.HOLD else ALL_LANES
    if not is_reachable(core, site, Use.WRITE, pointer, _lanes_through_last(stored) * size, space, LANES * size):
        return
    if mask == ALL_LANES and size == 4 and not lanes[LANES]:
        note_write(core, site, pointer, VECTOR_BYTES, _register(core, 0))
        copy_bytes(data_of(core, pointer), _register(core, 0), VECTOR_BYTES)
        return
    for lane in range(LANES):
        if stored >> lane & 1:
            element = moved(pointer, lane * size)
            write_element(core, site, element, encode(pointer, 1, lanes[lane]) if mask >> lane & 1 else 0)
            if (lanes[LANES] & mask) >> lane & 1:
                for byte in range(size):
                    set_unwritten(core, moved(element, byte), NEVER_WRITTEN)


@Service
def load_vector(core: Record, site: int, space: int, converts: int, pointer: int, mask: int) -> int:
    core.counts[VECTOR_OPS] += 1
    pointer, mask = _as_lanes(pointer, converts), mask & ALL_LANES
    int32_at(_register(core, 0))[LANES] = 0
    _load_lanes(core, site, space, pointer, mask)
    return 0


@Service
def store_vector(core: Record, site: int, space: int, converts: int, masking: int, pointer: int, mask: int) -> int:
    core.counts[VECTOR_OPS] += 1
    pointer, mask = _as_lanes(pointer, converts), mask & ALL_LANES
    _store_lanes(core, site, space, masking, pointer, mask)
    return 0


@inline
def _compute(core: Record, element: int, operation: int, masking: int, mask: int) -> int:
    core.counts[VECTOR_OPS] += 1
    left, third = int32_at(_register(core, 0)), _register(core, 2)
    compared = compute_lanes(_register(core, 0), operation, element == Element.float32)
    if operation >= Operation.eq:
        return compared
    left[LANES] |= int32_at(_register(core, 1))[LANES] | (int32_at(third)[LANES] if operation == Operation.mac else 0)
    if mask & ALL_LANES != ALL_LANES:
        held = int32_at(third)
        for lane in range(LANES):
            if not mask >> lane & 1:
                left[lane] = held[lane] if masking == Masking.HOLD else 0
        left[LANES] = left[LANES] & mask | (held[LANES] & ~mask if masking == Masking.HOLD else 0)
    return 0


@inline
def _fill_first(core: Record, bits: int) -> None:
    lanes = int32_at(_register(core, 0))
    for lane in range(LANES):
        lanes[lane] = bits
    lanes[LANES] = 0


@Service
def vector_with_vector(core: Record, site: int, element: int, operation: int, masking: int, mask: int) -> int:
    return _compute(core, element, operation, masking, mask)


@Service
def scalar_with_vector(
    core: Record, site: int, element: int, operation: int, masking: int, is_float: int, word: int, mask: int
) -> int:
    _fill_first(core, encode(element, is_float, word))
    return _compute(core, element, operation, masking, mask)


@Service
def fill_vector(core: Record, site: int, element: int, value: int) -> int:
    core.counts[VECTOR_OPS] += 1
    _fill_first(core, encode(element, 0, value))
    return 0


COUNTED_SERVICES = (load_vector, store_vector, vector_with_vector, scalar_with_vector, fill_vector)
"""Each call is one vector instruction, which the caller tallies on its line."""
