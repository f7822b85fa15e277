"""Mixtures of experts, and products with weights that are quantised in blocks. The vendor's library lacks them."""

import numpy as np
from msgspec.structs import replace

from xpusim.device_api.declare import NULL, In, OptionalIn, Out, Recipe, Size, operator, require, vector_work
from xpusim.device_api.dtypes import FLOATS, TGEMM, TW, T
from xpusim.device_api.xdnn.arithmetic import SOFTMAX_STEPS, matrix_work, without_max
from xpusim.kernels import elementwise, matrix, reduction
from xpusim.schema.work import Product

FAMILY = "product"

_INT4_ZERO = 8

# fmt: off


@operator({T: FLOATS}, name="plugin.route_experts")
def route_experts(
    logits: In[T], shares: Out[np.float32], ids: Out[np.int32], m: Size, experts: Size, chosen: Size, normalise: bool
) -> Recipe:
    """The `chosen` largest of each row's softmax, best first, and their positions. With `normalise` they sum to 1."""
    require(chosen <= experts, f"chosen is {chosen}, but there are {experts} experts")
    logits.reads(m=m, experts=experts)
    results = shares.writes(m=m, chosen=chosen), ids.writes(m=m, chosen=chosen)
    work = vector_work((SOFTMAX_STEPS + chosen) * logits.size, "softmax", chain=logits.shape[-1])
    return Recipe(work, _route, logits, *results, normalise)


@operator({T: FLOATS, TW: (*FLOATS, "int8", "uint8"), TGEMM: FLOATS}, name="plugin.grouped_fc")
def grouped_fc(
    x: In[T], w: In[TW], y: Out[T], ids: OptionalIn[np.int32], m: Size, n: Size, k: Size, experts: Size, chosen: Size,
    scales: OptionalIn[np.float32] = NULL, block: Size = 128, bias: OptionalIn[np.float32] = NULL,
    x_per_choice: bool = False, *, tgemm: str,
) -> Recipe:
    """y[i, j] = x[i] times the transpose of w[ids[i, j]], plus `bias`. `w` is [experts, n, k], and `ids` [m, chosen].

    With `x_per_choice`, x[i, j] takes the place of x[i]. With one expert, `ids` may be null.
    Integer weights have a scale for each `block` of a row, as [experts, n, blocks].
    A uint8 holds two 4-bit weights, each plus 8, with the first in its low half, and each row starts a new byte.
    Whatever `ids` holds, the cost is that of even routing, in which each row is as likely to choose any expert.
    """
    require(ids or experts == 1, f"ids is null, but there are {experts} experts")
    require(bool(scales) == w.is_integer, "scales must be given with integer weights, and only with those")
    require(chosen <= experts, f"chosen is {chosen}, but there are {experts} experts")
    is_packed, rows, reached = w.type == "uint8", m * chosen, experts_reached(m, chosen, experts)
    x.reads(rows=rows if x_per_choice else m, k=k)
    w.reads(experts=experts, n=n, k=-(-k // 2) if is_packed else k)
    scales.reads(experts=experts, n=n, blocks=-(-k // block))
    y.writes(rows=rows, n=n)
    ids.reads(rows=rows).indexes("experts", experts)
    if reached < experts:
        w.only_rows(ids, 0, distinct=reached)
        scales.only_rows(ids, 0, distinct=reached)
    factors = [without_max(x)] if w.is_integer else [without_max(x), without_max(w)]
    work = matrix_work(tgemm, _even_products(rows, n, k, reached), factors)
    unpacking = reached * n * k * is_packed
    return Recipe(replace(work, vector_ops=unpacking), _multiply, x, w, y, ids, scales, block, bias.reads(n=n))


@operator({T: FLOATS}, name="plugin.sum_experts")
def sum_experts(
    x: In[T], shares: In[np.float32], y: Out[T], m: Size, chosen: Size, n: Size,
    shared: OptionalIn[T] = NULL, shared_gate: OptionalIn[T] = NULL,
) -> Recipe:
    """y[i] is the sum over j of shares[i, j] x[i, j], plus sigmoid(shared_gate[i]) shared[i] if those are given."""
    require(bool(shared) == bool(shared_gate), "shared and shared_gate must both be given, or both be null")
    inputs = x.reads(m=m, chosen=chosen, n=n), shares.reads(m=m, chosen=chosen)
    y.writes(m=m, n=n).may_coincide_with(shared.reads(m=m, n=n))
    work = vector_work(2 * (chosen + bool(shared)) * y.size, "elementwise")
    return Recipe(work, _sum, *inputs, y, shared, shared_gate.reads(m=m))


def experts_reached(tokens: int, chosen: int, experts: int) -> int:
    """How many get a token on average, if tokens choose independently and no expert is favoured."""
    return max(chosen, round(experts * (1 - (1 - chosen / experts) ** tokens)))


def _even_products(rows: int, n: int, k: int, experts: int) -> list[Product]:
    each, with_one_more = divmod(rows, experts)
    shapes = [(count, m) for count, m in ((experts - with_one_more, each), (with_one_more, each + 1)) if count and m]
    # Each product that names the operands is charged a pass over the whole of them, so only the commoner does.
    names = ("x", "w", "y"), ("", "", "")
    return [Product(m, n, k, *named, count) for (count, m), named in zip(sorted(shapes, reverse=True), names)]


@np.errstate(all="ignore")
def _route(logits: np.ndarray, shares: np.ndarray, ids: np.ndarray, normalise: bool) -> None:
    chances = np.empty((*logits.shape, 1), np.float32)
    reduction.softmax(logits.reshape(chances.shape), chances)
    ids[:] = np.argsort(-logits, axis=1, kind="stable")[:, : ids.shape[1]]
    shares[:] = np.take_along_axis(chances[..., 0], ids, axis=1)
    if normalise:
        shares /= shares.cumsum(axis=1)[:, -1:]


@np.errstate(all="ignore")
def _multiply(
    x: np.ndarray, w: np.ndarray, y: np.ndarray, ids: np.ndarray | None, scales: np.ndarray | None, block: int,
    bias: np.ndarray | None,
) -> None:
    chosen, k = len(y) // len(x), x.shape[1]
    ids = np.zeros(len(y), np.int32) if ids is None else ids
    y.fill(0)
    for expert in np.unique(ids[(ids >= 0) & (ids < len(w))]):
        rows = np.flatnonzero(ids == expert)
        weights = w[expert] if scales is None else _integers(w[expert], k) * scales[expert][:, np.arange(k) // block]
        result = np.empty((len(rows), y.shape[1]), np.float32)
        matrix.matmul(x[rows // chosen], np.ascontiguousarray(weights), result, False, True)
        y[rows] = result if bias is None else result + bias


def _integers(stored: np.ndarray, k: int) -> np.ndarray:
    if stored.dtype == np.int8:
        return stored
    return np.stack([stored & 15, stored >> 4], axis=2).reshape(len(stored), -1)[:, :k].astype(np.int8) - _INT4_ZERO


@np.errstate(all="ignore")
def _sum(
    x: np.ndarray, shares: np.ndarray, y: np.ndarray, shared: np.ndarray | None, shared_gate: np.ndarray | None
) -> None:
    if shared is None or shared_gate is None:
        y.fill(0)
    else:
        gates = np.empty_like(shared_gate)
        elementwise.unary("sigmoid", shared_gate, gates)
        np.multiply(shared, gates[:, None], out=y)
    for choice in range(x.shape[1]):
        y += x[:, choice] * shares[:, choice, None]
