"""The angles of rotary position embedding, with the ways in which models stretch them over longer contexts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xpusim.frontends.decoder.keys import Keys

_ORIGINAL_LENGTH = "original_max_position_embeddings"
_FOLLOW_THE_LENGTH = ("dynamic", "longrope")
"""The kinds whose angles change as a sequence grows. They cost what the others do, so they can still be sized."""


class Rotary(NamedTuple):
    kind: str
    frequencies: np.ndarray | None
    """Radians per position for each pair of a head's values, if they are fixed."""
    gain: float = 1.0

    def tables(self, positions: int) -> tuple[np.ndarray, np.ndarray]:
        """The cosines and sines, as `xdnn.rope` takes them."""
        assert self.frequencies is not None
        angles = np.outer(np.arange(positions), np.tile(self.frequencies, 2))
        return (np.cos(angles) * self.gain).astype(np.float32), (np.sin(angles) * self.gain).astype(np.float32)


def read_rotary(config: Keys, dim: int, default_theta: float, trained_length: int) -> Rotary:
    keys = config.table(config.spelling("rope_scaling", "rope_parameters"))
    for each in (config, keys):
        if each.positive("partial_rotary_factor", 1.0) != 1:
            raise each.wrong("partial_rotary_factor", "rotating only part of a head is not modelled")
    for name, value in keys.values.items():
        if isinstance(value, dict):
            raise keys.wrong(name, "angles that differ from layer to layer are not modelled")
    theta = keys.positive("rope_theta", config.positive("rope_theta", default_theta))
    if theta <= 1:
        raise config.refusal(f"rope_theta is {theta}; it must be more than 1")
    kind = keys.get(name := keys.spelling("rope_type", "type"), "default")
    if kind not in (known := (*_STRETCHES, *_FOLLOW_THE_LENGTH)):
        raise keys.wrong(name, f"the kinds that are modelled are {', '.join(known)}")
    if kind in _FOLLOW_THE_LENGTH:
        return Rotary(kind, None)
    length = keys.positive(_ORIGINAL_LENGTH, config.positive(_ORIGINAL_LENGTH, trained_length or 2048))
    with np.errstate(all="ignore"):
        return Rotary(kind, *_STRETCHES[kind](keys, theta ** -(np.arange(0, dim, 2) / dim), theta, length))


def _slowed(frequencies: np.ndarray, factor: float, share: np.ndarray) -> np.ndarray:
    """Each is slowed by `factor` where its `share` is 1 or more, and stays where that is 0 or less."""
    return frequencies * (1 - np.clip(share, 0, 1) * (1 - 1 / factor))


def _llama3(keys: Keys, frequencies: np.ndarray, theta: float, length: float) -> tuple[np.ndarray, float]:
    few, many = keys.positive("low_freq_factor"), keys.positive("high_freq_factor")
    turns = frequencies * length / math.tau
    return _slowed(frequencies, keys.positive("factor"), (many - turns) / (many - few)), 1.0


def _yarn(keys: Keys, frequencies: np.ndarray, theta: float, length: float) -> tuple[np.ndarray, float]:
    factor, pairs = keys.positive("factor"), len(frequencies)
    turns = np.array([keys.positive("beta_fast", 32), keys.positive("beta_slow", 1)])
    first, last = pairs * np.log(length / (turns * math.tau)) / math.log(theta)
    if keys.flag("truncate", True):
        first, last = np.floor(first), np.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    growth = 0.1 * math.log(max(factor, 1))
    gain = 1 + growth
    if keys.get("mscale", 0) and keys.get("mscale_all_dim", 0):
        gain = (1 + growth * keys.positive("mscale")) / (1 + growth * keys.positive("mscale_all_dim"))
    share = (np.arange(pairs) - first) / (last - first or 1e-3)
    return _slowed(frequencies, factor, share), keys.positive("attention_factor", gain)


_STRETCHES: dict[str, Callable[[Keys, np.ndarray, float, float], tuple[np.ndarray, float]]] = {
    "default": lambda keys, frequencies, theta, length: (frequencies, 1.0),
    "linear": lambda keys, frequencies, theta, length: (frequencies / keys.positive("factor"), 1.0),
    "llama3": _llama3,
    "yarn": _yarn,
}
