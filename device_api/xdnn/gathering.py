"""Selecting rows by index. An index outside its table, a negative one included, is an `out-of-bounds` finding."""

from xpusim.device_api.declare import (
    HostArray,
    HostIndex,
    In,
    Known,
    Out,
    Recipe,
    Shape,
    Size,
    as_shape,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import INDICES, NUMBERS, TID, WITH_DOUBLE, T
from xpusim.device_api.xdnn.shapes import with_size
from xpusim.kernels import movement
from xpusim.schema.work import Work

FAMILY = "indexing"
_MOVED = {T: WITH_DOUBLE, TID: INDICES}
_SUMMED = {T: NUMBERS, TID: INDICES}
_NO_ROW = -1

# fmt: off


@operator(_MOVED)
def gather(x: In[T], index: In[TID], y: Out[T], xshape: Shape, index_len: Size, axis: int) -> Recipe:
    """Along `axis`, position `i` of `y` is position `index[i]` of `x`."""
    y.writes(gathered=with_size(xshape, axis, index_len)).as_bits()
    index.reads(index_len=index_len).indexes(f"positions of axis {axis}", xshape[axis])
    x.moves(xshape=xshape).only_rows(index, axis)
    return Recipe(vector_work(0), movement.gather, x, index, y, axis, 0, _NO_ROW)


@operator(_SUMMED)
def gather_grad(
    dy: In[T], index: In[TID], dx: Out[T], xshape: Shape, index_len: Size, axis: int, overwrite: bool = False
) -> Recipe:
    """Write all of `dx`. A position that is named twice gets the sum or, with `overwrite`, the last."""
    dy.reads(gathered=with_size(xshape, axis, index_len))
    index.reads(index_len=index_len).indexes(f"positions of axis {axis}", xshape[axis])
    dx.writes(xshape=xshape)
    work = vector_work(0 if overwrite else dy.size)
    return Recipe(work, movement.scatter, dy, index, dx, axis, 0, _NO_ROW, not overwrite)


@operator(_MOVED)
def gather_nd(x: In[T], index: In[TID], y: Out[T], xshape: HostArray, index_shape: Shape) -> Recipe:
    """The last axis of `index` holds a position along each of the leading axes of `x`, and `y` gets what lies there."""
    shape, axes = as_shape("xshape", xshape.values), index_shape[-1]
    require(axes <= len(shape), f"index_shape ends in {axes}, but xshape has only {len(shape)} axes")
    index.reads(index_shape=index_shape).indexes("positions of its axis", shape[:axes])
    x.moves(xshape=shape).only_rows(index, 0, axes=axes)
    y.writes(gathered=(*index_shape[:-1], *shape[axes:]) or 1).as_bits()
    return Recipe(Work(dims={"xshape": shape}), movement.gather_nd, x, index, y)


@operator(_SUMMED)
def scatter(updates: In[T], y: Out[T], index: HostIndex[TID], rows: Size, row_len: Size, overwrite: bool) -> Recipe:
    """Row `index[i]` of `y` becomes row `i` of `updates`, and the other rows are not touched.

    A row that is named twice gets the sum of its updates or, with `overwrite`, the last.
    """
    y.writes(rows=rows, row_len=row_len).only_rows(index.indexes("rows of y", rows), 0)
    (updates.moves if overwrite else updates.reads)(index_len=index.size, row_len=row_len)
    if overwrite:
        y.as_bits()
    work = vector_work(0 if overwrite else updates.size)
    return Recipe(work, movement.replace_rows, updates, index, y, not overwrite)


@operator(_MOVED)
def embedding(
    table: In[T], ids: In[TID], y: Out[T], xm: Size, n: Size, ym: Size, padding_idx: int,
    start_index: Known[TID] | None = None,
) -> Recipe:
    """Look up `ym` ids in a table of `xm` rows of width `n`. An id equal to `padding_idx` gives zeros.

    With `start_index`, even 0, the table is the shard that starts at that id, and an id outside it gives zeros too.
    """
    first = _first_id(ids.reads(ym=ym), xm, padding_idx, start_index)
    table.moves(xm=xm, n=n).only_rows(ids, 0, first=first, skipped=padding_idx)
    y.writes(ym=ym, n=n).as_bits()
    return Recipe(vector_work(0), movement.gather, table, ids, y, 0, first, padding_idx)


@operator(_SUMMED)
def embedding_grad(
    dy: In[T], ids: In[TID], dx: Out[T], xm: Size, n: Size, ym: Size, padding_idx: int,
    start_index: Known[TID] | None = None,
) -> Recipe:
    """Overwrite each row of `dx` with the sum of the rows of `dy` that have its id. `padding_idx` gets zeros.

    With `start_index`, `dx` is a shard as in `embedding`, and an id outside it is passed over.
    """
    dy.reads(ym=ym, n=n)
    first = _first_id(ids.reads(ym=ym), xm, padding_idx, start_index)
    dx.writes(xm=xm, n=n)
    return Recipe(vector_work(dy.size), movement.scatter, dy, ids, dx, 0, first, padding_idx, True)


def _first_id(ids: In[TID], rows: int, padding_idx: int, start_index: Known[TID] | None) -> int:
    """The id of the table's first row. Only the ids of a whole table are checked, as a shard lacks some by design."""
    if start_index is None:
        ids.indexes("rows of the table", rows, skipped=padding_idx)
    return 0 if start_index is None else start_index.number
