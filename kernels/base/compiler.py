"""The decorators that every kernel is compiled with."""

from collections.abc import Callable
from typing import Any

import numba

from xpusim.kernels.base.cache import KernelCache, family_fingerprint
from xpusim.kernels.base.numba_internals import NO_REFERENCE_COUNTS, use_cache
from xpusim.kernels.base.progress import compiling

Kernel = Callable[..., Any]

# No fastmath: results must not depend on the instruction set or the thread count.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Kernel, variant: str = "") -> Kernel:
    """Compile `function` on its first call from Python, and cache it on disk.

    A factory that makes several kernels from one closure gives each its own `variant`.
    """
    if variant:
        function.__qualname__ += f".{variant}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    family = function.__module__.split(".")[2]
    cache = KernelCache(f"{function.__module__}.{function.__qualname__}", family_fingerprint(family))
    use_cache(dispatcher, cache, lambda: compiling(variant or function.__name__))
    return dispatcher


def helper(function: Kernel) -> Kernel:
    """A function that only kernels call. It may allocate."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Kernel) -> Kernel:
    """A helper for inner loops: always inlined and free of reference counting, so it cannot allocate.

    Nor may it return an array, even in a tuple: the caller would release a reference that was never counted.
    """
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **NO_REFERENCE_COUNTS, **_OPTIONS)(function)
