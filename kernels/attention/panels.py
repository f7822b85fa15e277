"""A panel is a flat array of lines, each with one lane for each of up to `TILE_WORDS` queries."""

import numpy as np

from xpusim.kernels.attention.geometry import Head, Sizes
from xpusim.kernels.base.compiler import helper, inline
from xpusim.kernels.base.vector import lanes, load, read, select, splat, store, write
from xpusim.kernels.elementwise.transcendental import exp
from xpusim.kernels.matrix.squares import SQUARE, transpose_square
from xpusim.kernels.matrix.tile import TILE_ROWS, TILE_WORDS, multiply_tile

KEY_BLOCK = 16 * TILE_ROWS
"""Blocks start at its multiples on every instruction set, since rounding depends on where they do."""
_ALIGNMENT = 64
# Smaller weights count as zero: they cannot move a sum, and subnormal products are slow.
_LEAST_EXPONENT = np.float32(-70)

# fmt: off


@helper
def new_panel(lines: int) -> np.ndarray:
    """Zeros on a cache line, with room for a last tile that is only partly used."""
    memory = np.zeros((lines + TILE_ROWS) * TILE_WORDS + _ALIGNMENT, np.float32)
    return memory[(_ALIGNMENT - np.int64(memory.ctypes.data % _ALIGNMENT)) // 4 :]


@helper
def new_offsets(sizes: Sizes) -> np.ndarray:
    """The scratch of `multiply`."""
    return np.empty(TILE_ROWS + max(sizes.dim, sizes.value_dim, KEY_BLOCK, TILE_WORDS), np.int64)


@helper
def multiply(
    matrix: np.ndarray, start: int, shape: tuple[int, int], pitches: tuple[int, int],
    panel: np.ndarray, sums: np.ndarray, resume: bool, offsets: np.ndarray,
) -> None:
    """sums = matrix @ panel, on top of what they hold if `resume`. Lines past the last get junk, up to a whole tile."""
    rows, depth = shape
    for step in range(depth):
        write(offsets, TILE_ROWS + step, step * pitches[1])
    for top in range(0, rows, TILE_ROWS):
        for row in range(TILE_ROWS):
            write(offsets, row, min(top + row, rows - 1) * pitches[0])
        places = (start, 0, 0, 0, top * TILE_WORDS, TILE_ROWS)
        multiply_tile((matrix, offsets, panel, offsets, sums, offsets), places, depth, TILE_WORDS, resume)


@helper
def turn(
    source: np.ndarray, start: int, shape: tuple[int, int], pitches: tuple[int, int],
    target: np.ndarray, at: int, pitch: int,
) -> None:
    """Copy a matrix, transposed."""
    rows, columns = shape
    square_rows = rows // SQUARE * SQUARE if pitches[1] == 1 else 0
    square_columns = columns // SQUARE * SQUARE
    for row in range(0, square_rows, SQUARE):
        for column in range(0, square_columns, SQUARE):
            corner = start + row * pitches[0] + column
            transpose_square(source, corner, pitches[0], target, at + column * pitch + row, pitch)
    for row in range(rows):
        for column in range(square_columns if row < square_rows else 0, columns):
            write(target, at + column * pitch + row, read(source, start + row * pitches[0] + column * pitches[1]))


@helper
def load_panel(data: np.ndarray, first_row: int, rows: int, width: int, factor: np.float32, panel: np.ndarray) -> None:
    """Give each row a lane, times `factor`. The other lanes get zeros."""
    if rows < TILE_WORDS:
        panel[:] = 0
    turn(data, first_row * width, (rows, width), (width, np.int64(1)), panel, np.int64(0), np.int64(TILE_WORDS))
    for position in range(0, width * TILE_WORDS, lanes(panel)):
        store(panel, position, load(panel, position) * splat(factor))


@helper
def store_panel(
    panel: np.ndarray, factors: np.ndarray, data: np.ndarray, first_row: int, rows: int, width: int
) -> None:
    """Multiply each lane by its factor, and make it a row."""
    scale_lanes(panel, width, factors)
    turn(panel, np.int64(0), (width, rows), (np.int64(TILE_WORDS), np.int64(1)), data, first_row * width, width)


@inline
def scale_lanes(panel: np.ndarray, lines: int, factors: np.ndarray) -> None:
    for line in range(0, lines * TILE_WORDS, TILE_WORDS):
        for lane in range(0, TILE_WORDS, lanes(panel)):
            store(panel, line + lane, load(panel, line + lane) * load(factors, lane))


@inline
def keys_seen(head: Head, first_query: int, queries: int) -> tuple[int, int]:
    """A range that covers them. It starts with a block, and ends with a tile or with the last key."""
    end = -(-(first_query + queries - 1 + head.band_end) // TILE_ROWS) * TILE_ROWS
    return max(first_query + head.band_start, 0) // KEY_BLOCK * KEY_BLOCK, min(end, head.keys)


@helper
def score_block(
    sizes: Sizes, head: Head, k: np.ndarray, mask: np.ndarray, query_panel: np.ndarray,
    corner: tuple[int, int], shape: tuple[int, int], scores: np.ndarray, offsets: np.ndarray,
) -> None:
    """A line for each key, masked. `corner` and `shape` count queries and then keys."""
    (first_query, first_key), (queries, keys), dim = corner, shape, sizes.dim
    has_mask = mask.size > 0
    if has_mask:
        _, _, down, across = sizes.mask_pitches
        if queries < TILE_WORDS:
            scores[:] = 0
        start = head.mask_start + first_query * down + first_key * across
        turn(mask, start, shape, (down, across), scores, np.int64(0), np.int64(TILE_WORDS))
    start = (head.key_start + first_key) * dim
    multiply(k, start, (keys, dim), (dim, np.int64(1)), query_panel, scores, has_mask, offsets)
    for key in range(keys):
        distance = first_key + key - first_query
        for lane in range(min(distance - head.band_end + 1, queries)):
            write(scores, key * TILE_WORDS + lane, -np.inf)
        for lane in range(max(distance - head.band_start + 1, 0), queries):
            write(scores, key * TILE_WORDS + lane, -np.inf)


@helper
def exponentiate(values: np.ndarray, count: int) -> None:
    for position in range(count):
        exponent = read(values, position)
        is_negligible = exponent < _LEAST_EXPONENT
        power = exp(_LEAST_EXPONENT if is_negligible else exponent)
        write(values, position, np.float32(0) if is_negligible else power)


@inline
def weigh(scores: np.ndarray, keys: int, levels: np.ndarray) -> None:
    """exp(score - its lane's level). A level of -inf, that of a query that sees no key, gives zeros."""
    for lane in range(0, TILE_WORDS, lanes(scores)):
        level = load(levels, lane)
        level = select(level == splat(np.float32(-np.inf)), splat(np.float32(0)), level)
        for position in range(lane, keys * TILE_WORDS, TILE_WORDS):
            store(scores, position, load(scores, position) - level)
    exponentiate(scores, keys * TILE_WORDS)
