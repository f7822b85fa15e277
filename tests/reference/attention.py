"""Attention and its gradients from their definitions, in float64, on [..., heads, rows, dim]."""

import numpy as np


def _shared(heads, like):
    return np.repeat(heads.astype(np.float64), like.shape[-3] // heads.shape[-3], axis=-3)


def band(queries, keys, before=None, after=None, own=0):
    """An additive mask that shows query i the keys from `before` below i + `own` to `after` above it."""
    distance = np.arange(keys) - np.arange(queries)[:, None] - own
    is_seen = (before is None or distance >= -before) & (after is None or distance <= after)
    return np.where(np.broadcast_to(is_seen, distance.shape), 0, -np.inf)


def weights_and_lse(q, k, scale, mask=0):
    scores = q @ _shared(k, q).swapaxes(-1, -2) * scale + mask
    lse = np.logaddexp.reduce(scores, axis=-1, keepdims=True)
    return np.exp(scores - np.where(np.isneginf(lse), 0, lse)), lse[..., 0]


def attend(q, k, v, scale, mask=0):
    return weights_and_lse(q, k, scale, mask)[0] @ _shared(v, q)


def gradients(dout, q, k, v, scale, mask=0):
    weights, _ = weights_and_lse(q, k, scale, mask)
    dweights = dout @ _shared(v, q).swapaxes(-1, -2)
    dscores = weights * (dweights - (weights * dweights).sum(-1, keepdims=True)) * scale
    by_head = dscores.swapaxes(-1, -2) @ q, weights.swapaxes(-1, -2) @ dout
    group = q.shape[-3] // k.shape[-3]
    summed = (each.reshape(*k.shape[:-2], group, *each.shape[-2:]).sum(-3) for each in by_head)
    return dscores @ _shared(k, q), *summed


def rotated(x, cos, sin):
    low, high = np.split(x.astype(np.float64), 2, axis=-1)
    return x * cos[: x.shape[-2]] + np.concatenate([-high, low], axis=-1) * sin[: x.shape[-2]]
