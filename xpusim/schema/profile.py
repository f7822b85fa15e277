"""A hardware profile: every limit and rate of one device."""

import msgspec


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Api(_Table, frozen=True):
    generation: int
    """1, 2 or 3: the context's `DeviceType`."""
    model: int
    """The value of `XPUATTR_MODEL`."""
    devices_per_card: int
    max_ptr_size: int
    max_elements: int
    """The most elements that one operand may have."""
    workspace_bytes: int
    hardware_queues: int
    error_after_fault: int
    """What launches fail with after a kernel exception, until a reset."""
    runtime_version: tuple[int, int]


class MemoryPool(_Table, frozen=True):
    regions: tuple[int, ...]
    """Bytes in each region. An allocation lies inside one."""
    page_bytes: int
    bandwidth_gbs: float


class Matrix(_Table, frozen=True):
    units: int
    rates: dict[str, float]
    """By TGEMM name. A TGEMM that is missing is not implemented on this device."""


class Clusters(_Table, frozen=True):
    count: int
    cores: int
    local_bytes: int
    shared_bytes: int


class Dma(_Table, frozen=True):
    engines: int


class Profile(_Table, frozen=True):
    name: str
    clock_mhz: float
    api: Api
    memory: MemoryPool
    l3: MemoryPool
    matrix: Matrix
    clusters: Clusters
    dma: Dma
