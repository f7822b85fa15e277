"""Follows unwritten bytes through an operator that only moves data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.device.memory.buffer import UNWRITTEN_BYTE
from xpusim.device.pointers import Claim
from xpusim.device_api.declare.plan import Plan


def unwritten_after_move(plan: Plan, claims: Sequence[Claim], arrays: Sequence[Any]) -> dict[int, list[int]]:
    """For each output that will get unwritten bytes, the edges of their runs: start, stop, start, stop...

    The kernel runs on blank inputs, and on inputs that are blank but for the unwritten bytes. Where the two
    results differ, it has moved one.
    """
    gaps = {index: claims[index].buffer.written.gaps(claims[index].offset, claims[index].stop) for index in plan.moved}
    if not any(gaps.values()):
        return {}
    blank, marked = list(arrays), list(arrays)
    for index in (*plan.moved, *plan.outputs):
        blank[index], marked[index] = np.zeros_like(arrays[index]), np.zeros_like(arrays[index])
        offset = claims[index].offset
        for start, stop in gaps.get(index, ()):
            _bytes(marked[index])[start - offset : stop - offset] = UNWRITTEN_BYTE
    plan.run_kernel(blank)
    plan.run_kernel(marked)
    differs = {index: _bytes(blank[index]) != _bytes(marked[index]) for index in plan.outputs}
    return {
        index: (claims[index].offset + np.flatnonzero(np.diff(mask, prepend=False, append=False))).tolist()
        for index, mask in differs.items()
    }


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
