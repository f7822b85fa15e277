"""The gradients of attention. It works the weights out again, a block at a time, from their saved log-sum-exp.

A task is one head of the keys, with all the queries that share it, so no two threads add to one sum.
"""

import numpy as np

from xpusim.kernels.attention.geometry import Pattern, Sizes, as_floats, describe, head_of
from xpusim.kernels.attention.panels import (
    KEY_BLOCK,
    keys_seen,
    load_panel,
    multiply,
    new_offsets,
    new_panel,
    score_block,
    store_panel,
    weigh,
)
from xpusim.kernels.base.compiler import helper, inline, kernel
from xpusim.kernels.base.tasks import new_counter, take
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import lanes, load, read, store, write
from xpusim.kernels.matrix import Multiplicand
from xpusim.kernels.matrix.tile import TILE_ROWS, TILE_WORDS
from xpusim.kernels.reduction.moments import row_moments

# fmt: off

# Sums over queries have a lane for each column. So a matrix is cut into strips: panels of `TILE_WORDS` columns.


@helper
def _new_strips(rows: int, width: int) -> np.ndarray:
    shape = -(-width // TILE_WORDS), (rows + TILE_ROWS) * TILE_WORDS
    return new_panel(shape[0] * (rows + TILE_ROWS))[: shape[0] * shape[1]].reshape(shape)


@helper
def _cut_strips(data: np.ndarray, first_row: int, rows: int, width: int, strips: np.ndarray) -> None:
    for strip in range(len(strips)):
        for row in range(rows):
            source, target = (first_row + row) * width + strip * TILE_WORDS, strip * strips.shape[1] + row * TILE_WORDS
            for column in range(min(TILE_WORDS, width - strip * TILE_WORDS)):
                write(strips, target + column, read(data, source + column))


@helper
def _join_strips(
    strips: np.ndarray, factor: np.float32, data: np.ndarray, first_row: int, rows: int, width: int
) -> None:
    """The reverse of `_cut_strips`, times `factor`. It then clears the strips for their next use."""
    for row in range(rows):
        for strip in range(len(strips)):
            source, target = strip * strips.shape[1] + row * TILE_WORDS, (first_row + row) * width + strip * TILE_WORDS
            for column in range(min(TILE_WORDS, width - strip * TILE_WORDS)):
                write(data, target + column, read(strips, source + column) * factor)
    strips[:] = 0


@helper
def _add_over_queries(
    block: np.ndarray, first_key: int, keys: int, queries: int,
    strips: np.ndarray, sums: np.ndarray, offsets: np.ndarray,
) -> None:
    pitches = np.int64(TILE_WORDS), np.int64(1)
    for strip in range(len(strips)):
        target = sums[strip][first_key * TILE_WORDS :]
        multiply(block, np.int64(0), (keys, queries), pitches, strips[strip], target, np.bool_(True), offsets)


@inline
def _through_softmax(gradients: np.ndarray, weights: np.ndarray, keys: int, expected: np.ndarray) -> None:
    for line in range(0, keys * TILE_WORDS, TILE_WORDS):
        for lane in range(0, TILE_WORDS, lanes(weights)):
            excess = load(gradients, line + lane) - load(expected, lane)
            store(gradients, line + lane, load(weights, line + lane) * excess)


@kernel
def _head_gradients(
    part: int, parts: int, counter: np.ndarray, sizes: Sizes, sequences: np.ndarray, mask: np.ndarray,
    scale: np.float32, q: np.ndarray, k: np.ndarray, v: np.ndarray, out: np.ndarray, dout: np.ndarray,
    dq: np.ndarray, dk: np.ndarray, dv: np.ndarray, log_totals: np.ndarray,
) -> None:
    dim, width, group = sizes.dim, sizes.value_dim, sizes.heads // sizes.key_heads
    query_panel, dout_panel, dq_panel, offsets = new_panel(dim), new_panel(width), new_panel(dim), new_offsets(sizes)
    weights, dscores = new_panel(np.int64(KEY_BLOCK)), new_panel(np.int64(KEY_BLOCK))
    query_strips, dout_strips = _new_strips(np.int64(TILE_WORDS), dim), _new_strips(np.int64(TILE_WORDS), width)
    dk_strips, dv_strips = _new_strips(sizes.most_keys, dim), _new_strips(sizes.most_keys, width)
    state = np.zeros((3, TILE_WORDS), np.float32)
    levels, expected, scales, unit = state[0], state[1], state[2], np.int64(1)
    scales[:] = scale
    while True:
        item, key_head = divmod(take(counter, 1), sizes.key_heads)
        if item >= len(sequences):
            return
        for number in range(key_head * group, (key_head + 1) * group):
            head = head_of(sizes, sequences, item, number)
            for first_query in range(0, head.queries, TILE_WORDS):
                row, queries = head.query_start + first_query, min(TILE_WORDS, head.queries - first_query)
                load_panel(q, row, queries, dim, scale, query_panel)
                load_panel(dout, row, queries, width, np.float32(1), dout_panel)
                _cut_strips(q, row, queries, dim, query_strips)
                _cut_strips(dout, row, queries, width, dout_strips)
                for lane in range(queries):
                    levels[lane] = log_totals[item, number, first_query + lane]
                    expected[lane] = row_moments(out, dout, (row + lane) * width, width, 0.0)[1]
                dq_panel[:] = 0
                start_key, end_key = keys_seen(head, first_query, queries)
                for first_key in range(start_key, end_key, KEY_BLOCK):
                    keys, key_row = min(KEY_BLOCK, end_key - first_key), head.key_start + first_key
                    corner, shape = (first_query, first_key), (queries, keys)
                    score_block(sizes, head, k, mask, query_panel, corner, shape, weights, offsets)
                    weigh(weights, keys, levels)
                    _add_over_queries(weights, first_key, keys, queries, dout_strips, dv_strips, offsets)
                    afresh, on_top = np.bool_(False), np.bool_(True)
                    multiply(v, key_row * width, (keys, width), (width, unit), dout_panel, dscores, afresh, offsets)
                    _through_softmax(dscores, weights, keys, expected)
                    multiply(k, key_row * dim, (dim, keys), (unit, dim), dscores, dq_panel, on_top, offsets)
                    _add_over_queries(dscores, first_key, keys, queries, query_strips, dk_strips, offsets)
                store_panel(dq_panel, scales, dq, row, queries, dim)
        head = head_of(sizes, sequences, item, key_head * group)
        _join_strips(dk_strips, scale, dk, head.key_start, head.keys, dim)
        _join_strips(dv_strips, np.float32(1), dv, head.key_start, head.keys, width)


@np.errstate(all="ignore")
def attend_backward(
    dout: Multiplicand, q: Multiplicand, k: Multiplicand, v: Multiplicand, out: np.ndarray, log_sum_exp: np.ndarray,
    dq: np.ndarray, dk: np.ndarray, dv: np.ndarray, mask: np.ndarray | None, scale: float, pattern: Pattern,
) -> None:
    q, k, v = as_floats(q), as_floats(k), as_floats(v)
    sizes, sequences, mask = describe(q, k, v, mask, pattern)
    arrays = (each.reshape(-1) for each in (q, k, v, out, as_floats(dout), dq, dk, dv))
    work = q.size * sizes.most_keys
    run_parallel(_head_gradients, work, new_counter(), sizes, sequences, mask, np.float32(scale), *arrays, log_sum_exp)
