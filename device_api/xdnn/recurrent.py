"""Recurrent layers. Each call is one launch, and finds the max of its state anew at every step.

A GRU is Paddle's. Each row of `x` holds the inputs' part of the update gate u, the reset gate r and the candidate c.
`weight` is the [hdim, 2 hdim] matrix of u and r, then the [hdim, hdim] one of c, and `w_max` is a max pointer's slots
for each of the two. A null `hidden_prev` is zeros. `x_max` and `hidden_prev_max` are not used.
"""

import collections
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from xpusim.device_api.declare import (
    Activation,
    HostVector,
    In,
    MaxIn,
    MaxOut,
    OptionalIn,
    OptionalOut,
    Out,
    Recipe,
    Size,
    Tgemm,
    as_offsets,
    not_implemented,
    operator,
    require,
)
from xpusim.device_api.dtypes import FLOATS, QUANTISED_LIMITS, TGEMM, TGEMM_LIMITS, TGEMMS, TW, TX, TY
from xpusim.device_api.enums import act_enum
from xpusim.device_api.xdnn import recurrence
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES, matrix_work, without_max
from xpusim.device_api.xdnn.fusion import activation_kernel
from xpusim.schema.work import Product, Work

Reals = OptionalIn[np.float32]

_TYPES = {TX: FLOATS, TW: PRODUCT_TYPES[TW], TY: FLOATS, TGEMM: TGEMMS}
_TANH: Any = act_enum.TANH
_SIGMOID: Any = act_enum.SIGMOID
# Estimates of the vector operations for each element of the state, at each step.
_GRU_STEPS, _LSTM_STEPS = 24, 34

# fmt: off


class _Direction(NamedTuple):
    x: In[Any]
    hidden_prev: OptionalIn[Any]
    weight: In[Any]
    y: Out[Any]
    x_max: MaxIn
    hidden_prev_max: MaxIn
    w_max: Reals
    y_max: MaxOut
    bias: Reals
    is_reverse: bool


class _Batch(NamedTuple):
    size: int
    lengths: int | list[int]
    """One length for all the sequences, or a list of them."""

    @property
    def counts(self) -> dict[int, int]:
        """How many sequences have each length."""
        return {self.lengths: self.size} if isinstance(self.lengths, int) else collections.Counter(self.lengths)


@operator(_TYPES)
def gru_unit(
    x: In[TX], hidden_prev: OptionalIn[TX], weight: In[TW], y: Out[TY], batch: Size, hdim: Size,
    x_max: MaxIn, hidden_prev_max: MaxIn, w_max: Reals, y_max: MaxOut, bias: Reals,
    act: Activation = _TANH, gate_act: Activation = _SIGMOID, origin_mode: bool = False,
    *, tgemm: str, max_ptr_size: int,
) -> Recipe:
    """One step: u, r = gate_act(x + h W + bias), c = act(x + (r h) W + bias), and y = u c + (1 - u) h.

    With `origin_mode`, y = u h + (1 - u) c.
    """
    only = _Direction(x, hidden_prev, weight, y, x_max, hidden_prev_max, w_max, y_max, bias, False)
    return _gru([only], _Batch(batch, 1), hdim, act, gate_act, origin_mode, tgemm, max_ptr_size)


@operator(_TYPES)
def gru_core(
    x: In[TX], hidden_prev: OptionalIn[TX], weight: In[TW], y: Out[TY], batch: Size, seq_len: Size, hdim: Size,
    x_max: MaxIn, hidden_prev_max: MaxIn, w_max: Reals, y_max: MaxOut, bias: Reals,
    act: Activation = _TANH, gate_act: Activation = _SIGMOID, origin_mode: bool = False, is_reverse: bool = False,
    reset_after: bool = False, *, tgemm: str, max_ptr_size: int,
) -> Recipe:
    """`gru_unit` along each sequence of [batch, seq_len, 3 hdim]. `y` gets every state. `reset_after` must be false."""
    if reset_after:
        raise not_implemented("reset_after is not implemented, as no public source says where it puts the bias")
    only = _Direction(x, hidden_prev, weight, y, x_max, hidden_prev_max, w_max, y_max, bias, is_reverse)
    return _gru([only], _Batch(batch, seq_len), hdim, act, gate_act, origin_mode, tgemm, max_ptr_size)


@operator(_TYPES, name="gru_core", overload="lod")
def gru_core_by_lod(
    x: In[TX], hidden_prev: OptionalIn[TX], weight: In[TW], y: Out[TY], lod: HostVector, hdim: Size,
    x_max: MaxIn, hidden_prev_max: MaxIn, w_max: Reals, y_max: MaxOut, bias: Reals,
    act: Activation = _TANH, gate_act: Activation = _SIGMOID, origin_mode: bool = False, is_reverse: bool = False,
    *, tgemm: str, max_ptr_size: int,
) -> Recipe:
    """The same for sequences that lie end to end. `lod` holds the row at which each starts, and then their total."""
    only = _Direction(x, hidden_prev, weight, y, x_max, hidden_prev_max, w_max, y_max, bias, is_reverse)
    return _gru([only], _batch_of(lod), hdim, act, gate_act, origin_mode, tgemm, max_ptr_size)


@operator(_TYPES)
def bigru_core(
    fw_x: In[TX], bw_x: In[TX], fw_prev: OptionalIn[TX], bw_prev: OptionalIn[TX], fw_w: In[TW], bw_w: In[TW],
    fw_y: Out[TY], bw_y: Out[TY], batch: Size, seq_len: Size, hdim: Size,
    fw_x_max: MaxIn, bw_x_max: MaxIn, fw_prev_max: MaxIn, bw_prev_max: MaxIn, fw_w_max: Reals, bw_w_max: Reals,
    fw_y_max: MaxOut, bw_y_max: MaxOut, fw_bias: Reals, bw_bias: Reals,
    act: Activation = _TANH, gate_act: Activation = _SIGMOID, origin_mode: bool = False,
    *, tgemm: str, max_ptr_size: int,
) -> Recipe:
    """`gru_core` forwards on the `fw` operands, and in reverse on the `bw` ones."""
    forward = _Direction(fw_x, fw_prev, fw_w, fw_y, fw_x_max, fw_prev_max, fw_w_max, fw_y_max, fw_bias, False)
    backward = _Direction(bw_x, bw_prev, bw_w, bw_y, bw_x_max, bw_prev_max, bw_w_max, bw_y_max, bw_bias, True)
    return _gru([forward, backward], _Batch(batch, seq_len), hdim, act, gate_act, origin_mode, tgemm, max_ptr_size)


@operator(_TYPES, name="bigru_core", overload="lod")
def bigru_core_by_lod(
    fw_x: In[TX], bw_x: In[TX], fw_prev: OptionalIn[TX], bw_prev: OptionalIn[TX], fw_w: In[TW], bw_w: In[TW],
    fw_y: Out[TY], bw_y: Out[TY], lod: HostVector, hdim: Size,
    fw_x_max: MaxIn, bw_x_max: MaxIn, fw_prev_max: MaxIn, bw_prev_max: MaxIn, fw_w_max: Reals, bw_w_max: Reals,
    fw_y_max: MaxOut, bw_y_max: MaxOut, fw_bias: Reals, bw_bias: Reals,
    act: Activation = _TANH, gate_act: Activation = _SIGMOID, origin_mode: bool = False,
    *, tgemm: str, max_ptr_size: int,
) -> Recipe:
    """The same for sequences that lie end to end."""
    forward = _Direction(fw_x, fw_prev, fw_w, fw_y, fw_x_max, fw_prev_max, fw_w_max, fw_y_max, fw_bias, False)
    backward = _Direction(bw_x, bw_prev, bw_w, bw_y, bw_x_max, bw_prev_max, bw_w_max, bw_y_max, bw_bias, True)
    return _gru([forward, backward], _batch_of(lod), hdim, act, gate_act, origin_mode, tgemm, max_ptr_size)


@operator({TGEMM: TGEMMS})
def lstm_inference(
    seq_len: Size, batch: Size, xdim: Size, hdim: Size, is_reverse: bool, x: In[np.float32], init_h: Reals,
    init_c: Reals, x_seq_len: OptionalIn[np.int64], wx: In[np.float32], wx_max: MaxIn, wh: In[np.float32],
    wh_max: MaxIn, bx: Reals, bh: Reals, y: Out[np.float32], last_h: OptionalOut[np.float32],
    last_c: OptionalOut[np.float32], *, tgemm: str,
) -> Recipe:
    """One layer and direction of PyTorch's LSTM, with its layout of weights, on [seq_len, batch, xdim].

    A null state starts as zeros. Beyond a sequence's length in `x_seq_len`, `y` is 0 and the state stays as it is.
    """
    x.reads(rows=seq_len * batch, xdim=xdim)
    wx.reads(gates=4 * hdim, xdim=xdim).as_weights()
    wh.reads(gates=4 * hdim, hdim=hdim)
    x_seq_len.reads(batch=batch).indexes(f"lengths from 0 to {seq_len}", seq_len + 1)
    y.writes(seq_len=seq_len, batch=batch, hdim=hdim)
    for initial, last, bias in ((init_h, last_h, bx), (init_c, last_c, bh)):
        last.writes(batch=batch, hdim=hdim).may_coincide_with(initial.reads(batch=batch, hdim=hdim))
        bias.reads(gates=4 * hdim)
    products = (
        Product(seq_len * batch, 4 * hdim, xdim, "x", "wx", "gates"),
        Product(batch, 4 * hdim, hdim, "state", "wh", "gates", seq_len),
    )
    work = matrix_work(tgemm, products, [without_max(x), (wx, wx_max), (wh, wh_max)])
    operands = x, init_h, init_c, x_seq_len, wx, wh, bx, bh, y, last_h, last_c
    return Recipe(replace(work, vector_ops=_LSTM_STEPS * y.size), recurrence.lstm, Tgemm(tgemm), is_reverse, *operands)


def _batch_of(lod: HostVector) -> _Batch:
    lengths = np.diff(as_offsets("lod", lod)).tolist()
    require(lod[-1], "every sequence is empty")
    return _Batch(len(lengths), lengths)


def _gru(
    directions: list[_Direction], batch: _Batch, hdim: int, act: Activation, gate_act: Activation, origin_mode: bool,
    tgemm: str, max_ptr_size: int,
) -> Recipe:
    rows = sum(length * count for length, count in batch.counts.items())
    operands, products, scanned = [], [], []
    for x, hidden_prev, weight, y, x_max, hidden_prev_max, w_max, y_max, bias, _ in directions:
        is_scaled = w_max or weight.type not in QUANTISED_LIMITS
        require(is_scaled, f"{weight.name} is {weight.type}, so {w_max.name} must give its scale")
        operands += [
            x.reads(rows=rows, gates=3 * hdim),
            hidden_prev.reads(batch=batch.size, hdim=hdim),
            weight.reads(gates=3, rows=hdim, columns=hdim),
            w_max.reads(matrices=2, max_ptr_size=max_ptr_size),
            bias.reads(gates=3 * hdim),
            y.writes(rows=rows, hdim=hdim),
        ]
        if y.shape == hidden_prev.shape:
            y.may_coincide_with(hidden_prev)
        y_max.describes(y).may_coincide_with(x_max.ignores(), hidden_prev_max.ignores())
        scanned += [weight.name] * (tgemm in TGEMM_LIMITS and not w_max)
        for active, steps in _stretches(batch):
            products += [Product(active, n, hdim, "state", weight.name, "gates", steps) for n in (2 * hdim, hdim)]
    vector_ops = _GRU_STEPS * rows * hdim * len(directions)
    work = Work(tgemm=tgemm, products=tuple(products), vector_ops=vector_ops, scanned=tuple(scanned))
    options = tuple(each.is_reverse for each in directions), origin_mode
    activations = *activation_kernel(act), *activation_kernel(gate_act)
    return Recipe(work, recurrence.gru, Tgemm(tgemm), *batch, *options, *activations, *operands)


def _stretches(batch: _Batch) -> list[tuple[int, int]]:
    """Cut time wherever a sequence ends. Each stretch is how many sequences are still going, and its steps."""
    stretches, active, done = [], batch.size, 0
    for length, count in sorted(batch.counts.items()):
        if length:
            stretches.append((active, length - done))
        active, done = active - count, length
    return stretches
