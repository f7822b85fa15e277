"""What a launch has to do, in terms that hold on any hardware."""

import msgspec


class Product(msgspec.Struct, frozen=True, omit_defaults=True):
    """`count` independent matrix products [m, k] x [k, n]. A convolution is the product that it unrolls to."""

    m: int
    n: int
    k: int
    left: str
    """The name of the operand that streams through the arrays: a layer's input."""
    right: str
    """The name of the operand that the arrays hold: a layer's weights."""
    result: str
    count: int = 1
    taps: int = 1
    """For a convolution, the window's element count."""
    gathered: bool = False
    """Whether the left matrix is gathered from an image, as it is even for a window of one element."""


class CoreWork(msgspec.Struct, frozen=True, omit_defaults=True):
    """What cores did in a cluster kernel, as counted while it ran."""

    scalar_ops: int = 0
    vector_instructions: int = 0
    """Each works on 16 lanes."""
    dmas: int = 0
    dma_bytes: int = 0
    dma_waits: int = 0
    """Fences that found a DMA in flight. Each blocking DMA is one."""
    overlapped_scalar_ops: int = 0
    """With `overlapped_vector_instructions`, the part that ran while one of the core's own DMAs was in flight."""
    overlapped_vector_instructions: int = 0
    barriers: int = 0


class ClusterWork(msgspec.Struct, frozen=True, omit_defaults=True):
    """One launch of a cluster kernel."""

    clusters: int
    cores: int
    """In each cluster."""
    busy_cores: int
    """Of all clusters: those that made a DMA or touched local or shared memory."""
    local_bytes: int
    """The most that one core held, as `shared_bytes` is for one cluster."""
    shared_bytes: int
    slowest: CoreWork
    """The slowest cluster's path: from each barrier to the next, the work of whichever core took longest."""
    total: CoreWork
    """Of all cores."""


class Work(msgspec.Struct, frozen=True, omit_defaults=True):
    """Apart from `cluster`, it never depends on the data's values, so a timing-only run records the same."""

    dims: dict[str, int | tuple[int, ...]] = {}
    """The call's own sizes, for people to read; the cost model uses the fields below."""
    dtypes: tuple[str, ...] = ()
    tgemm: str | None = None
    """The type that `products` multiply in."""
    products: tuple[Product, ...] = ()
    vector_ops: int = 0
    """Element operations on the clusters."""
    scanned: tuple[str, ...] = ()
    """Operands that are read once more to find their max, because its pointer was null."""
    macs: int = 0
    """Multiply-adds on the matrix units, in `tgemm`, whose shape is unknown: a custom operator's."""
    cluster: ClusterWork | None = None
    """For a cluster kernel. It alone then gives the cores' time, and `vector_ops` only serves the roofline."""
