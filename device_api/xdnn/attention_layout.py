"""What the attention operators share: where their sequences and heads lie, and the work that they take."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from xpusim.device_api.declare import Operand, Vector, not_implemented, require
from xpusim.device_api.xdnn.arithmetic import SOFTMAX_STEPS, Factor, matrix_work
from xpusim.kernels.attention import Pattern
from xpusim.schema.work import Product, Work

Use = Callable[..., Operand[Any]]
"""An operand's `reads` or `writes`."""

# Each product's m, n and k, and then its left factor, right factor and result. These are no operand's names, so the
# operands cross memory once, and the scores never do.
SCORING = ("queries", "keys", "dim", "queries", "keys", "scores")
MIXING = ("queries", "value_dim", "keys", "scores", "values", "results")
GRADIENTS = (
    SCORING,
    ("queries", "keys", "value_dim", "result gradients", "values", "score gradients"),
    ("keys", "value_dim", "queries", "scores", "result gradients", "value gradients"),
    ("queries", "dim", "keys", "score gradients", "keys", "query gradients"),
    ("keys", "dim", "queries", "score gradients", "queries", "key gradients"),
)


class Layout(NamedTuple):
    """The sizes of one attention. Its methods give operands their shapes, and work out the cost."""

    batch: int
    heads: int
    key_heads: int
    queries: int
    """The most queries that a sequence has room for. `keys` is the same for its keys."""
    keys: int
    dim: int
    value_dim: int
    pattern: Pattern

    def checked(self) -> "Layout":
        for name, size in zip(self._fields, self[:-1]):
            require(size > 0, f"the attention's {name} is {size}; it must be positive")
        require(self.heads % self.key_heads == 0, f"{self.heads} heads cannot share {self.key_heads} key heads evenly")
        for offsets, room, kind in zip(self.pattern[:2], (self.queries, self.keys), ("queries", "keys")):
            if isinstance(offsets, np.ndarray):
                count, longest = len(offsets) - 1, np.diff(offsets).max()
                require(count == self.batch, f"there are {self.batch} sequences of queries, but {count} of {kind}")
                require(longest > 0, f"no sequence has any {kind}")
                require(longest <= room, f"a sequence has {longest} {kind}, but the longest is given as {room}")
        return self

    def per_query(self, use: Use, dim: int, heads_first: bool = False, row_pitch: int = 0) -> Operand[Any]:
        """Declare an operand that has a row for each query.

        With `heads_first` it is [batch, heads, rows, dim]. Otherwise a row holds all of a token's heads, and rows are
        `row_pitch` apart if that is given.
        """
        return self._rows(use, self.pattern.query_offsets, self.heads, self.queries, dim, heads_first, row_pitch)

    def per_key(self, use: Use, dim: int, heads_first: bool = False, row_pitch: int = 0) -> Operand[Any]:
        return self._rows(use, self.pattern.key_offsets, self.key_heads, self.keys, dim, heads_first, row_pitch)

    def statistics(self, use: Use) -> Operand[Any]:
        return use(batch=self.batch, heads=self.heads, queries=self.queries)

    def scores(self, use: Use) -> Operand[Any]:
        return use(batch=self.batch, heads=self.heads, queries=self.queries, keys=self.keys)

    def mask(self, mask: Operand[Any], name: str, shape: Vector) -> Operand[Any]:
        """Declare the mask. Its `shape` comes from the parameter `name`, and must broadcast to that of the scores."""
        whole, padded = (self.batch, self.heads, self.queries, self.keys), (1,) * (4 - len(shape)) + shape
        fits = 0 < len(shape) <= 4 and all(size in (1, full) for size, full in zip(padded, whole))
        require(fits or not mask, f"{name} is {list(shape)}, which does not broadcast to the scores, {list(whole)}")
        return mask.reads(shape=padded)

    def work(self, tgemm: str, steps: Iterable[tuple[str, ...]], factors: Iterable[Factor]) -> Work:
        """The cost of these `steps`. Each product spans only as many keys as a query sees on average."""
        products, operations = [], 0
        for (queries, keys), sequences in self._lengths().items():
            if not (seen := _pairs_seen(queries, keys, *self.pattern.band(queries, keys))):
                continue
            sizes = self._asdict() | {"queries": queries * self.heads // self.key_heads, "keys": -(-seen // queries)}
            for m, n, k, left, right, result in steps:
                products.append(Product(sizes[m], sizes[n], sizes[k], left, right, result, sequences * self.key_heads))
                operations += SOFTMAX_STEPS * sequences * self.heads * seen * (n == "keys")
        dims = {name: getattr(self, name) for name in ("batch", "heads", "queries", "keys", "dim")}
        return msgspec.structs.replace(matrix_work(tgemm, products, factors), dims=dims, vector_ops=operations)

    def _lengths(self) -> dict[tuple[int, int], int]:
        """How many sequences have each number of queries and of keys."""
        query_offsets, key_offsets = self.pattern[:2]
        if query_offsets is None or key_offsets is None:
            return {(self.queries, self.keys): self.batch}
        return Counter(zip(np.diff(query_offsets).tolist(), np.diff(key_offsets).tolist()))

    def _rows(
        self, use: Use, offsets: np.ndarray | None, heads: int, rows: int, dim: int, heads_first: bool, row_pitch: int
    ) -> Operand[Any]:
        batch, rows = (self.batch, rows) if offsets is None else (1, int(offsets[-1]))
        operand, pitch = use(batch=batch, heads=heads, rows=rows, dim=dim), row_pitch or heads * dim
        return operand if heads_first else operand.strided(rows * pitch, dim, pitch, 1)


def refuse_options(**is_used: object) -> None:
    if used := [name for name, value in is_used.items() if value]:
        raise not_implemented(f"{' and '.join(used)} {'is' if len(used) == 1 else 'are'} not implemented")


def _pairs_seen(queries: int, keys: int, band_start: int, band_end: int) -> int:
    """How many pairs of a query and a key lie in the band that `Pattern.band` gives."""

    def summed_below(limit: int) -> int:
        """The sum of all the integers below `limit`, each clamped between 0 and `keys`."""
        ramp = min(max(limit, 0), keys)
        return ramp * (ramp - 1) // 2 + max(limit - keys, 0) * keys

    before_end, before_start = (summed_below(queries + edge) - summed_below(edge) for edge in (band_end, band_start))
    return before_end - before_start
