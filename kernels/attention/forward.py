"""Attention in one pass over the keys: each query's sums are rescaled whenever its largest score grows."""

import numpy as np

from xpusim.kernels.attention.geometry import Pattern, Sizes, as_floats, describe, head_of
from xpusim.kernels.attention.panels import (
    KEY_BLOCK,
    keys_seen,
    load_panel,
    multiply,
    new_offsets,
    new_panel,
    scale_lanes,
    score_block,
    store_panel,
    weigh,
)
from xpusim.kernels.attention.thin import MOST_THIN_QUERIES, attend_singly
from xpusim.kernels.base.compiler import helper, kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import lanes, load, select, splat, store
from xpusim.kernels.matrix import Multiplicand
from xpusim.kernels.matrix.tile import TILE_WORDS

# fmt: off


@helper
def _advance_softmax(scores: np.ndarray, keys: int, peaks: np.ndarray, totals: np.ndarray, decays: np.ndarray) -> None:
    """Take one more block of scores into each lane's running peak and total, and turn the scores into weights.

    `decays` gets the factors that rescale earlier sums from the old peaks to the new ones.
    """
    for lane in range(0, TILE_WORDS, lanes(scores)):
        peak = load(peaks, lane)
        store(decays, lane, peak)
        for position in range(lane, keys * TILE_WORDS, TILE_WORDS):
            score = load(scores, position)
            peak = select(score > peak, score, peak)
        store(peaks, lane, peak)
    weigh(decays, np.int64(1), peaks)
    weigh(scores, keys, peaks)
    for lane in range(0, TILE_WORDS, lanes(scores)):
        total = splat(np.float32(0))
        for position in range(lane, keys * TILE_WORDS, TILE_WORDS):
            total = total + load(scores, position)
        store(totals, lane, load(totals, lane) * load(decays, lane) + total)


@kernel
def _attend_by_panel(
    part: int, parts: int, counter: np.ndarray, sizes: Sizes, sequences: np.ndarray, mask: np.ndarray,
    scale: np.float32, q: np.ndarray, k: np.ndarray, v: np.ndarray, out: np.ndarray, log_totals: np.ndarray,
) -> None:
    width, panels, offsets = sizes.value_dim, -(-sizes.most_queries // TILE_WORDS), new_offsets(sizes)
    query_panel, scores, sums = new_panel(sizes.dim), new_panel(np.int64(KEY_BLOCK)), new_panel(width)
    state = np.empty((3, TILE_WORDS), np.float32)
    peaks, totals, factors = state[0], state[1], state[2]
    for first, end in claimed_runs(counter, len(sequences) * sizes.heads * panels, parts):
        for task in range(first, end):
            item, number = divmod(task // panels, sizes.heads)
            head, first_query = head_of(sizes, sequences, item, number), task % panels * TILE_WORDS
            row, queries = head.query_start + first_query, min(TILE_WORDS, head.queries - first_query)
            if queries <= 0:
                continue
            load_panel(q, row, queries, sizes.dim, scale, query_panel)
            peaks[:], totals[:], sums[:] = -np.inf, 0, 0
            start_key, end_key = keys_seen(head, first_query, queries)
            for first_key in range(start_key, end_key, KEY_BLOCK):
                keys = min(KEY_BLOCK, end_key - first_key)
                corner, shape = (first_query, first_key), (queries, keys)
                score_block(sizes, head, k, mask, query_panel, corner, shape, scores, offsets)
                _advance_softmax(scores, keys, peaks, totals, factors)
                scale_lanes(sums, width, factors)
                values_at = (head.key_start + first_key) * width
                multiply(v, values_at, (width, keys), (np.int64(1), width), scores, sums, np.bool_(True), offsets)
            for lane in range(queries):
                log_totals[item, number, first_query + lane] = peaks[lane] + np.log(np.float64(totals[lane]))
                factors[lane] = 0 if totals[lane] == 0 else 1 / totals[lane]
            store_panel(sums, factors, out, row, queries, width)


@np.errstate(all="ignore")
def attend(
    q: Multiplicand, k: Multiplicand, v: Multiplicand, out: np.ndarray, log_sum_exp: np.ndarray | None,
    mask: np.ndarray | None, scale: float, pattern: Pattern,
) -> None:
    """softmax(scale q kT + mask) v. A query that sees no key gives zeros, and a `log_sum_exp` of -inf.

    That is [sequences, heads, queries], with zeros past the end of a sequence, and `mask` broadcasts to it by the keys.
    """
    q, k, v = as_floats(q), as_floats(k), as_floats(v)
    sizes, sequences, mask = describe(q, k, v, mask, pattern)
    if log_sum_exp is None:
        log_sum_exp = np.empty((len(sequences), sizes.heads, sizes.most_queries), np.float32)
    log_sum_exp[:] = 0
    run_parallel(
        attend_singly if sizes.most_queries <= MOST_THIN_QUERIES else _attend_by_panel,
        q.size * sizes.most_keys, new_counter(), sizes, sequences, mask, np.float32(scale),
        *(each.reshape(-1) for each in (q, k, v, out)), log_sum_exp,
    )
