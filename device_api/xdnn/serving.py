"""The fused steps of a language model's server. The vendor's library lacks them, so a card needs them ported."""

from typing import Any

import numpy as np

from xpusim.device_api.declare import In, Out, Real, Recipe, Size, operator, require, vector_work
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.kernels import elementwise, reduction

FAMILY = "elementwise"
_NORM_STEPS = 5
_SWIGLU_STEPS = 5

# fmt: off


@operator({T: FLOATS}, name="plugin.add_rms_norm")
def add_rms_norm(x: In[T], residual: Out[T], y: Out[T], m: Size, n: Size, eps: Real, scale: In[T]) -> Recipe:
    """Add `x` to `residual`, and write the `rms_layer_norm` of that sum to `y`."""
    y.writes(m=m, n=n).may_coincide_with(x.reads(m=m, n=n))
    residual.updates(m=m, n=n)
    work = vector_work((1 + _NORM_STEPS) * x.size, "norm", chain=n)
    return Recipe(work, _add_and_norm, x, residual, y, eps, scale.reads(n=n))


@operator({T: FLOATS}, name="plugin.qk_rms_norm")
def qk_rms_norm(
    qk: Out[T], rows: Size, heads: Size, key_heads: Size, dim: Size, pitch: Size, eps: Real,
    q_scale: In[T], k_scale: In[T],
) -> Recipe:
    """`rms_layer_norm` in place on each head. A row has its queries and then its keys, and rows are `pitch` apart."""
    width = (heads + key_heads) * dim
    require(pitch >= width, f"pitch is {pitch}, but a row has {width} values")
    qk.updates(rows=rows, heads=heads + key_heads, dim=dim).strided(pitch, dim, 1)
    scales = q_scale.reads(dim=dim), k_scale.reads(dim=dim)
    return Recipe(vector_work(_NORM_STEPS * qk.size, "norm", chain=dim), _norm_heads, qk, heads, eps, *scales)


@operator({T: FLOATS}, name="plugin.store_kv")
def store_kv(
    k: In[T], v: In[T], k_cache: Out[T], v_cache: Out[T], batch: Size, rows: Size, width: Size,
    row_pitch: Size, sequence_pitch: Size, cache_pitch: Size,
) -> Recipe:
    """Copy `rows` keys and values of each sequence to the caches, where a sequence's rows lie end to end.

    The pitches are the elements from one row of an input to the next, from one of its sequences to the next, and from
    one sequence of a cache to the next.
    """
    require(cache_pitch >= rows * width, f"cache_pitch is {cache_pitch}, but a sequence takes {rows * width} values")
    for source, cache in ((k, k_cache), (v, v_cache)):
        source.moves(batch=batch, rows=rows, width=width).strided(sequence_pitch, row_pitch, 1)
        cache.writes(**source.dims).strided(cache_pitch, width, 1).as_bits()
    return Recipe(vector_work(0, "movement"), _copy_both, k, v, k_cache, v_cache)


@operator({T: FLOATS}, name="plugin.swiglu")
def swiglu(x: In[T], y: Out[T], m: Size, n: Size) -> Recipe:
    """Each of the `m` rows of `x` has `n` gates and then `n` values. `y` is swish(gate) times the value."""
    x.reads(m=m, halves=2, n=n)
    return Recipe(vector_work(_SWIGLU_STEPS * m * n), _gate, x, y.writes(m=m, n=n))


def _rms_norm(x: np.ndarray, y: np.ndarray, eps: Any, scale: np.ndarray) -> None:
    reduction.layer_norm(x, y, eps, scale, None, None, None, False, False)


@np.errstate(all="ignore")
def _add_and_norm(x: np.ndarray, residual: np.ndarray, y: np.ndarray, eps: Any, scale: np.ndarray) -> None:
    residual += x
    _rms_norm(residual, y, eps, scale)


def _norm_heads(qk: np.ndarray, heads: int, eps: Any, q_scale: np.ndarray, k_scale: np.ndarray) -> None:
    for part, scale in ((qk[:, :heads], q_scale), (qk[:, heads:], k_scale)):
        rows = part.copy().reshape(-1, len(scale))
        _rms_norm(rows, rows, eps, scale)
        part[:] = rows.reshape(part.shape)


def _copy_both(k: np.ndarray, v: np.ndarray, k_cache: np.ndarray, v_cache: np.ndarray) -> None:
    k_cache[:], v_cache[:] = k, v


@np.errstate(all="ignore")
def _gate(x: np.ndarray, y: np.ndarray) -> None:
    y[:] = x[:, 0]
    elementwise.unary("swish", y.reshape(-1), y.reshape(-1))
    y *= x[:, 1]
