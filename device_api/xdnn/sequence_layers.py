"""The embeddings, products and softmaxes of attention over sequences of differing lengths."""

import collections
import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from xpusim.device_api.declare import (
    Floats,
    HostArray,
    HostIndex,
    In,
    Lod,
    Out,
    Real,
    Recipe,
    Shape,
    Size,
    Value,
    Vector,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TGEMM, TGEMMS, TID, TW, TX, TY, T
from xpusim.device_api.xdnn.arithmetic import SOFTMAX_STEPS, matrix_work, without_max
from xpusim.device_api.xdnn.shapes import around
from xpusim.kernels import indexed, matrix, reduction, sequences
from xpusim.schema.work import Product

# fmt: off


@operator({T: FLOATS, TY: FLOATS, TID: INDICES})
def multi_embedding_fusion(
    tables: list[In[T]], y: Out[TY], ids: list[HostIndex[TID]], table_lens: Vector, dim: Size, scales: Floats,
    padding_ids: Vector,
) -> Recipe:
    """Row i of `y` is the sum over the tables of scale * table[ids[i]]. A table's padding id adds nothing."""
    counts = [len(each) for each in (tables, ids, table_lens, scales, padding_ids)]
    lists = "tables, ids, table_lens, scales and padding_ids"
    require(min(counts) == max(counts) > 0, f"{lists} have {counts} entries; each needs one for each table")
    for table, index, rows, padding in zip(tables, ids, table_lens, padding_ids):
        require(rows > 0, f"table_lens holds {rows}; each must be positive")
        require(index.size == ids[0].size, f"{index.name} has {index.size} ids, but ids[0] has {ids[0].size}")
        index.indexes(f"rows of {table.name}", rows, skipped=padding)
        table.reads(rows=rows, dim=dim).only_rows(index, 0, skipped=padding)
    y.writes(ids=ids[0].size, dim=dim)
    work = vector_work(2 * len(tables) * y.size, "indexing")
    return Recipe(work, indexed.sum_lookups, y, scales, padding_ids, *tables, *ids)


@operator({TX: FLOATS, TW: FLOATS, TY: FLOATS, TID: INDICES, TGEMM: TGEMMS})
def fc_batched_vsl(
    x: In[TX], w: In[TW], y: Out[TY], m_list: HostArray[TID], n_list: HostArray[TID], k_list: HostArray[TID],
    x_trans: bool, w_trans: bool, alpha: Real, need_softmax: bool, *, tgemm: str,
) -> Recipe:
    """y[i] = alpha * x[i] w[i], for matrices of differing sizes laid end to end. Then, if asked, a row softmax."""
    lists = m_list, n_list, k_list
    counts = [each.size for each in lists]
    require(min(counts) == max(counts), f"m_list, n_list and k_list have {counts} entries, and must agree")
    for each in lists:
        require(each.values.min() >= 0, f"{each.name} holds {each.values.min()}; none can be negative")
    sizes = list(zip(*(each.values.tolist() for each in lists)))
    shapes = collections.Counter(filter(all, sizes))
    require(shapes, "every product is empty")
    x.reads(elements=sum(m * k for m, _, k in sizes))
    w.reads(elements=sum(k * n for _, n, k in sizes))
    y.writes(elements=sum(m * n for m, n, _ in sizes))
    # Each product that names the operands is charged a pass over the whole of them, so only the largest does.
    largest = max(shapes, key=math.prod)
    names = {largest: ("x", "w", "y")}
    products = [Product(m, n, k, *names.get((m, n, k), ("", "", "")), count) for (m, n, k), count in shapes.items()]
    work = matrix_work(tgemm, products, [without_max(x), without_max(w)], "product")
    work = replace(work, vector_ops=SOFTMAX_STEPS * y.size * need_softmax)
    return Recipe(work, _multiply_each, x, w, y, sizes, x_trans, w_trans, alpha, need_softmax)


@operator({T: FLOATS, TID: INDICES})
def sequence_softmax(x: In[T], y: Out[T], xshape: Shape, axis: int, lod: Lod[TID]) -> Recipe:
    """A softmax for each of the pieces into which `lod` cuts `axis`. What lies beyond them is not touched."""
    outer, length, inner = around(xshape, axis).values()
    require(0 < lod.total <= length, f"lod ends at {lod.total}; it must be from 1 to {length}, the size of axis {axis}")
    x.reads(outer=outer, length=lod.total, inner=inner).strided(length * inner, inner, 1)
    y.writes(**x.dims).strided(length * inner, inner, 1).may_coincide_with(x)
    return Recipe(vector_work(SOFTMAX_STEPS * x.size, "softmax"), _softmax_each, x, y, lod)


@operator({T: FLOATS, TID: INDICES})
def attention_padding_mask(
    x: In[T], pad_begin: In[TID], y: Out[T], att_batch: Size, att_len: Size, src_len: Size, src_batch: Size, mask: Real
) -> Recipe:
    """In matrix i of [att_batch, att_len, src_len], the columns from `pad_begin[i % src_batch]` on become `mask`."""
    x.moves(att_batch=att_batch, att_len=att_len, src_len=src_len)
    y.writes(**x.dims).as_bits().may_coincide_with(x)
    pad_begin.reads(src_batch=src_batch)
    return Recipe(vector_work(y.size), sequences.mask_padding, x, pad_begin, y, Value(mask.name, y.type).bits)


def _softmax_each(x: np.ndarray, y: np.ndarray, offsets: np.ndarray) -> None:
    for start, stop in zip(offsets.tolist(), offsets[1:].tolist()):
        if stop > start:
            piece = x[:, start:stop].copy()
            reduction.softmax(piece, piece)
            y[:, start:stop] = piece


def _multiply_each(
    x: matrix.Multiplicand, w: matrix.Multiplicand, y: np.ndarray, sizes: Sequence[tuple[int, int, int]],
    x_trans: bool, w_trans: bool, alpha: float, need_softmax: bool,
) -> None:
    x_start = w_start = y_start = 0
    for m, n, k in sizes:
        result = y[y_start : y_start + m * n].reshape(m, n)
        if m and n and k:
            left = _matrix_at(x, x_start, (k, m) if x_trans else (m, k))
            matrix.matmul(left, _matrix_at(w, w_start, (n, k) if w_trans else (k, n)), result, x_trans, w_trans)
        else:
            result.fill(0)
        with np.errstate(all="ignore"):
            result *= alpha
        if need_softmax and result.size:
            reduction.softmax(result.reshape(m, n, 1), result.reshape(m, n, 1))
        x_start, w_start, y_start = x_start + m * k, w_start + k * n, y_start + m * n


def _matrix_at(flat: matrix.Multiplicand, start: int, shape: tuple[int, int]) -> matrix.Multiplicand:
    if isinstance(flat, matrix.Quantised):
        return flat._replace(integers=flat.integers[start : start + math.prod(shape)].reshape(shape))
    return flat[start : start + math.prod(shape)].reshape(shape)
