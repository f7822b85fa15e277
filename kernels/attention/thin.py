"""Attention for so few queries that a panel's lanes would be mostly empty, as when a model generates a token."""

import numpy as np

from xpusim.kernels.attention.geometry import Sizes, head_of
from xpusim.kernels.attention.panels import exponentiate
from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import claimed_runs
from xpusim.kernels.base.vector import prefetch, read, write
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.reduction.folds import row_max, row_sum, sum_lanes
from xpusim.kernels.reduction.packs import PACK, load_pack, pack_of

MOST_THIN_QUERIES = 6
_PREFETCH_AHEAD = 1024


# fmt: off


@inline
def _dot(q: np.ndarray, query_at: int, k: np.ndarray, key_at: int, dim: int) -> np.float32:
    total = zeros = pack_of(np.float32(0))
    whole = dim // PACK * PACK
    for at in range(0, whole, PACK):
        prefetch(k, key_at + at + _PREFETCH_AHEAD)
        total = total + load_pack(q, query_at + at, PACK, zeros) * load_pack(k, key_at + at, PACK, zeros)
    if whole < dim:
        rest = dim - whole
        total = total + load_pack(q, query_at + whole, rest, zeros) * load_pack(k, key_at + whole, rest, zeros)
    return sum_lanes(total)


@kernel
def attend_singly(
    part: int, parts: int, counter: np.ndarray, sizes: Sizes, sequences: np.ndarray, mask: np.ndarray,
    scale: np.float32, q: np.ndarray, k: np.ndarray, v: np.ndarray, out: np.ndarray, log_totals: np.ndarray,
) -> None:
    dim, width, (_, _, down, across) = sizes.dim, sizes.value_dim, sizes.mask_pitches
    scores, sums = np.empty(sizes.most_keys, np.float32), np.empty(width, np.float32)
    for first, end in claimed_runs(counter, len(sequences) * sizes.heads, parts):
        for task in range(first, end):
            item, number = divmod(task, sizes.heads)
            head = head_of(sizes, sequences, item, number)
            for query in range(head.queries):
                row, first_key = head.query_start + query, max(query + head.band_start, 0)
                keys, key_row = max(min(query + head.band_end, head.keys) - first_key, 0), head.key_start + first_key
                for key in range(keys):
                    write(scores, key, _dot(q, row * dim, k, (key_row + key) * dim, dim) * scale)
                for key in range(keys if mask.size else 0):
                    scores[key] += read(mask, head.mask_start + query * down + (first_key + key) * across)
                peak = row_max(scores, 0, keys, np.float32(-np.inf))
                for key in range(0 if peak == -np.inf else keys):
                    write(scores, key, read(scores, key) - peak)
                exponentiate(scores, keys)
                total = row_sum(scores, 0, keys, 0.0)
                sums[:] = 0
                for key in range(keys):
                    weight, values_at = read(scores, key), (key_row + key) * width
                    for column in range(width):
                        write_output(sums, column, read(sums, column) + weight * read_input(v, values_at + column))
                share = np.float32(0 if total == 0 else 1 / total)
                for column in range(width):
                    write(out, row * width + column, read(sums, column) * share)
                log_totals[item, number, query] = peak + np.log(total)
