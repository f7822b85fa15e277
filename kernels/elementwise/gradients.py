"""The gradients of add, sub, mul and div in the result's shape, before any sum over the axes that broadcast."""

import numpy as np

from xpusim.kernels.elementwise.broadcast import binary


def left_gradient(name: str, y: np.ndarray, dz: np.ndarray) -> np.ndarray:
    return dz if name in ("add", "sub") else _combined(name, dz, y)


def right_gradient(name: str, x: np.ndarray, y: np.ndarray, dz: np.ndarray) -> np.ndarray:
    if name == "add":
        return dz
    if name == "sub":
        return np.negative(dz)
    if name == "mul":
        return _combined("mul", dz, x)
    # Two divisions, since y squared may overflow.
    return _combined("mul", np.negative(dz), _combined("div", _combined("div", x, y), y))


def _combined(name: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    z = np.empty(tuple(map(max, x.shape, y.shape)), x.dtype)
    binary(name, x, y, z)
    return z
