"""The steps of recurrent layers on host arrays, made of the matrix and element-wise kernels."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from xpusim.device_api.declare.factors import as_tgemm
from xpusim.device_api.xdnn.fusion import finish
from xpusim.kernels import matrix

Array = np.ndarray
_GRU_OPERANDS = 6

# fmt: off


def gru(
    tgemm: str, batch: int, lengths: Any, reversals: tuple[bool, ...], origin_mode: bool,
    act: str | None, act_parameter: np.float32 | None, gate_act: str | None, gate_parameter: np.float32 | None,
    *operands: Any,
) -> None:
    """Run a GRU in each direction. `lengths` is one length for all the sequences, or a list of them.

    `reversals` has an entry for each direction, and `operands` has six: x, the first state, the weight, its maxima, the
    bias and y.
    """
    lengths = np.broadcast_to(lengths, batch)
    # With the longest first, those that have not ended are always the first few.
    order = np.argsort(-lengths, kind="stable")
    starts, lengths = (np.cumsum(lengths) - lengths)[order], lengths[order]
    for direction, is_reverse in enumerate(reversals):
        x, initial, weight, maxima, bias, y = operands[direction * _GRU_OPERANDS :][:_GRU_OPERANDS]
        width = y.shape[1]
        gate_max, candidate_max = (None, None) if maxima is None else maxima.max(1).tolist()
        gate_weight = _reused(as_tgemm(weight[:2].reshape(width, 2 * width), tgemm, gate_max, True))
        candidate_weight = _reused(as_tgemm(weight[2], tgemm, candidate_max, True))
        state = np.zeros((batch, width), np.float32) if initial is None else initial[order]
        with np.errstate(all="ignore"):
            for step in range(lengths[0]):
                active = np.count_nonzero(lengths > step)
                rows = starts[:active] + (lengths[:active] - 1 - step if is_reverse else step)
                state, inputs = state[:active], x[rows] if bias is None else x[rows] + bias
                gates = _product(state, gate_weight, tgemm) + inputs[:, : 2 * width]
                update, reset = np.hsplit(_activated(gates, gate_act, gate_parameter), 2)
                candidate = _product(reset * state, candidate_weight, tgemm) + inputs[:, 2 * width :]
                candidate = _activated(candidate, act, act_parameter)
                chosen, other = (state, candidate) if origin_mode else (candidate, state)
                y[rows] = state = update * chosen + (1 - update) * other


def lstm(
    tgemm: str, is_reverse: bool, x: matrix.Multiplicand, init_h: Array | None, init_c: Array | None,
    lengths: Array | None, wx: matrix.Multiplicand, wh: matrix.Multiplicand, bx: Array | None, bh: Array | None,
    y: Array, last_h: Array | None, last_c: Array | None,
) -> None:
    steps, batch, width = y.shape
    inputs = np.empty((steps * batch, 4 * width), np.float32)
    matrix.matmul(x, wx, inputs, False, True)
    hidden, cell = (np.zeros((batch, width), np.float32) if each is None else each.copy() for each in (init_h, init_c))
    wh = _reused(wh)
    with np.errstate(all="ignore"):
        bias = sum((each for each in (bx, bh) if each is not None), np.float32(0))
        for step in reversed(range(steps)) if is_reverse else range(steps):
            sums = _product(hidden, wh, tgemm, is_transposed=True) + inputs[step * batch :][:batch] + bias
            candidate = _activated(sums[:, 2 * width : 3 * width].copy(), "tanh")
            admit, keep, _, show = _activated(sums, "sigmoid").reshape(batch, 4, width).swapaxes(0, 1)
            new_cell = keep * cell + admit * candidate
            np.multiply(show, _activated(new_cell.copy(), "tanh"), out=y[step])
            if lengths is None:
                hidden, cell = y[step], new_cell
            else:
                is_live = (lengths > step)[:, None]
                hidden, cell = np.where(is_live, y[step], hidden), np.where(is_live, new_cell, cell)
                y[step] = np.where(is_live, hidden, 0)
    for last, state in ((last_h, hidden), (last_c, cell)):
        if last is not None:
            last[...] = state


def _product(state: Array, weight: matrix.Multiplicand, tgemm: str, is_transposed: bool = False) -> Array:
    result = np.empty((len(state), weight.shape[0 if is_transposed else 1]), np.float32)
    matrix.matmul(as_tgemm(state, tgemm, None), weight, result, False, is_transposed)
    return result


def _activated(values: Array, activation: str | None, parameter: np.float32 | None = None) -> Array:
    finish(values.reshape(1, 1, -1), None, None, None, activation, parameter)
    return values


def _reused(weight: matrix.Multiplicand) -> matrix.Multiplicand:
    """The weight with a cache of its packed forms, so that it is packed once and not at every step."""
    layouts: dict[Hashable, Any] = {}

    def recall(name: Hashable, size: int, make: Callable[[bool], Any]) -> Any:
        if name not in layouts:
            layouts[name] = make(True)
        return layouts[name]

    return weight._replace(recall=recall) if isinstance(weight, matrix.Quantised) else weight
