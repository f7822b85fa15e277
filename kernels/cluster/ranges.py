"""Ranges of bytes, for a language that knows their types itself. Its services take addresses, not pointers.

A `source` or a `target` is the host's address of the language's own copy of the bytes. A mask has bit `i` for byte
`i`. Only compiled kernels can call these, as they do not return to let the host meet a need.
"""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.access import data_of, note_move, note_use, note_write, reach, touch
from xpusim.kernels.cluster.addresses import is_tagged, resolve, untagged
from xpusim.kernels.cluster.flags import change_flags
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import (
    ANY_SPACE,
    CAME_UNWRITTEN,
    NEVER_WRITTEN,
    VECTOR_BYTES,
    VECTOR_OPS,
    Element,
    Problem,
    Record,
    Space,
    Use,
)
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_of,
    copy_bytes,
    int32_at,
    move_bytes,
    moved,
    offset_of,
    stage_of,
    subroutine,
    uint8_at,
)
from xpusim.kernels.cluster.unwritten import ALL_ONES, blank_unwritten, set_unwritten, unwritten_flags


@inline
def _pointer_to(core: Record, site: int, address: int, size: int) -> int:
    """Its element only sets the unit of the indices in findings."""
    element = (
        Element.int32 if size == 4 else Element.int16 if size == 2 else Element.int64 if size == 8 else Element.int8
    )
    return resolve(core, site, address, element)


@inline
def _fill(target: int, size: int, value: int) -> None:
    change_flags(target, size, 0, value)


@inline
def _run_length(mask: int, start: int, stop: int) -> int:
    """Of the bits that equal the one at `start`."""
    end = start + 1
    while end < stop and not (mask >> end ^ mask >> start) & 1:
        end += 1
    return end - start


@subroutine
def _load(core: Record, site: int, pointer: int, size: int, inside: int, wanted: int, target: int) -> int:
    """Bytes past those `inside` count as unwritten."""
    unwritten, start, loaded = 0, 0, uint8_at(target)
    while start < size:
        length, here = _run_length(wanted, start, inside if start < inside else size), moved(pointer, start)
        if not wanted >> start & 1:
            _fill(target + start, length, 0)
        elif start < inside and note_move(core, site, here, length):
            copy_bytes(target + start, data_of(core, here), length)
        else:
            for byte in range(start, start + length):
                if byte >= inside or unwritten_flags(core, moved(pointer, byte)):
                    loaded[byte] = ALL_ONES
                    unwritten |= 1 << byte
                else:
                    loaded[byte] = uint8_at(data_of(core, pointer))[byte]
        start += length
    return unwritten


@subroutine
def _store(core: Record, site: int, pointer: int, size: int, stored: int, unwritten: int, source: int) -> None:
    start = 0
    while start < size:
        length, here = _run_length(stored, start, size), moved(pointer, start)
        if stored >> start & 1:
            note_write(core, site, here, length, source + start)
            copy_bytes(data_of(core, here), source + start, length)
            for byte in range(start, start + length if unwritten else start):
                if unwritten >> byte & 1:
                    set_unwritten(core, moved(pointer, byte), NEVER_WRITTEN)
        start += length


@subroutine
def _read(core: Record, site: int, address: int, size: int, alignment: int) -> int:
    pointer = _pointer_to(core, site, address, size)
    is_inside = reach(core, site, Use.READ, pointer, size, ANY_SPACE, alignment) == size
    if is_inside and note_use(core, site, Use.READ, pointer, size):
        return data_of(core, pointer)
    _fill(stage_of(core), VECTOR_BYTES, ALL_ONES)
    return stage_of(core)


@subroutine
def _write(core: Record, site: int, address: int, size: int, alignment: int, source: int) -> None:
    pointer = _pointer_to(core, site, address, size)
    inside = reach(core, site, Use.WRITE, pointer, size, ANY_SPACE, alignment)
    if inside > 0:
        note_write(core, site, pointer, inside, source)
        copy_bytes(data_of(core, pointer), source, inside)


@Service
def read_range(core: Record, site: int, address: int, size: int, alignment: int) -> int:
    """The host's address of up to 64 bytes, good until the next service. If any is unwritten, that is a finding."""
    return _read(core, site, address, size, alignment)


@Service
def write_range(core: Record, site: int, address: int, size: int, alignment: int, source: int) -> int:
    """It does the store itself, since the check of races has to see the bytes."""
    _write(core, site, address, size, alignment, source)
    return 0


@Service
def read_word(core: Record, site: int, address: int) -> int:
    """The commonest `read_range`, of four aligned bytes. It gives their bits."""
    return int32_at(_read(core, site, address, 4, 4))[0]


@Service
def write_word(core: Record, site: int, address: int, bits: int) -> int:
    int32_at(stage_of(core))[0] = bits
    _write(core, site, address, 4, 4, stage_of(core))
    return 0


@Service
def load_marked(core: Record, site: int, address: int, size: int, alignment: int, target: int) -> int:
    """Load up to 64 bytes, and return the mask of the unwritten ones, which load as all ones and are no finding."""
    pointer = _pointer_to(core, site, address, size)
    return _load(
        core, site, pointer, size, reach(core, site, Use.READ, pointer, size, ANY_SPACE, alignment), -1, target
    )


@Service
def store_marked(core: Record, site: int, address: int, size: int, alignment: int, source: int, unwritten: int) -> int:
    """Store up to 64 bytes. Those in the mask become unwritten."""
    pointer = _pointer_to(core, site, address, size)
    _store(
        core, site, pointer, reach(core, site, Use.WRITE, pointer, size, ANY_SPACE, alignment), -1, unwritten, source
    )
    return 0


@Service
def load_vector_bytes(core: Record, site: int, space: int, address: int, wanted: int, target: int) -> int:
    """`load_marked` as a vector instruction. It only has to start in its buffer, and bytes not `wanted` load as 0."""
    core.counts[VECTOR_OPS] += 1
    pointer = _pointer_to(core, site, address, VECTOR_BYTES)
    room = max(min(buffer_of(core, pointer).size - offset_of(pointer), VECTOR_BYTES), 1) if wanted else 0
    inside = reach(core, site, Use.READ, pointer, room, space, VECTOR_BYTES)
    return _load(core, site, pointer, VECTOR_BYTES, inside, wanted, target)


@Service
def store_vector_bytes(
    core: Record, site: int, space: int, address: int, stored: int, source: int, unwritten: int
) -> int:
    """`store_marked` as a vector instruction, which leaves the bytes that are not `stored`."""
    core.counts[VECTOR_OPS] += 1
    pointer, size = _pointer_to(core, site, address, VECTOR_BYTES), VECTOR_BYTES
    while size and not stored >> size - 1 & 1:
        size -= 1
    _store(
        core, site, pointer, reach(core, site, Use.WRITE, pointer, size, space, VECTOR_BYTES), stored, unwritten, source
    )
    return 0


@Service
def note_simd(core: Record, site: int, pointer: int, is_simd: int) -> int:
    """Say of a variable that has just been declared whether it has a vector's alignment."""
    buffer_of(core, pointer).lacks_simd = not is_simd
    return 0


@Service
def check_simd(core: Record, site: int, address: int) -> int:
    """A vector instruction has used this address."""
    if is_tagged(address) and buffer_of(core, untagged(address)).lacks_simd:
        report(core, site, Problem.NOT_SIMD, 0, untagged(address), 0, 0)
    return 0


@inline
def _has_bytes(core: Record, site: int, size: int) -> bool:
    if size < 0:
        report(core, site, Problem.BAD_LENGTH, 0, 0, size, 0)
    return size > 0


@Service
def copy_range(core: Record, site: int, to_address: int, from_address: int, size: int) -> int:
    """`memmove`. What was unwritten stays so."""
    if not _has_bytes(core, site, size):
        return 0
    into, out_of = _pointer_to(core, site, to_address, 1), _pointer_to(core, site, from_address, 1)
    readable = reach(core, site, Use.READ, out_of, size, ANY_SPACE, 1)
    size = min(readable, reach(core, site, Use.WRITE, into, size, ANY_SPACE, 1))
    if size <= 0:
        return 0
    target, source = data_of(core, into), data_of(core, out_of)
    if note_move(core, site, out_of, size):
        note_write(core, site, into, size, source)
    else:
        blank_unwritten(core, out_of, size)
        touch(core, site, Use.WRITE, into, size, source, -1)
        is_from_global = buffer_of(core, out_of).memory >= Space.GLOBAL
        for step in range(size):
            byte = step if target < source else size - 1 - step  # The two may overlap.
            flags = unwritten_flags(core, moved(out_of, byte))
            set_unwritten(core, moved(into, byte), CAME_UNWRITTEN if flags and is_from_global else flags)
    move_bytes(target, source, size)
    return 0


@Service
def fill_range(core: Record, site: int, address: int, value: int, size: int) -> int:
    """`memset`."""
    if not _has_bytes(core, site, size):
        return 0
    pointer = _pointer_to(core, site, address, 1)
    inside = reach(core, site, Use.WRITE, pointer, size, ANY_SPACE, 1)
    _fill(stage_of(core), VECTOR_BYTES, value)
    for start in range(0, inside, VECTOR_BYTES):
        _store(core, site, moved(pointer, start), min(inside - start, VECTOR_BYTES), -1, 0, stage_of(core))
    return 0
