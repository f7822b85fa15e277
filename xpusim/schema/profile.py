"""A hardware profile: every limit and rate of one device.

Traces embed a profile, so a new field needs a default. The ranges are far wider than any real device: they catch
a figure in the wrong unit, and keep every estimate finite.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

TGEMMS = ("int8", "int16", "int32", "int_with_ll_t", "tfloat32", "float16", "bfloat16", "float32")

Count = Annotated[int, Meta(ge=1, le=65536)]
Size = Annotated[int, Meta(ge=1, le=2**42)]
Bandwidth = Annotated[float, Meta(ge=1e-3, le=1e7)]
Delay = Annotated[float, Meta(ge=0, le=1e7)]
Rate = Annotated[float, Meta(ge=1e-6, le=1e4)]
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


class Dma(_Table, frozen=True):
    engines: Count
    pageable_gbs: Bandwidth = 10.0
    """Over the host link, to or from ordinary host memory."""
    pinned_gbs: Bandwidth = 25.0
    peer_gbs: Bandwidth = 22.0
    device_gbs: Bandwidth = 130.0
    """Within one device, counting each byte once."""
    setup_us: Delay = 2.0


class Kernel(_Table, frozen=True):
    """What every launch costs the device, whatever its size."""

    launch_us: Delay = 2.0
    """To take it from its queue and start it."""
    floor_us: Delay = 2.0
    """To run it with no work to do."""


class Host(_Table, frozen=True):
    dispatch_us: Delay = 2.3
    """To put one command in a stream."""
    wait_us: Delay = 7.0
    """To return from a wait, once the work is done."""
    queue_depth: Count = 1024
    """The unfinished commands that a stream holds before the host has to wait for room."""


class Profile(_Table, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=255)]
    clock_mhz: Annotated[float, Meta(ge=1, le=1e5)]
    api: Api
    memory: MemoryPool
    l3: MemoryPool
    matrix: Matrix
    clusters: Clusters
    dma: Dma
    kernel: Kernel = Kernel()
    host: Host = Host()
    description: Annotated[str, Meta(max_length=255)] = ""

    def __post_init__(self) -> None:
        for key in ("name", "description"):
            if not getattr(self, key).isprintable():
                raise ValueError(f"{key}: must be one line of printable text")
