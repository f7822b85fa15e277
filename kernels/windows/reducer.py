"""How an operation reduces a vector of windows, whichever loop feeds it the taps."""

from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline
from xpusim.kernels.base.vector import splat
from xpusim.kernels.windows.staging import store_ahead


@inline
def _same_operands(operands: Any, plane: int) -> Any:
    return operands


@inline
def _store_state(state: Any, operands: Any, row: int, column: int, y: np.ndarray, position: int, end: int) -> None:
    store_ahead(y, position, state, end)


class Reducer(NamedTuple):
    """Each step is a function that kernels inline. A state is a vector, or a pair of them."""

    name: str
    padding: float
    absorb: Kernel
    """`absorb(state, values, operands, tap)` gives the next state; taps come in row-major order."""
    finish: Kernel = _store_state
    """`finish(state, operands, row, column, y, position, end)` writes the result with `store_ahead`."""
    begin: Kernel = splat
    """`begin(padding)` gives the first state."""
    for_plane: Kernel = _same_operands
    """`for_plane(operands, plane)` gives the operands that the other steps get."""
