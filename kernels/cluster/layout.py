"""The state of a running launch, as records that Python and compiled code both read."""

from enum import IntEnum
from typing import Any

import numpy as np

Record = Any

LANES = 16
ALL_LANES = (1 << LANES) - 1
VECTOR_BYTES = 64
REGISTER_WORDS = 32
"""A register holds its lanes, then a mask of those that came from unwritten memory, then padding."""

MAX_CLUSTERS = 1 << 12
MAX_CORES = 1 << 10
MAX_GROUPS = 32
MAX_SITES = 1 << 14
MAX_IN_FLIGHT = 4096
MAX_INCIDENTS = 64

NOWHERE = 1 << 62
"""Past every position, as the start of an empty range."""

MAX_UNDERRUN = 64
"""How many bytes before a global buffer a DMA is taken to read unharmed."""

PAGE_SHIFT = 16
PAGE_BYTES = 1 << PAGE_SHIFT
"""The checks follow global memory in pages of this size, and keep nothing on a page that no DMA touches."""

# Buffer 0 is what null points to. Then come the kernel's arguments, the pointers that it loads, and what it declares.
FIRST_LOADED, FIRST_SHARED, FIRST_GROUP, FIRST_LOCAL, BUFFER_IDS = 256, 1024, 1280, 1344, 2048

# A pointer is one integer: the byte offset into its buffer, the buffer's id, and an `Element`.
BUFFER_SHIFT, OFFSET_SHIFT = 5, 16
ELEMENT_MASK = (1 << BUFFER_SHIFT) - 1
BUFFER_MASK = (1 << OFFSET_SHIFT - BUFFER_SHIFT) - 1


class Element(IntEnum):
    """The low two bits are the log of the size, and the floats come first."""

    float16 = 1
    float32 = 2
    bfloat16 = 5
    int8 = 8
    int16 = 9
    int32 = 10
    int64 = 11
    uint8 = 12
    uint16 = 13
    uint32 = 14
    bool = 16


class Space(IntEnum):
    """Also a buffer's `memory`. Each allocation that a kernel is given is one more, from GLOBAL up."""

    LOCAL = 0
    SHARED = 1
    GROUP = 2
    CONSTANT = 3
    """The tables of the kernel's own code."""
    GLOBAL = 4


ANY_SPACE = -1
"""Whatever a core can index: global memory too, where the device allows that."""

LOCAL_FENCE, SHARED_FENCE, GLOBAL_FENCE = 1, 2, 4
FULL_FENCE = LOCAL_FENCE | SHARED_FENCE | GLOBAL_FENCE


class Use(IntEnum):
    READ = 1
    WRITE = 2
    ATOMIC = 3


# The flags of one byte. The first two say that it holds nothing: nobody wrote it, or it came from such global memory.
NEVER_WRITTEN, CAME_UNWRITTEN = 1, 2
UNWRITTEN = NEVER_WRITTEN | CAME_UNWRITTEN
INCOMING, OUTGOING = 4, 8
IN_FLIGHT = INCOMING | OUTGOING
LOADED, STORED = 16, 32
"""By the core itself, since its last fence."""
KNOWN = 64
"""In global memory: the launch wrote the byte or asked the host about it, so its other flags can be trusted."""


class Need(IntEnum):
    """What the host must supply before a core can go on."""

    NOTHING = 0
    SPARE_PAGES = 1
    GAPS = 2
    POINTER = 3


class Status(IntEnum):
    READY = 0
    AT_BARRIER = 1
    RETURNED = 2
    AT_LOCK = 3
    TRAPPED = 4


class Problem(IntEnum):
    """From NO_ROOM on, no core can go further."""

    RACE = 0
    EQUAL_WRITES = 1
    IN_FLIGHT = 2
    PAST_BARRIER = 3
    UNFENCED = 4
    UNWRITTEN = 5
    UNSET = 6
    OVERRUN = 7
    BARRIERS_DIFFER = 8
    NOT_LOCKED = 9
    NOT_SIMD = 10
    EQUAL_IN_FLIGHT = 11
    NO_ROOM = 12
    BAD_COUNT = 13
    SIZES_DIFFER = 14
    BAD_LENGTH = 15
    WRONG_SPACE = 16
    NO_BUFFER = 17
    OUT_OF_RANGE = 18
    MISALIGNED = 19
    UNDECLARED_USE = 20
    TRAP = 21
    ENDLESS = 22
    STUCK_AT_LOCK = 23


# In the order of `CoreWork`'s fields.
SCALAR_OPS, VECTOR_OPS, DMAS, DMA_BYTES, DMA_WAITS, OVERLAPPED_SCALAR_OPS, OVERLAPPED_VECTOR_OPS, BARRIERS = range(8)
COUNTERS = 8

_JUMP_BUFFER = ("context", np.int64, 64)


def _record(*fields: str | tuple[str, type, int]) -> np.dtype:
    """A bare name is a 64-bit integer."""
    return np.dtype([(field, np.int64) if isinstance(field, str) else field for field in fields], align=True)


# One of the memories on the chip, or one page of an allocation.
MEMORY = _record(
    # Addresses: of the bytes, their flags, what they held before the launch, and who last wrote and read each cell.
    "data",
    "flags",
    "undo",
    "writers",
    "readers",
    "size",
    "grain",  # The log of a cell's bytes.
    "low",  # With `high`, the bytes that have been touched lie within.
    "high",
    "got_unwritten",  # Whether unwritten bytes were copied into it.
    "is_flagged",  # Of a page: whether any of its flags is set.
)

ALLOCATION = _record(
    "data",  # An address.
    "size",
    "first_entry",  # Where its pages start in the page table.
    "has_gaps",  # Whether any of it was unwritten before the launch.
)

BUFFER = _record(
    "memory",
    "start",
    "size",
    "slack",  # How far an overrun goes unnoticed on the card.
    "uses",  # The `Use` bits that are allowed. None is, if it does not exist.
    "below",  # The local buffer that was declared before it.
    "address",  # On the device, if it is in global memory.
    "bytes_read",
    "bytes_written",
    "lacks_simd",  # Whether it is a C++ variable that is not declared with a vector's alignment.
)

TRANSFER = _record(
    "site",
    "incoming",
    "space",
    "position",
    "size",
    "global_memory",
    "global_position",
    "global_size",
    "passed_barrier",
)

INCIDENT = _record(
    "problem",
    "site",
    "cluster",
    "core",
    "use",
    "pointer",
    "size",  # For `Problem.UNWRITTEN`, the address of the byte's flags.
    "buffer_size",
    "other",
    "stamp",
    "follows_carry",  # The machine's `carried_unwritten` at the time.
)

STACK = _record(
    "first_context",  # The address of where it starts, until it has.
    _JUMP_BUFFER,
)

CORE = _record(
    ("registers", np.int32, 4 * REGISTER_WORDS),
    ("stage", np.uint8, VECTOR_BYTES),  # For bytes on their way to or from memory.
    "machine",
    "index",
    "status",
    "awaited_groups",  # At a barrier: their mask, or 0 for the whole cluster.
    "link",  # The pointer of its linked load, while a conditional store there would succeed.
    "site",  # Of the barrier or the loop where it last stopped.
    "stamp",
    "is_busy",
    "passes_left",
    "steps",
    "newest_buffer",
    "local_data",  # With `local_flags`, the addresses in the local memory's record.
    "local_flags",
    "unfenced_low",  # With `unfenced_high`, the local bytes that it has accessed since its last fence lie within.
    "unfenced_high",
    "in_flight",
    ("counts", np.int64, COUNTERS),  # Since the last barrier.
    ("counts_at_issue", np.int64, 2),
    ("tallies", np.int64, COUNTERS),  # The address of each count's split by source line.
    "is_started",  # Whether it is compiled, and in the middle of the kernel.
    # Its workspace, which a core that has returned may trade for that of one that has not started.
    "local_start",  # Its position in the local memory of all the cores.
    "buffers",  # The address of those from FIRST_GROUP on.
    "transfers",  # The address of those in flight.
    "stack",  # The address of its record.
)

MACHINE = _record(
    # Addresses.
    "cores",
    "memories",
    "allocations",
    "page_table",  # The address of each page's record, or 0 while the page is untouched.
    "used_entries",  # The indices of the entries that are not 0.
    "buffers",
    "arguments",
    "incidents",
    "loaded_ranges",  # For each loaded pointer's buffer, the start and the stop of the addresses that mean it.
    "places",  # For each site, the first with the same place in the source, whatever its callers.
    "site_lines",  # For each site, the number of its line in the tallies.
    "group_clocks",  # For two groups, the epoch before which the first has waited for all that the second did.
    "entry",  # Of the compiled kernel, or 0 for plain Python.
    # The launch.
    "cluster_count",
    "core_count",
    "line_count",
    "local_bytes",
    "group_count",
    "group_bytes",
    "shared_count",
    "group_shared_count",
    "indexes_global",
    "inserts_fences",
    "max_steps",
    ("weights", np.float64, COUNTERS),
    # Its progress.
    "cluster",
    "epoch",  # It rises at each barrier, of the cluster or of some groups.
    "phase_epoch",  # What it became at the cluster's last barrier.
    "running",
    "steps",
    "steps_before_cluster",
    "shared_used",
    "group_used",
    "loaded_count",
    "lock_holder",  # One more than its index, or 0.
    "has_partial_waits",  # Whether a core has waited for less than the whole cluster.
    "is_halted",
    # Of unwritten bytes that other cores can write.
    "met_unwritten",  # Whether a core has read some since the cluster's last barrier.
    "carried_unwritten",  # Whether a core has moved some, which is no finding until they are used.
    "raced_on_unwritten",  # Whether a core has written some in a race.
    "incident_count",
    ("path", np.int64, COUNTERS),
    "used_entry_count",
    "spare_pages",  # The address of their records.
    "spare_page_count",
    "need",
    # For `Need.GAPS`: the bytes in question, which lie in one page.
    "asked_memory",
    "asked_start",
    "asked_stop",
    # For `Need.POINTER`.
    "asked_address",
    "asked_site",
    # What it has cost.
    ("slowest", np.int64, COUNTERS),
    ("total", np.int64, COUNTERS),
    # Addresses: of `path` and `slowest` with a column of lines for each counter, and of all cores' DMA bytes by line.
    "line_path",
    "line_slowest",
    "line_traffic",
    "busy_cores",
    "local_peak",
    "shared_peak",
    _JUMP_BUFFER,
)


def fields_of(records: np.ndarray) -> Record:
    """The same records, with attributes that Python reads and writes several times as fast as NumPy's fields."""
    return (np.ctypeslib.as_ctypes_type(records.dtype) * len(records)).from_buffer(records)


def field_offset(record: Any, field: str) -> int:
    return record.fields[field][1]
