"""Random values and dropout, on 1-D arrays. A seed always gives the same values."""

from typing import Any

import numpy as np

from xpusim.kernels.elementwise.maps import POSITION, combine


@np.errstate(all="ignore")
def uniform(y: np.ndarray, low: Any, high: Any, seed: Any, stored: np.dtype) -> None:
    """No value reaches `high`, even once it is rounded to the type that it will be `stored` in."""
    top = np.nextafter(stored.type(high), stored.type(low)) if high > low else np.inf
    combine("uniform", y, POSITION, int(seed), float(low), float(high) - float(low), float(top))


def normal(y: np.ndarray, mean: Any, deviation: Any, seed: Any) -> None:
    combine("normal", y, POSITION, int(seed), mean, deviation)


def dropout(x: np.ndarray, y: np.ndarray, mask: np.ndarray, seed: Any, chance: float, upscale: bool) -> None:
    factor = _upscaling(chance if upscale else 0)
    combine("dropout", (y, mask), POSITION, int(seed), x, np.float32(chance), factor)


def dropout_backward(mask: np.ndarray, dy: np.ndarray, dx: np.ndarray, chance: float) -> None:
    combine("dropout_grad", dx, mask, dy, _upscaling(chance))


def _upscaling(chance: float) -> np.float32:
    return np.float32(1 / (1 - chance) if chance < 1 else 0)
