"""How an operation reduces a vector of windows, whichever loop feeds it the taps."""

from typing import Any, NamedTuple

from xpusim.kernels.base.compiler import Kernel, inline
from xpusim.kernels.base.vector import splat


@inline
def _same_operands(operands: Any, plane: int) -> Any:
    return operands


@inline
def _all_padding(padding: float) -> Any:
    return splat(padding)


class Reducer(NamedTuple):
    """Each step is an `inline` helper. A state is a vector, or a pair of them."""

    name: str
    padding: float
    absorb: Kernel
    """`absorb(state, values, operands, tap)` gives the next state; taps come in row-major order."""
    finish: Kernel
    """`finish(state, operands, row, column, y, position, end)` writes the result with `store_ahead`."""
    begin: Kernel = _all_padding
    """`begin(padding)` gives the first state."""
    for_plane: Kernel = _same_operands
    """`for_plane(operands, plane)` gives the operands that the other steps get."""
