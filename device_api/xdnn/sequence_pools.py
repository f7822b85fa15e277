"""One row from each sequence. An empty sequence gives `pad_value`."""

import numpy as np

from xpusim.device_api.declare import (
    HostArray,
    In,
    Lod,
    OptionalOut,
    Out,
    Real,
    Recipe,
    Size,
    Value,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TID, T
from xpusim.device_api.xdnn.sequences import only_runs, require_batch, require_same_batch
from xpusim.kernels import movement, sequences

FAMILY = "reduction"
_TYPES = {T: FLOATS, TID: INDICES}

# fmt: off


@operator(_TYPES)
def sequence_sum_pool(x: In[T], y: Out[T], lod: Lod[TID], batch: Size, dim: Size, pad_value: Real) -> Recipe:
    """The sum of each sequence's rows."""
    require_batch(lod, batch)
    x.reads(rows=lod.total, dim=dim)
    return Recipe(vector_work(x.size), sequences.sum_pool, x, y.writes(batch=batch, dim=dim), lod, pad_value)


@operator(_TYPES)
def sequence_max_pool(
    x: In[T], y: Out[T], lod: Lod[TID], batch: Size, dim: Size, pad_value: Real, max_index: OptionalOut[TID]
) -> Recipe:
    """Each column's largest value in each sequence. `max_index` gets the first row of `x` that holds it, or -1."""
    require_batch(lod, batch)
    x.reads(rows=lod.total, dim=dim)
    y.writes(batch=batch, dim=dim)
    return Recipe(vector_work(x.size), sequences.max_pool, x, y, lod, pad_value, max_index.writes(batch=batch, dim=dim))


@operator(_TYPES)
def sequence_first_pool(x: In[T], y: Out[T], lod: Lod[TID], batch: Size, dim: Size, pad_value: Real) -> Recipe:
    """Each sequence's first row."""
    return _one_row_each(x, y, lod, batch, dim, pad_value, lod.values[:-1])


@operator(_TYPES)
def sequence_last_pool(x: In[T], y: Out[T], lod: Lod[TID], batch: Size, dim: Size, pad_value: Real) -> Recipe:
    """Each sequence's last row."""
    return _one_row_each(x, y, lod, batch, dim, pad_value, lod.values[1:] - 1)


@operator(_TYPES)
def sequence_topk_avg_pooling(
    x: In[T], y: Out[T], y_pos: OptionalOut[TID], channels: Size, row_lod: Lod[TID], col_lod: Lod[TID],
    topks: HostArray[TID],
) -> Recipe:
    """For each k of `topks`, the sum of each row's k largest values, over k. `y_pos` is not written.

    `x` holds a [channels, rows, columns] for each sequence, and `y` is [all rows, channels, len(topks)].
    """
    require_same_batch(row_lod, col_lod)
    require(topks.values.min() > 0, f"topks holds {topks.values.min()}; each must be positive")
    cells = sum(rows * columns for rows, columns in zip(row_lod.lengths.tolist(), col_lod.lengths.tolist()))
    require(cells, "every sequence is empty")
    x.reads(elements=channels * cells)
    y.writes(rows=row_lod.total, channels=channels, topks=topks.size)
    y_pos.ignores(positions=1)
    steps = int(min(topks.values.max(), col_lod.lengths.max())).bit_length()
    return Recipe(vector_work(steps * x.size + y.size), sequences.top_averages, x, y, row_lod, col_lod, topks)


def _one_row_each(
    x: In[T], y: Out[T], lod: Lod[TID], batch: int, dim: int, pad_value: Real, rows: np.ndarray
) -> Recipe:
    require_batch(lod, batch)
    only_runs(x.moves(rows=lod.total, dim=dim), rows, np.minimum(lod.lengths, 1))
    y.writes(batch=batch, dim=dim).as_bits()
    chosen = np.where(lod.lengths, rows, -1)
    return Recipe(vector_work(0), _choose_rows, x, chosen, y, Value(pad_value.name, y.type).bits)


def _choose_rows(x: np.ndarray, rows: np.ndarray, y: np.ndarray, bits: np.unsignedinteger) -> None:
    movement.gather(x, rows, y, 0, 0, -1)
    y[rows < 0] = bits
