"""The loop in which a kernel's threads share out its tasks."""

from collections.abc import Iterator

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.tasks import take_run


@inline
def claimed_runs(counter: np.ndarray, total: int, parts: int) -> Iterator[tuple[int, int]]:
    """Claim runs of the `total` tasks until none is left, and yield each as a first and an end.

    Yielding the tasks one by one would slow a kernel whose tasks are tiny.
    """
    while True:
        first, end = take_run(counter, total, parts)
        if first == end:
            return
        yield first, end
