"""The error that has built up at each layer of a model, against a float32 run of the whole model."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from xpusim.checks.precision import REPORT_ROWS, error_sizes
from xpusim.device.memory.addresses import slot_of

if TYPE_CHECKING:
    from xpusim.device.state import State


@dataclass(slots=True)
class LayerError:
    """Repeats keep the worst."""

    layer: str
    relative_error: float
    max_error: float
    count: int = 1


class LayerLog:
    def __init__(self, state: "State") -> None:
        self._worst: dict[str, LayerError] = {}

    def add(self, layer: str, found: np.ndarray, exact: np.ndarray) -> None:
        """A result of another shape, which the error has led to, is infinitely wrong."""
        row = LayerError(layer, *(error_sizes(found, exact) if found.shape == exact.shape else (math.inf, math.inf)))
        if earlier := self._worst.get(layer):
            row = max(earlier, row, key=lambda each: each.relative_error)
            row.count = earlier.count + 1
        self._worst[layer] = row

    def in_order(self) -> list[LayerError]:
        return list(self._worst.values())


def peek(state: "State", address: int, size: int) -> np.ndarray:
    """A copy of live device bytes. It is no command, so measuring changes neither the trace nor the time."""
    buffer = state.memory.live[slot_of(address)]
    return buffer.contents()[address - buffer.address :][:size].copy()


def layer_table(rows: list[LayerError]) -> list[str]:
    """Of a long list, the last layer and those that raise the highest error so far by the largest factor."""
    from xpusim.analysis.render.formatting import table

    if not rows:
        return []
    highest = np.maximum.accumulate(np.clip([0.0, *(row.relative_error for row in rows)], 1e-30, 1e30))
    growth = np.append((highest[1:] / highest[:-1])[:-1], math.inf)
    shown = [rows[index] for index in sorted(np.argsort(-growth, kind="stable")[:REPORT_ROWS])]
    cells = [(row.layer, str(row.count), f"{row.relative_error:.1e}", f"{row.max_error:.1e}") for row in shown]
    lines = ["", "Error built up at each layer's output against a float32 run, in order"]
    lines += table(("layer", "calls", "rel. error", "max error"), cells, whole_names=True)
    if len(rows) > len(shown):
        lines.append(f"and {len(rows) - len(shown)} more where it grows less, in sim.layer_errors")
    return lines
