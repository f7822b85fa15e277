"""What a launch has to do, in terms that hold on any hardware."""

from typing import Annotated, Literal, get_args

import msgspec

# Ranges are checked as a trace is read, and keep every estimate finite.
Whole = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]

Bound = Literal["matrix", "vector", "memory", "l3", "link", "dma", "launch", "scalar", "barrier"]
"""What can limit a command's time."""
Family = Literal[
    "product",
    "convolution",
    "depthwise",
    "attention",
    "elementwise",
    "reduction",
    "softmax",
    "norm",
    "batch_norm",
    "pooling",
    "movement",
    "indexing",
]
"""Operators that a library implements alike, so that timings of some of them speak for the others."""
FAMILIES: tuple[Family, ...] = get_args(Family)


class Product(msgspec.Struct, frozen=True, omit_defaults=True):
    """`count` independent matrix products [m, k] x [k, n]. A convolution is the product that it unrolls to.

    One whose factors are not both named after operands takes them from on chip, and causes no re-reads.
    """

    m: Positive
    n: Positive
    k: Positive
    left: str
    """The name of the operand that streams through the arrays: a layer's input."""
    right: str
    """The name of the operand that the arrays hold: a layer's weights."""
    result: str
    count: Positive = 1
    taps: Positive = 1
    """For a convolution, the window's element count."""
    gathered: bool = False
    """Whether the left matrix is gathered from an image, as it is even for a window of one element."""
    untransposed: bool = False
    """Whether the right operand is stored as [k, n], so that the library has to turn each tile."""


class CoreWork(msgspec.Struct, frozen=True, omit_defaults=True):
    """What cores did in a cluster kernel, as counted while it ran."""

    scalar_ops: Whole = 0
    vector_instructions: Whole = 0
    """Each works on 16 lanes."""
    dmas: Whole = 0
    dma_bytes: Whole = 0
    dma_waits: Whole = 0
    """Fences that found a DMA in flight. Each blocking DMA is one."""
    overlapped_scalar_ops: Whole = 0
    """This and the next are the part of the work that ran while one of the core's own DMAs was in flight."""
    overlapped_vector_instructions: Whole = 0
    barriers: Whole = 0


class LineWork(msgspec.Struct, frozen=True, omit_defaults=True, array_like=True):
    """One source line's part of a cluster kernel's slowest path. The counts are those of `CoreWork`."""

    line: Whole
    scalar_ops: Whole = 0
    vector_instructions: Whole = 0
    dmas: Whole = 0
    dma_bytes: Whole = 0
    dma_waits: Whole = 0
    barriers: Whole = 0
    total_dma_bytes: Whole = 0
    """Of all cores, which share the memory's bandwidth."""


class FileWork(msgspec.Struct, frozen=True):
    file: str
    lines: tuple[LineWork, ...]


class ClusterWork(msgspec.Struct, frozen=True, omit_defaults=True):
    """One launch of a cluster kernel."""

    clusters: Positive
    cores: Positive
    """In each cluster."""
    busy_cores: Whole
    """Of all clusters: those that made a DMA or touched local or shared memory."""
    local_bytes: Whole
    """The most that one core held, as `shared_bytes` is for one cluster."""
    shared_bytes: Whole
    slowest: CoreWork
    """The slowest cluster's path: from each barrier to the next, the work of whichever core took longest."""
    total: CoreWork
    """Of all cores."""
    sources: tuple[FileWork, ...] = ()
    """The user's innermost lines that did the work. A trace of version 1 has none."""

    def lines(self) -> list[tuple[str, LineWork]]:
        """Each with its site, as "file:line"."""
        return [(f"{source.file}:{each.line}", each) for source in self.sources for each in source.lines]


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
    family: Family | None = None
    """None for a user's own kernel or operator, and for a library function that is like no other."""
    chain: Whole = 0
    """Steps that must follow one another for one result, such as the elements of a row that is summed."""
    unscaled: tuple[str, ...] = ()
    """Factors of a float TGEMM whose max pointer was null. A device that multiplies only integers scans them too."""


def family_of(work: Work) -> Family | None:
    """A trace of version 1 names no families, but its products show theirs."""
    if work.family or not work.products:
        return work.family
    return "convolution" if any(product.gathered for product in work.products) else "product"
