"""Norms that divide by a power of the sum of squares along the middle axis of [outer, length, inner] arrays."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.broadcast import binary
from xpusim.kernels.elementwise.transcendental import exp, log
from xpusim.kernels.reduction.folds import reduce
from xpusim.kernels.reduction.moments import MaybeArray, store_wanted

_TILE_COLUMNS = 256
_POWER_WORK = 8


@np.errstate(all="ignore")
def l2_norm(x: np.ndarray, y: np.ndarray, norm: MaybeArray, eps: float) -> None:
    lengths = np.empty_like(x[:, :1])
    reduce("L2", x, lengths)
    lengths[:] = np.sqrt(np.square(lengths, dtype=np.float64) + eps)
    binary("div", x, lengths, y)
    store_wanted(norm, lengths)


@kernel
def _damp_columns(
    part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray, window: int, terms: np.ndarray
) -> None:
    """Local response norm. `terms` holds the floor, the weight and the power of `local_response_norm`."""
    outer, length, inner = x.shape
    floor, weight, power = terms
    tiles = -(-inner // _TILE_COLUMNS)
    # All of a tile's squares come first, since `y` may be `x`.
    squares, totals = np.empty(length * min(inner, _TILE_COLUMNS), np.float32), np.empty(_TILE_COLUMNS, np.float32)
    for first, end in claimed_runs(counter, outer * tiles, parts):
        for task in range(first, end):
            left = task % tiles * _TILE_COLUMNS
            width, start = min(_TILE_COLUMNS, inner - left), task // tiles * length * inner + left
            for row in range(length):
                for column in range(width):
                    value = read(x, start + row * inner + column)
                    write(squares, row * width + column, value * value)
            for row in range(length):
                totals[:] = 0
                for neighbour in range(max(row - (window - 1) // 2, 0), min(row + window // 2 + 1, length)):
                    for column in range(width):
                        write(totals, column, read(totals, column) + read(squares, neighbour * width + column))
                line = start + row * inner
                for column in range(width):
                    damping = exp(-power * log(floor + weight * read_input(totals, column)))
                    write_output(y, line + column, read_input(x, line + column) * damping)


def local_response_norm(x: np.ndarray, y: np.ndarray, window: int, floor: float, weight: float, power: float) -> None:
    terms = np.array([floor, weight, power], np.float32)
    run_parallel(_damp_columns, x.size * _POWER_WORK, new_counter(), x, y, window, terms)
