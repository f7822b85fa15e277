"""Follows unwritten bytes through an operator that only moves data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.checks.unwritten import Holes, origins_of
from xpusim.device.memory.buffer import UNWRITTEN_BYTE
from xpusim.device.memory.claim import Claim
from xpusim.device_api.declare.plan import Plan


def holes_after_move(plan: Plan, claims: Sequence[Claim], arrays: Sequence[Any], values: Sequence[Any]) -> list[Holes]:
    """Where each output will get unwritten bytes.

    The kernel runs on blank inputs, and on inputs that are blank but for the unwritten bytes. Where the two
    results differ, it has moved one.
    """
    gaps = {
        index: claims[index].buffer.written.gaps(claims[index].offset, claims[index].stop)
        for index in plan.moved
        if claims[index].stop > claims[index].buffer.written.prefix
    }
    if not any(gaps.values()):
        return []
    blank, marked = list(arrays), list(arrays)
    for index in (*plan.moved, *plan.outputs):
        blank[index], marked[index] = np.zeros_like(arrays[index]), np.zeros_like(arrays[index])
        offset = claims[index].offset
        for start, stop in gaps.get(index, ()):
            _bytes(marked[index])[start - offset : stop - offset] = UNWRITTEN_BYTE
    plan.run_kernel(blank, values)
    plan.run_kernel(marked, values)
    origins = origins_of((claims[index].buffer, runs) for index, runs in gaps.items())
    holes = []
    for index in plan.outputs:
        differs = _bytes(blank[index]) != _bytes(marked[index])
        edges = np.flatnonzero(np.diff(differs, prepend=False, append=False))
        holes.append(Holes(claims[index].buffer, claims[index].offset + edges, origins))
    return holes


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
