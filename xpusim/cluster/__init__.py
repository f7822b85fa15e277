"""Cluster kernels in the vendor's programming model, and custom operators."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xpusim.cluster.public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Names load on first use, so that the compiler in `source` starts without NumPy and Numba."""
    is_ours = name == "__all__" or (name.isidentifier() and not name.startswith("_"))
    if not is_ours or importlib.util.find_spec(f"{__name__}.{name}"):  # An import asks here before it loads a module.
        raise AttributeError(f"module 'xpusim.cluster' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.public"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __getattr__("__all__")
