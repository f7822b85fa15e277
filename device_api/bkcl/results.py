"""What each collective computes."""

import functools
from collections.abc import Sequence

import numpy as np

from xpusim.device_api.bkcl.constants import DTYPE_NAMES, BKCLOp
from xpusim.device_api.bkcl.posts import Outcome, Post, Result, element_bytes, mismatch
from xpusim.device_api.dtypes import HALVES, storage_type

_COMBINE = {
    BKCLOp.BKCL_ADD: np.add,
    BKCLOp.BKCL_PRODUCT: np.multiply,
    BKCLOp.BKCL_MIN: np.minimum,
    BKCLOp.BKCL_MAX: np.maximum,
}


def outcomes(posts: Sequence[Post]) -> list[Outcome]:
    """The outcome of each post. `posts` are every rank's in rank order, or a send's and then its receiver's."""
    if failure := mismatch(posts):
        return [failure] * len(posts)
    results = Results(posts)
    return [results.of(place) for place in range(len(posts))]


class Results:
    """Works out what each rank receives, from posts that agree."""

    def __init__(self, posts: Sequence[Post]) -> None:
        self._posts = posts
        self._first = posts[0]

    def of(self, place: int) -> Result:
        first = self._first
        if first.kind == "barrier" or self._posts[place].kind == "send":
            return Result()
        if first.kind == "all_gather":
            return self._gathered
        if first.kind == "all_to_all":
            return _joined([_piece_for(place, post) for post in self._posts])
        if first.op is None:
            source = first if first.is_between_two else self._posts[first.peer or 0]
            return Result(source.data, source.unwritten)
        if self._reduced is None or (first.kind == "reduce" and place != first.peer):
            return Result()
        size = first.count * element_bytes(first.type)
        start = place * size if first.kind == "reduce_scatter" else 0
        return Result(self._reduced[start : start + size])

    @functools.cached_property
    def _gathered(self) -> Result:
        return _joined([Result(post.data, post.unwritten) for post in self._posts])

    @functools.cached_property
    def _reduced(self) -> bytes | None:
        """The ranks' data combined in rank order. Half types are combined in float32, and rounded once."""
        name, op = DTYPE_NAMES[self._first.type], self._first.op
        dtype = storage_type(name)
        parts = [np.frombuffer(post.data, dtype) for post in self._posts if post.data is not None]
        if op is None or len(parts) < len(self._posts):
            return None
        total = parts[0].astype(np.float32 if name in HALVES else dtype)
        with np.errstate(all="ignore"):
            for part in parts[1:]:
                _COMBINE[op](total, part.astype(total.dtype, copy=False), out=total)
            return total.astype(dtype, copy=False).tobytes()


def _piece_for(receiver: int, post: Post) -> Result:
    counts, size = post.send_counts, element_bytes(post.type)
    start, count = (sum(counts[:receiver]), counts[receiver]) if counts else (receiver * post.count, post.count)
    piece = slice(start * size, (start + count) * size)
    return Result(post.data and post.data[piece], post.unwritten and post.unwritten[piece])


def _joined(pieces: Sequence[Result]) -> Result:
    data = [piece.data for piece in pieces if piece.data is not None]
    if len(data) < len(pieces):
        return Result()
    if not any(piece.unwritten for piece in pieces):
        return Result(b"".join(data))
    flags = [piece.unwritten or bytes(len(each)) for piece, each in zip(pieces, data)]
    return Result(b"".join(data), b"".join(flags))
