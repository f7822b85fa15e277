"""Which keys each query sees, and where both lie."""

from typing import NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.matrix import Multiplicand, Quantised

_UNLIMITED = 1 << 40


class Pattern(NamedTuple):
    """Which keys each query sees.

    With offsets, the arrays have a batch of 1, whose rows are sequences that lie end to end. The offsets say where each
    sequence starts, and end with the total.
    """

    query_offsets: np.ndarray | None = None
    key_offsets: np.ndarray | None = None
    before: int = -1
    """How many keys a query sees before its own key. A negative number means all, as it does for `after`."""
    after: int = -1
    ends_meet: bool = False
    """Whether the last query lines up with the last key. Otherwise the first lines up with the first."""

    def band(self, queries: int, keys: int) -> tuple[int, int]:
        """Query i sees the keys from i plus the first of these up to, but not including, i plus the second."""
        own = keys - queries if self.ends_meet else 0
        before, after = (_UNLIMITED if reach < 0 else min(reach, _UNLIMITED) for reach in (self.before, self.after))
        return own - before, own + after + 1


class Sizes(NamedTuple):
    heads: int
    key_heads: int
    dim: int
    value_dim: int
    query_rows: int
    """The rows from one head of the queries to the next. `key_rows` is the same for the keys."""
    key_rows: int
    most_queries: int
    most_keys: int
    mask_pitches: tuple[int, ...]


class Head(NamedTuple):
    """One head of one sequence. `query_start` and `key_start` count rows, and `mask_start` counts elements."""

    query_start: int
    queries: int
    key_start: int
    keys: int
    band_start: int
    band_end: int
    mask_start: int


def describe(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, mask: np.ndarray | None, pattern: Pattern
) -> tuple[Sizes, np.ndarray, np.ndarray]:
    """What the kernels are told of a call: its sizes, a table of its sequences, and its mask.

    A row of the table holds the first six fields of that sequence's first `Head`. The mask is flat, and is empty if the
    call has none.
    """
    places = zip(_spans(q, pattern.query_offsets), _spans(k, pattern.key_offsets))
    sequences = np.array([(*query, *key, *pattern.band(query[1], key[1])) for query, key in places], np.int64)
    if mask is None:
        mask = np.empty((1, 1, 1, 0), np.float32)
    pitches = tuple(stride // mask.itemsize * (size > 1) for size, stride in zip(mask.shape, mask.strides))
    (_, heads, query_rows, dim), (_, key_heads, key_rows, value_dim) = q.shape, v.shape
    most_queries, most_keys = int(sequences[:, 1].max()), int(sequences[:, 3].max())
    sizes = Sizes(heads, key_heads, dim, value_dim, query_rows, key_rows, most_queries, most_keys, pitches)
    return sizes, sequences, mask.reshape(-1)


def _spans(data: np.ndarray, offsets: np.ndarray | None) -> list[tuple[int, int]]:
    batch, heads, rows, _ = data.shape
    if offsets is None:
        return [(item * heads * rows, rows) for item in range(batch)]
    return list(zip(offsets.tolist(), np.diff(offsets).tolist()))


@inline
def head_of(sizes: Sizes, sequences: np.ndarray, item: int, head: int) -> Head:
    key_head = head // (sizes.heads // sizes.key_heads)
    return Head(
        sequences[item, 0] + head * sizes.query_rows,
        sequences[item, 1],
        sequences[item, 2] + key_head * sizes.key_rows,
        sequences[item, 3],
        sequences[item, 4],
        sequences[item, 5],
        item * sizes.mask_pitches[0] + head * sizes.mask_pitches[1],
    )


@np.errstate(all="ignore")
def as_floats(factor: Multiplicand) -> np.ndarray:
    """The values that a quantised factor stands for."""
    if not isinstance(factor, Quantised):
        return factor
    return np.multiply(factor.integers, np.float32(factor.maximum / factor.limit), dtype=np.float32)
