"""What the analysis of a trace finds, as plain data. Every time is an estimate, in microseconds from the start.

Names and sites are the user's own text, unescaped: each output has to make them safe for its medium.
"""

from collections.abc import Sequence
from typing import Literal

import msgspec

from xpusim.schema.profile import Profile
from xpusim.schema.records import CollectiveKind, Direction, Memory
from xpusim.schema.work import Bound, Work
from xpusim.timing.cost import Terms

IdleCause = Literal["collective", "late rank", "copy", "event", "host wait", "dispatch"]
HintKind = Literal[
    "max-pointer",
    "l3",
    "drop-wait",
    "pinned",
    "merge-dmas",
    "spread",
    "double-buffer",
    "vectorise",
    "tgemm",
    "autocast",
    "host-bound",
    "polled-copy",
    "merge-collectives",
    "narrow-collectives",
]


class _Data(msgspec.Struct, frozen=True, gc=False):
    pass


class Part(_Data, frozen=True):
    """What only a collective has."""

    kind: CollectiveKind
    communicator: str
    rank: int
    ranks: int
    sequence: int
    peer: int | None
    algorithm: str
    ready_us: float
    """When its own stream reached it. From then until its start, it waited for other ranks."""


class TimedCommand(_Data, frozen=True):
    """One launch, copy or rank's part in a collective.

    Equal `name`, `site`, `terms` and `work` values are shared, so a million fit in memory.
    """

    index: int
    """The record's place in the trace."""
    name: str
    """The call's name. `operator` is its row in `Report.operators`, which for a copy includes the direction."""
    operator: str
    device: int
    stream: int
    site: str
    issued_us: float
    """When the host had put it in its stream, which took it `dispatch_us`."""
    start_us: float
    end_us: float
    time_us: float
    """With the device to itself. It takes longer from start to end if it has to share memory bandwidth."""
    cycles: int
    bytes: int
    bound: Bound
    terms: Terms
    macs: int
    vector_ops: int
    work: Work | None
    """Only a launch has it."""
    direction: Direction | None
    """Only a copy has it."""
    critical: bool
    """Whether it is on the critical path."""
    host: int = 0
    collective: Part | None = None
    dispatch_us: float = 0.0
    """The profile's `host.dispatch_us`, with `host.framework_us` if a front end issued it."""


class HostWait(_Data, frozen=True):
    """The host is blocked: in a wait, in a blocking copy, or in a call that found its stream full."""

    index: int
    name: str
    site: str
    stream: int | None
    """None in a wait for an event."""
    start_us: float
    end_us: float
    host: int = 0


class HostUse(_Data, frozen=True):
    """One thread of the program. The last four times add up to the stretch from `start_us` to `end_us`."""

    host: int
    commands: int
    """Its launches, copies and collectives."""
    start_us: float
    end_us: float
    """When its last call returned."""
    dispatch_us: float
    waiting_us: float
    """In its `host_waits`."""
    sleeping_us: float
    """In sleeps and clock readings."""
    following_us: float
    """Held back by other threads' calls, or in joins."""


class Span(_Data, frozen=True):
    """One pass through an `xpusim.span` block."""

    name: str
    depth: int
    """How many spans of its host were open when it began."""
    host_start_us: float
    host_end_us: float
    start_us: float
    """With `end_us`, the stretch that holds the work issued inside it."""
    end_us: float
    elapsed_us: float
    """That stretch, less any part in which only work from before the span ran."""
    launches: int
    host: int = 0
    module: str = ""
    """The type of the model's module that it stands for, if any."""
    begin_index: int = 0
    """With `end_index`, the places of its records in the trace. One that is never closed has no end."""
    end_index: int | None = None


class SpanTotal(_Data, frozen=True):
    count: int
    elapsed_us: float
    """Of all passes. Time in which several hosts are in the span counts once."""
    launches: int
    each_us: float
    """The mean of one pass."""


class Layer(_Data, frozen=True):
    """All the passes through one module or span. Its times are sums of calls' `time_us`, with its children's."""

    name: str
    module: str
    """Its type, if it is a module."""
    depth: int
    """Its parent is the nearest row before it that is less deep."""
    calls: int
    time_us: float
    forward_us: float
    backward_us: float
    own_us: float
    """The part of `time_us` that lies in none of its children."""
    share: float
    """Of the time of all launches, copies and collectives."""
    longest_call: int
    """That call's `index`."""


class Roofline(_Data, frozen=True):
    """An operator's place under the roofs. A multiply-add is two operations."""

    unit: Literal["matrix", "vector"]
    ops_per_byte: float
    achieved_gops: float
    peak_gops: float
    """The flat roof: the peak of all the device's units, at the TGEMMs that the calls use."""
    roof_gops: float
    """The lower of `peak_gops` and what the bandwidth of the operands' memories allows at `ops_per_byte`."""


class Operator(_Data, frozen=True):
    """All the calls of one operator, or all the copies of one name and direction."""

    name: str
    is_copy: bool
    calls: int
    cycles: int
    time_us: float
    """The sum of the calls' `time_us`."""
    share: float
    """Of the time of all launches, copies and collectives."""
    bytes: int
    bandwidth_gbs: float
    macs: int
    vector_ops: int
    bound: Bound
    """What bounds the calls that take most of the time."""
    roofline: Roofline | None
    """None without operations or without bytes."""
    is_collective: bool = False


class KernelLine(_Data, frozen=True):
    """What one line of a cluster kernel's own source adds to that kernel's time."""

    site: str
    time_us: float
    split_us: dict[str, float]
    """`time_us` by cause, as for the whole kernel."""


class ClusterKernel(_Data, frozen=True):
    """All the launches of one cluster kernel in one shape."""

    name: str
    clusters: int
    cores: int
    calls: int
    busy_cores: int
    """The mean over the calls."""
    imbalance: float
    """The slowest path's load over the mean of the cores that were launched."""
    dmas: int
    mean_dma_bytes: int
    local_bytes: int
    """The most in any call, as is `shared_bytes`."""
    shared_bytes: int
    time_us: float
    split_us: dict[str, float]
    """`time_us` by cause: "fixed", "scalar", "vector", "dma_issue", "dma_wait" and "barrier"."""
    bound: Bound
    """What bounds the calls that take most of the time."""
    lines: tuple[KernelLine, ...] = ()
    """Longest first. With the fixed costs they add up to `time_us`. A trace of version 1 has none."""


class Idle(_Data, frozen=True):
    """Time in which a device ran no kernel."""

    cause: IdleCause
    site: str
    """The line of a host wait, and otherwise empty."""
    time_us: float


class Communication(_Data, frozen=True):
    """One device's collectives. Time in which it is in several counts once."""

    rank: int
    """In the largest communicator that the device is in."""
    collectives: int
    transfer_us: float
    """From the start of each, when the last rank has come, to its end."""
    waiting_us: float
    """The rest of its time in collectives, which it spent waiting for other ranks."""
    exposed_us: float
    """The part of those two that no kernel of the device hid."""


class MissingRanks(_Data, frozen=True):
    """How many ranks of the largest communicator have no part in the traces."""

    count: int
    total: int


class Delay(_Data, frozen=True):
    """The collectives of one line, to which one device came last."""

    device: int
    site: str
    count: int
    time_us: float
    """The sum of `waiting`."""
    waiting: dict[int, float]
    """How long each other device waited for it, whether or not a kernel hid the wait."""


class DeviceUse(_Data, frozen=True):
    device: int
    compute_us: float
    """Time with at least one kernel running."""
    copy_us: float
    """Time with at least one copy running."""
    overlap_us: float
    """Time with both."""
    utilisation: dict[str, float]
    """From 0 to 1 over the whole run: "busy" (a kernel, copy or collective is running), "matrix units" and
    "clusters" (held by a kernel), "main bandwidth" and "L3 bandwidth" (traffic against the peak)."""
    idle: list[Idle]
    """Longest first. With `compute_us`, they add up to the elapsed time."""
    communication: Communication | None
    """None without collectives."""
    trace: str
    """The path of the file that it is in."""


class PathPart(_Data, frozen=True):
    """What one operator, or one cost of the host, adds to the critical path."""

    name: str
    on_host: bool
    count: int
    time_us: float


class Buffer(_Data, frozen=True):
    buffer: int
    site: str
    bytes: int
    reserved: int
    """In whole pages of the report's profile."""


class BufferGroup(_Data, frozen=True):
    """The buffers that one line allocated in one layer."""

    site: str
    layer: str
    """Empty outside any layer."""
    module: str
    buffers: int
    reserved: int


class MemoryUse(_Data, frozen=True):
    """One memory of one device."""

    device: int
    memory: Memory
    capacity: int
    times_us: list[float]
    """With `used`, a step curve: the bytes reserved after each allocation and free, when the device gets there."""
    used: list[int]
    peak: int
    peak_us: float
    peak_buffers: list[Buffer]
    """All that are live at the peak, largest first."""
    peak_groups: tuple[BufferGroup, ...] = ()
    """The same buffers in groups, largest first. They add up to `peak`."""


class Hint(_Data, frozen=True):
    kind: HintKind
    site: str
    advice: str
    """Plain sentences, without the site or the saving."""
    count: int
    """The calls or buffers that it changes."""
    saving_us: float
    """Of elapsed time, from a replay with this one change. Savings of several hints do not add up."""


class Trust(_Data, frozen=True):
    """How far to trust a run's times. `Profile.checked` has the details of the check."""

    mean_error: float | None
    """The profile's, where it was checked. None if it was checked on nothing."""
    outside_share: float
    """Of the time of all launches, copies and collectives: that of those which no measurement speaks for."""
    outside: dict[str, float]
    """That share by the words for each kind, largest first. It is empty if the profile was checked on nothing."""
    text: str
    """The same in one or two printable sentences."""


class RunFinding(_Data, frozen=True):
    """A finding of the run that wrote the trace."""

    kind: str
    severity: str
    call: str
    site: str
    message: str
    count: int


class Outcome(_Data, frozen=True):
    """How the program that wrote the trace fared."""

    failures: tuple[str, ...] = ()
    """A printable sentence for each sign that it failed or was cut off, so that the trace may be incomplete."""
    findings: tuple[RunFinding, ...] = ()
    """Errors first."""


class Report(_Data, frozen=True):
    trace: str
    """The file's path, or the first of several."""
    traces: list[str]
    profile: Profile
    """What the times are for."""
    recorded_on: str
    """The name of the profile in the trace."""
    caveat: str
    """A sentence for every output to show: that times are estimates. `trust` says how good they are."""
    trust: Trust
    device_count: int
    elapsed_us: float
    commands: list[TimedCommand]
    """In program order, as are `host_waits` and `span_instances`."""
    host_waits: list[HostWait]
    span_instances: list[Span]
    operators: list[Operator]
    """Longest first, as are `cluster_kernels`, `spans` and `critical_path`."""
    cluster_kernels: list[ClusterKernel]
    spans: dict[str, SpanTotal]
    devices: list[DeviceUse]
    """Those that ran something."""
    delays: list[Delay]
    """Longest first."""
    hosts: list[HostUse]
    critical_path: list[PathPart]
    """The parts add up to `elapsed_us`."""
    memory: list[MemoryUse]
    hints: list[Hint]
    """Largest saving first."""
    warnings: list[str]
    """Each is one printable line."""
    layers: Sequence[Layer] = ()
    """A tree: each is followed by its children, longest first."""
    outcome: Outcome = Outcome()
    only_span: str | None = None
    """If the report is of one span alone, its name. Times are then on a clock that runs only in that span's time."""
    missing_ranks: MissingRanks | None = None
    outcome_warnings: Sequence[str] = ()
    """The `outcome` in brief, for an output that has no place for it. The JSON has one, so it leaves these out."""
