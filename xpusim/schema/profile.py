"""A hardware profile: every limit and rate of one device.

Traces embed a profile, so a new field needs a default. The ranges are far wider than any real device: they catch
a figure in the wrong unit, and keep every estimate finite.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from xpusim.schema.checked import Checked
from xpusim.schema.text import MAX_TEXT_LENGTH, require_one_line
from xpusim.schema.work import FAMILIES

TGEMMS = ("int8", "int16", "int32", "int_with_ll_t", "tfloat32", "float16", "bfloat16", "float32")

Count = Annotated[int, Meta(ge=1, le=65536)]
Size = Annotated[int, Meta(ge=1, le=2**42)]
Bandwidth = Annotated[float, Meta(ge=1e-3, le=1e7)]
Delay = Annotated[float, Meta(ge=0, le=1e7)]
Rate = Annotated[float, Meta(ge=1e-6, le=1e4)]
Factor = Annotated[float, Meta(ge=1e-3, le=1e3)]
Capacity = Annotated[float, Meta(ge=64, le=2**42)]
Timing = Literal["device", "call"]
_VersionPart = Annotated[int, Meta(ge=0, le=65535)]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A ValueError from `__post_init__` starts with the key at fault and a colon, for the loader to report."""


class Api(_Table, frozen=True):
    generation: Annotated[int, Meta(ge=1, le=3)]
    """1, 2 or 3: the context's `DeviceType`."""
    model: Annotated[int, Meta(ge=0, le=65535)]
    """The value of `XPUATTR_MODEL`."""
    devices_per_card: Annotated[int, Meta(ge=1, le=64)]
    max_ptr_size: Annotated[int, Meta(ge=1, le=1024)]
    max_elements: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    """The most elements that one operand may have."""
    workspace_bytes: Size
    hardware_queues: Count
    error_after_fault: Count
    """What launches fail with after a kernel exception, until a reset."""
    runtime_version: tuple[_VersionPart, _VersionPart]


class MemoryPool(_Table, frozen=True):
    regions: Annotated[tuple[Size, ...], Meta(min_length=1, max_length=1024)]
    """Bytes in each region. An allocation lies inside one."""
    page_bytes: Annotated[int, Meta(ge=64, le=2**30)]
    bandwidth_gbs: Bandwidth
    """The datasheet's figure."""
    efficiency: Factor = 1.0
    """The share of `bandwidth_gbs` that a kernel's reads reach."""
    write_cost: Factor = 1.0
    """The time to write a byte over the time to read one."""

    def __post_init__(self) -> None:
        if self.page_bytes.bit_count() != 1:
            raise ValueError(f"page_bytes: {self.page_bytes} is not a power of two")
        for region in self.regions:
            if region % self.page_bytes:
                raise ValueError(f"regions: {region} is not a multiple of page_bytes ({self.page_bytes})")


class Matrix(_Table, frozen=True):
    """The SDNN units: each is a systolic array that holds a `rows` x `columns` tile of the right operand."""

    units: Count
    rates: Annotated[dict[str, Rate], Meta(min_length=1)]
    """Multiply-adds per cell and cycle, by TGEMM name. A TGEMM that is missing is not implemented on this device."""
    rows: Count = 128
    columns: Count = 128
    efficiency: Factor = 1.0
    """The share of its cycles in which an array advances."""
    load_rate: Factor = 1.0
    """Rows of a tile that an array loads in one cycle."""
    buffer_bytes: Capacity = 2.0 * 2**20
    """For each unit: room for the operand that it keeps while the other streams past."""
    accumulator_bytes: Capacity = 256.0 * 2**10
    """For each unit: room for partial sums, of four bytes each."""
    pipeline_bytes: Annotated[float, Meta(ge=0, le=2**42)] = 0.0
    """The first load and the last store of a large product, which its arithmetic cannot hide."""
    gather_cost: Factor = 1.0
    """The time to read a byte of a convolution's image over the time to read one of a matrix."""
    unroll_cycles: Annotated[float, Meta(ge=0, le=1e3)] = 0.0
    """How long a byte of that image stalls an array, for each column of tiles that it meets."""
    thin_us: Delay = 0.0
    """A product whose m, n or k is 1 runs in a slower routine. It pays this, and `thin_cost` times its memory time."""
    thin_cost: Factor = 1.0
    deep_k: Count = 2560
    """A product takes `deep_cost` times as long if its weights are untransposed and its k is above this."""
    deep_cost: Factor = 1.0
    scans_floats: bool = False
    """Whether a float TGEMM needs its factors' maxima too, as it does where the arrays multiply only integers."""
    tiles_each_tap: bool = False
    """Whether each tap of a filter gets tiles of its own, so that a convolution of few channels leaves rows idle."""

    def __post_init__(self) -> None:
        for tgemm in self.rates:
            if tgemm not in TGEMMS:
                raise ValueError(f"rates.{tgemm}: unknown TGEMM; the names are {', '.join(TGEMMS)}")


class Clusters(_Table, frozen=True):
    count: Count
    cores: Count
    """In each cluster."""
    local_bytes: Size
    """For each core."""
    shared_bytes: Size
    """For each cluster."""
    ops_per_cycle: Rate = 4.0
    """Element operations that one core sustains."""
    scalar_ops_per_cycle: Rate = 1.0
    """Only cluster kernels use this key and those below."""
    dma_issue_cycles: Delay = 10.0
    """For a core to start one DMA."""
    dma_latency_cycles: Delay = 500.0
    """For a DMA to come back, apart from the time of its bytes."""
    dma_bytes_per_cycle: Rate = 8.0
    """For one core."""
    barrier_cycles: Delay = 100.0
    groups: Annotated[int, Meta(ge=1, le=32)] = 16
    """In each cluster. A core's group is its id modulo this."""
    group_bytes: Size = 32 * 2**10
    """For each group."""


class Dma(_Table, frozen=True):
    engines: Count
    pageable_gbs: Bandwidth = 10.0
    """Over the host link, to or from ordinary host memory."""
    pinned_gbs: Bandwidth = 25.0
    peer_gbs: Bandwidth = 22.0
    device_gbs: Bandwidth = 130.0
    """Within one device, counting each byte once."""
    setup_us: Delay = 2.0
    peer_setup_us: Delay = 0.0
    """What a copy between devices takes to start, beyond `setup_us`."""
    device_tick_us: Delay = 0.0
    """If the driver polls for the end of a copy within the device, the time between polls."""


class Links(_Table, frozen=True):
    """What collectives run over."""

    cards_per_node: Count = 8
    """Where a card has several devices, this counts the devices."""
    setup_us: Delay = 9.0
    """What every collective costs the device, whatever its size."""
    latency_us: Delay = 1.0
    """For one hop between cards of a node."""
    bandwidth_gbs: Bandwidth = 22.0
    """What one card sends to others in its node. It can receive as much at the same time."""
    network_latency_us: Delay = 5.0
    """For one hop between nodes."""
    network_gbs: Bandwidth = 25.0
    """What one whole node sends to others, and can receive."""


class Kernel(_Table, frozen=True):
    """What every launch costs the device, whatever its size."""

    launch_us: Delay = 2.0
    """To take it from its queue and start it."""
    floor_us: Delay = 2.0
    """To run it with no work to do."""
    scan_floor_us: Delay = 0.0
    """To find the max of one operand whose max pointer is null, apart from reading it."""
    chain_cycles: Delay = 0.0
    """For each step of the longest chain that cannot be shared out: a row's elements, or a product's k."""
    longest_chain: Count = 8192
    """The library splits a longer chain among its units."""


class FamilyCosts(_Table, frozen=True, omit_defaults=True):
    """Where one family of operators differs from the rest."""

    floor_us: Delay | None = None
    """This and `chain_cycles` take the place of the keys of the same names in `kernel`."""
    chain_cycles: Delay | None = None
    compute_speed: Factor = 1.0
    """A factor on the rate of its arithmetic, as `memory_speed` is on the bandwidth that it reaches."""
    memory_speed: Factor = 1.0


class Host(_Table, frozen=True):
    dispatch_us: Delay = 2.3
    """To put one command in a stream."""
    framework_us: Delay = 0.0
    """What a framework adds to that. Only the commands that the ONNX and PyTorch front ends make pay it."""
    wait_us: Delay = 7.0
    """To return from a wait, once the work is done."""
    queue_depth: Count = 1024
    """The unfinished commands that a stream holds before the host has to wait for room."""
    onnx_in_step: bool = False
    """Whether an ONNX model's runtime prepares each launch only once its stream is empty, so that the two add up."""


class Calibration(_Table, frozen=True):
    timing: Timing = "device"
    """What a layer's time covers: the device's part, or a call and a wait for it as the host sees them."""
    unfitted: dict[str, float] = {}
    """Each fitted key, with the value that it had before. A new fit starts from these."""


class Profile(_Table, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
    clock_mhz: Annotated[float, Meta(ge=1, le=1e5)]
    api: Api
    memory: MemoryPool
    l3: MemoryPool
    matrix: Matrix
    clusters: Clusters
    dma: Dma
    kernel: Kernel = Kernel()
    host: Host = Host()
    calibration: Calibration = msgspec.field(default_factory=Calibration)
    description: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] = ""
    links: Links = Links()
    checked: Checked | None = None
    families: dict[str, FamilyCosts] = {}

    def __post_init__(self) -> None:
        for key in ("name", "description"):
            require_one_line(key, getattr(self, key))
        for family in self.families:
            if family not in FAMILIES:
                raise ValueError(f"families.{family}: unknown family; the names are {', '.join(FAMILIES)}")
