"""Attention as two calls. Between them lie the weights: [sequences, heads, queries, keys], padded with zeros."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from xpusim.kernels.attention.geometry import Pattern
from xpusim.kernels.matrix import Multiplicand, Quantised, matmul
from xpusim.kernels.reduction import softmax

_ALL = slice(None)


def _sequences(count: int, pattern: Pattern) -> Iterator[list[Any]]:
    """The indices of each one's queries and of its keys."""
    for item in range(count):
        yield [
            item if offsets is None else (0, _ALL, slice(*offsets[item : item + 2]))
            for offsets in (pattern.query_offsets, pattern.key_offsets)
        ]


def _by_key_head(factor: Multiplicand, index: Any, key_heads: int) -> Multiplicand:
    """A part as a batch of matrices, in which the heads that share their keys lie one under another."""
    if isinstance(factor, Quantised):
        return factor._replace(integers=_by_key_head(factor.integers, index, key_heads))  # type: ignore[arg-type]
    heads, rows, columns = factor[index].shape
    return np.ascontiguousarray(factor[index]).reshape(key_heads, heads // key_heads * rows, columns)


@np.errstate(all="ignore")
def weigh_keys(
    q: Multiplicand, k: Multiplicand, weights: np.ndarray, mask: np.ndarray | None, scale: float, pattern: Pattern
) -> None:
    heads, key_heads = q.shape[1], k.shape[1]
    weights[:] = 0
    for item, places in enumerate(_sequences(len(weights), pattern)):
        left, right = (_by_key_head(factor, place, key_heads) for factor, place in zip((q, k), places))
        queries, keys = left.shape[1] * key_heads // heads, right.shape[1]
        if not queries or not keys:
            continue
        scores = np.empty((heads, queries, keys), np.float32)
        matmul(left, right, scores.reshape(key_heads, -1, keys), transpose_b=True)
        scores *= np.float32(scale)
        if mask is not None:
            scores += np.broadcast_to(mask, weights.shape)[item, :, :queries, :keys]
        band_start, band_end = pattern.band(queries, keys)
        distances = np.arange(keys) - np.arange(queries)[:, None]
        np.copyto(scores, -np.inf, where=(distances < band_start) | (distances >= band_end))
        sees_a_key = scores.max(axis=2, keepdims=True) != -np.inf
        softmax(scores.reshape(-1, keys, 1), scores.reshape(-1, keys, 1))
        np.copyto(weights[item, :, :queries, :keys], scores, where=sees_a_key)


def mix_values(weights: Multiplicand, v: Multiplicand, out: np.ndarray, pattern: Pattern) -> None:
    key_heads = v.shape[1]
    for item, (query_place, key_place) in enumerate(_sequences(weights.shape[0], pattern)):
        target, right = out[query_place], _by_key_head(v, key_place, key_heads)
        mixed = np.zeros(target.shape, np.float32)
        if mixed.size and right.shape[1]:
            left = _by_key_head(weights, (item, _ALL, slice(target.shape[1]), slice(right.shape[1])), key_heads)
            matmul(left, right, mixed.reshape(key_heads, -1, target.shape[2]))
        target[:] = mixed
