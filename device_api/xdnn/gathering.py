"""Selecting rows by index. An index outside its table, a negative one included, is an `out-of-bounds` finding."""

from xpusim.device_api.declare import In, Known, Out, Recipe, Shape, Size, operator, vector_work
from xpusim.device_api.dtypes import ALL_TYPES, INDICES, NUMBERS, TID, T
from xpusim.device_api.xdnn.geometry import with_size
from xpusim.kernels import movement

_MOVED = {T: ALL_TYPES, TID: INDICES}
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
    return Recipe(work, movement.scatter, dy, index, dx, axis, _NO_ROW, not overwrite)


@operator(_MOVED)
def embedding(
    table: In[T], ids: In[TID], y: Out[T], xm: Size, n: Size, ym: Size, padding_idx: int,
    start_index: Known[TID] = 0,  # type: ignore[assignment]
) -> Recipe:
    """Look up `ym` ids in a table of `xm` rows of width `n`, whose first row has the id `start_index`.

    An id equal to `padding_idx` gives zeros, and need not be in the table.
    """
    first = start_index.number
    ids.reads(ym=ym).indexes("rows of the table", xm, first=first, skipped=padding_idx)
    table.moves(xm=xm, n=n).only_rows(ids, 0, first=first, skipped=padding_idx)
    y.writes(ym=ym, n=n).as_bits()
    return Recipe(vector_work(0), movement.gather, table, ids, y, 0, first, padding_idx)


@operator(_SUMMED)
def embedding_grad(dy: In[T], ids: In[TID], dx: Out[T], xm: Size, n: Size, ym: Size, padding_idx: int) -> Recipe:
    """Overwrite each row of `dx` with the sum of the rows of `dy` that have its id. `padding_idx` gets zeros."""
    dy.reads(ym=ym, n=n)
    ids.reads(ym=ym).indexes("rows of the table", xm, skipped=padding_idx)
    dx.writes(xm=xm, n=n)
    return Recipe(vector_work(dy.size), movement.scatter, dy, ids, dx, 0, padding_idx, True)
