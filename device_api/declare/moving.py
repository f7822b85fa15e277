"""Follows unwritten bytes through an operator that only moves data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.checks.unwritten import Holes, labelled_holes, origins_of
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.ranges import Range
from xpusim.device_api.declare.plan import Plan

_LABELS = 255


def holes_after_move(plan: Plan, claims: Sequence[Claim], arrays: Sequence[Any], values: Sequence[Any]) -> list[Holes]:
    """Where each output will get unwritten bytes.

    The kernel runs on blank inputs, and on inputs that are blank but for a label in each unwritten byte. Where the two
    results differ, it has moved one, and the label says from which input.
    """
    gaps = {
        index: runs
        for index in plan.moved
        if claims[index].stop > claims[index].buffer.written.prefix
        and (runs := claims[index].buffer.written.gaps(claims[index].offset, claims[index].stop))
    }
    if not gaps:
        return []
    if plan.converts:
        ((index, runs),) = gaps.items()
        return _holes_after_conversion(claims[index], runs, claims[plan.outputs[0]])
    blank, marked = list(arrays), list(arrays)
    for index in (*plan.moved, *plan.outputs):
        blank[index], marked[index] = np.zeros_like(arrays[index]), np.zeros_like(arrays[index])
    origins: dict[int, tuple[str, ...]] = {}
    for number, (index, runs) in enumerate(gaps.items()):
        label, offset = 1 + number % _LABELS, claims[index].offset
        origins[label] = origins.get(label, ()) + origins_of([(claims[index].buffer, runs)])
        for start, stop in runs:
            _bytes(marked[index])[start - offset : stop - offset] = label
    plan.run_kernel(blank, values)
    plan.run_kernel(marked, values)
    labels = ((claims[index], _bytes(blank[index]) ^ _bytes(marked[index])) for index in plan.outputs)
    return [holes for output, each in labels for holes in labelled_holes(output, each, origins)]


def _holes_after_conversion(source: Claim, runs: Sequence[Range], target: Claim) -> list[Holes]:
    """An element with any unwritten byte becomes a wholly unwritten one."""
    size, new_size = source.extent.element_bytes, target.extent.element_bytes
    labels = np.zeros((source.extent.span // size, new_size), np.uint8)
    for start, stop in runs:
        labels[(start - source.offset) // size : -((source.offset - stop) // size)] = 1
    return labelled_holes(target, labels.reshape(-1), {1: origins_of([(source.buffer, runs)])})


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
