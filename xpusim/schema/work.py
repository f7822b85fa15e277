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


class Work(msgspec.Struct, frozen=True, omit_defaults=True):
    """It never depends on the data's values, so a timing-only run records the same."""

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
