"""Lets a kernel's threads draw work from a shared counter, so that a late or slow one holds nobody up."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.ir import array_data

# Runs shrink with what is left: long ones suit prefetching, and short ones let the threads finish together.
_RUNS_PER_SHARE = 4


def new_counter() -> np.ndarray:
    return np.zeros(1, np.int64)


@intrinsic
def take(_: Any, counter: Any, count: Any) -> Any:
    """Claim the next `count` items, and return the number of the first."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", array_data(context, builder, counter, values[0]), values[1], "monotonic")

    return types.int64(counter, types.int64), emit


@inline
def claimed_runs(counter: np.ndarray, total: int, parts: int) -> Iterator[tuple[int, int]]:
    """Claim runs of the `total` tasks until none is left, and yield each as a first and an end.

    Yielding the tasks one by one would slow a kernel whose tasks are tiny.
    """
    while True:
        count = max((total - take(counter, 0)) // (parts * _RUNS_PER_SHARE), 1)
        first = take(counter, count)
        if first >= total:
            return
        yield first, min(first + count, total)
