"""The records of a trace: everything that the host asked of the device, in order.

These are a saved format. A new field needs a default, and any other change a new format version with a migration.
A `site` is the user's "file:line". Stream `d` is device `d`'s default stream; created streams have higher ids.
"""

from typing import Annotated, Literal

import msgspec

from xpusim.schema.work import Positive, Whole, Work

Memory = Literal["main", "l3"]
Direction = Literal["host_to_device", "device_to_host", "device_to_device", "peer"]
CollectiveKind = Literal[
    "all_reduce", "reduce", "reduce_scatter", "broadcast", "all_gather", "all_to_all", "send", "recv", "barrier"
]
LONGEST_ADVANCE_US = 1e18
MAX_RANKS = 1 << 20
RankCount = Annotated[int, msgspec.Meta(ge=1, le=MAX_RANKS)]
ALL_HERE, ALONE = "all-", "alone-"
"""How the name of a communicator begins if no other process can share it. A number follows."""
BACKWARD = " (backward)"
Meeting = tuple[str, int, int | None, int | None]


class Access(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The bytes of one allocation that an argument touches."""

    name: str
    buffer: int
    """The `Allocate.buffer` that it lies in."""
    bytes: Whole
    mode: Literal["read", "write", "update"]
    offset: Whole = 0
    memory: Memory = "main"
    span: Whole | None = None
    """The bytes from `offset` that they lie within, if that is not `bytes`: there are gaps, or rows are selected."""

    @property
    def stop(self) -> int:
        return self.offset + (self.span or self.bytes)


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False, tag_field="type", tag=str.lower):
    host: Whole = 0
    """The thread that made the call. Its clock starts at host 0's time, where its first record is."""


class Allocate(_Record, frozen=True):
    buffer: int
    device: Whole
    memory: Memory
    bytes: Whole
    reserved: Whole
    """`bytes` rounded up to whole pages."""
    site: str
    crosses_regions: bool = False
    """Whether it may lie in several neighbouring regions."""
    frontend: str = ""
    """The front end that made it, torch or onnx, if any. Its user does not write the calls on it."""


class Free(_Record, frozen=True):
    """Never waits: a free that does is recorded after a `Wait`."""

    buffer: int
    site: str


class Launch(_Record, frozen=True):
    name: str
    device: Whole
    stream: Whole
    site: str
    work: Work
    operands: tuple[Access, ...]
    cycles: int
    """This and `bandwidth_gbs` are the estimate for the launch alone on the recorded profile. Replay ignores both."""
    bandwidth_gbs: float
    matrix_units: Positive | None = None
    """This and `clusters` are limits that the program set on its context."""
    clusters: Positive | None = None
    frontend: str = ""
    """The front end that issued it, torch or onnx, if any. The host then pays `host.framework_us` for it."""


class Copy(_Record, frozen=True):
    name: str
    device: Whole
    stream: Whole
    site: str
    direction: Direction
    bytes: Whole
    operands: tuple[Access, ...]
    """The sides that are in device memory."""
    blocking: bool
    """Whether the host waits for it, and so for all that is ahead of it in its stream."""
    pinned: bool = False
    source_device: Whole | None = None
    """The device that a peer copy reads."""
    frontend: str = ""


class Collective(_Record, frozen=True):
    """One rank's part in a collective, or one end of a send. It never blocks the host.

    The parts that meet have the same `communicator` and `sequence` and, for a send, the same two ends.
    """

    name: str
    device: Whole
    stream: Whole
    site: str
    kind: CollectiveKind
    communicator: str
    """It is the same in the traces of all the processes that share it."""
    rank: Whole
    ranks: RankCount
    sequence: Whole
    """How many collectives the rank made on it before. Sends count apart, for each sender and receiver."""
    bytes: Whole
    """The length of the longer of this rank's two buffers."""
    operands: tuple[Access, ...]
    parts_here: RankCount = 1
    """How many of the parts that meet are in this trace. Those in no trace are taken to be ready in time."""
    peer: Whole | None = None
    """The root, or the other end of a send."""
    group: Whole = 0
    """Neighbouring records with one number other than 0 were posted together, and do not wait for one another."""
    stride: RankCount = 1
    """How many cards apart its ranks are, which says how many nodes it spans."""
    dtype: str = ""
    frontend: str = ""

    @property
    def meeting(self) -> Meeting:
        """What the parts that meet have in common."""
        ends = {"send": (self.rank, self.peer), "recv": (self.peer, self.rank)}.get(self.kind, (None, None))
        return self.communicator, self.sequence, *ends


class Wait(_Record, frozen=True):
    """The host waits for a stream, in the call `name`."""

    name: str
    stream: Whole
    site: str


class EventRecord(_Record, frozen=True, tag="event_record"):
    event: int
    stream: Whole
    site: str


class EventWait(_Record, frozen=True, tag="event_wait"):
    """`stream`, or the host if that is None, waits for the event's latest record so far."""

    event: int
    stream: Whole | None
    site: str


class SpanBegin(_Record, frozen=True, tag="span_begin"):
    span: int
    name: str
    module: str = ""
    """The type of the model's module that it stands for, if any. In a backward pass, `name` ends with `BACKWARD`."""


class SpanEnd(_Record, frozen=True, tag="span_end"):
    span: int


class Advance(_Record, frozen=True):
    """The host spends a time outside any call: it sleeps, or reads a clock."""

    time_us: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_ADVANCE_US)]


class Join(_Record, frozen=True):
    """The host takes the later of its own clock and that of the host `other`."""

    other: Whole


CostedRecord = Launch | Copy | Collective
"""Those that keep a device busy."""
Record = (
    Allocate | Free | Launch | Copy | Collective | Wait | EventRecord | EventWait | SpanBegin | SpanEnd | Advance | Join
)
