"""A stack of transformer layers, which is composed of other operators. Each part is a launch under its own name."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    Composition,
    In,
    MaxIn,
    Operand,
    OptionalIn,
    Out,
    Recipe,
    operator,
    require,
)
from xpusim.device_api.dtypes import FLOATS, QUANTISED_LIMITS, TGEMM, TW, T
from xpusim.device_api.enums import act_enum
from xpusim.device_api.xdnn import movement, unary
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES
from xpusim.device_api.xdnn.attention import qkv_attention, rope, self_attention_layout
from xpusim.device_api.xdnn.attention_layout import Layout, refuse_options
from xpusim.device_api.xdnn.attention_parameters import QKVAttnParam, QuantType
from xpusim.device_api.xdnn.gemm import fc_fusion
from xpusim.device_api.xdnn.normalisation import layer_norm
from xpusim.device_api.xdnn.sequences import sequence_pad

_EPS = 1e-5
# A layer's entries in the lists of weights. The first holds those of the keys and the values too.
_INPUTS, _PROJECTION, _EXPANSION, _CONTRACTION, _PER_LAYER = 0, 3, 4, 5, 6
_QUANT_TYPES_PER_LAYER = 8

# fmt: off


@operator({T: FLOATS, TW: PRODUCT_TYPES[TW], TGEMM: PRODUCT_TYPES[TGEMM]})
def transformer_encoder(
    x: In[T], weights: list[OptionalIn[TW]], y: Out[T], input_maxes: list[MaxIn],
    weight_maxes: list[OptionalIn[np.float32]], biases: list[OptionalIn[np.float32]],
    norm_scales: list[OptionalIn[np.float32]], norm_biases: list[OptionalIn[np.float32]], param: QKVAttnParam,
    mask: OptionalIn[np.float32] = NULL, *, tgemm: str, max_ptr_size: int,
) -> Recipe:
    """BERT's layers: self-attention and then two dense layers, each half with a residual sum and a layer norm.

    A layer has two norms and six weights, stored [outputs, inputs]: queries, keys and values in one, two that are
    unused, and then the projection and the dense layers. `y` has the rows of `x`, padded to `pad_seqlen` if that and
    `lod` are given, or with a `last_slice_seq` of 0 only each sequence's first. `relative_type` 1 applies `rope`.
    Each of `weight_maxes` is a max pointer, or with `is_perchannel` holds a max for each of its weight's outputs.
    """
    layers, layout = len(weights) // _PER_LAYER, self_attention_layout(param)
    for name, given, counts in (
        ("weights", weights, [6]), ("input_maxes", input_maxes, [0, 12, 18]), ("weight_maxes", weight_maxes, [0, 6]),
        ("biases", biases, [6]), ("norm_scales", norm_scales, [2]), ("norm_biases", norm_biases, [2]),
        ("param.quant_type_", param.quant_type_, [0, _QUANT_TYPES_PER_LAYER]),
    ):
        is_good = layers and len(given) in [count * layers for count in counts]
        require(is_good, f"{name} has {len(given)} entries; a layer takes {' or '.join(map(str, counts))}")
    listed: list[Operand[Any]] = [*weights, *input_maxes, *weight_maxes, *biases]
    for each in listed:
        each.ignores(first=1)
    for each in () if param.is_perchannel else weight_maxes:
        each.ignores(max_ptr_size=max_ptr_size)
    _refuse_what_is_missing(param, weights[0].type)

    rows = param.lod.total or layout.batch * layout.queries
    hidden = layout.heads * layout.dim if param.hidden_dim == -1 else param.hidden_dim
    inner, width = hidden * param.scale_of_hidden_units, (layout.heads + 2 * layout.key_heads) * layout.dim
    require(min(hidden, inner) > 0, "param.hidden_dim and param.scale_of_hidden_units must be positive")
    x.reads(rows=rows, hidden=hidden)
    layout.mask(mask, "param.zshape", param.zshape)

    parts = Composition()
    sizes = hidden, max(hidden, layout.heads * layout.dim), max(width, inner)
    state, narrow, wide = (parts.scratch(x.type, rows * size) for size in sizes)
    stack = _Stack(parts, tgemm, rows, max_ptr_size, weights, input_maxes, weight_maxes, biases)
    if param.is_perchannel:
        require(weight_maxes, "param.is_perchannel needs weight_maxes")
        stack.unit_max = parts.scratch("float32", max_ptr_size)
        parts.add(unary.constant, stack.unit_max, max_ptr_size, 1.0)
    parts.add(movement.copy, x, state, x.size)
    for half, (scale, shift) in enumerate(zip(norm_scales, norm_biases)):
        layer, source = half // 2, narrow if param.is_pre_norm else state
        norm = layer_norm, state, source, rows, hidden, _EPS, scale.reads(n=hidden), shift.reads(n=hidden), None, None
        if param.is_pre_norm:
            parts.add(*norm)
        if half % 2 == 0:
            stack.dense(layer, _INPUTS, source, hidden, wide, width)
            _attend(parts, param, layout, wide, narrow, mask, tgemm)
            stack.dense(layer, _PROJECTION, narrow, layout.heads * layout.dim, state, hidden, beta=1.0)
        else:
            stack.dense(layer, _EXPANSION, source, hidden, wide, inner, act=param.act)
            stack.dense(layer, _CONTRACTION, wide, inner, state, hidden, beta=1.0)
        if not param.is_pre_norm:
            parts.add(*norm)
    _deliver(parts, param, layout, state, y, hidden)
    y.may_coincide_with(x)
    return parts


def _refuse_what_is_missing(param: QKVAttnParam, weight_type: str) -> None:
    dense = {kind for index, kind in enumerate(param.quant_type_) if index % _QUANT_TYPES_PER_LAYER < _PER_LAYER}
    stored = {"int8": {QuantType.QUANT_INT8}, "int16": {QuantType.QUANT_INT16, QuantType.NOT_QUANT}}
    is_quantised = weight_type in QUANTISED_LIMITS and QuantType.NOT_QUANT not in dense
    refuse_options(
        is_smooth_quant=param.is_smooth_quant, last_slice_seq=param.last_slice_seq not in (-1, 0),
        relative_type=param.relative_type not in (0, 1), qkv_shape=param.qkv_shape, **{
            "is_perchannel with weights that are not quantised": param.is_perchannel and not is_quantised,
            "do_fc_qkv_fusion of false": not param.do_fc_qkv_fusion,
            "a mixture of quant_type_": dense != {QuantType.NOT_QUANT} and not dense <= stored.get(weight_type, set()),
        },
    )


@dataclass
class _Stack:
    parts: Composition
    tgemm: str
    rows: int
    max_ptr_size: int
    weights: list[OptionalIn[Any]]
    input_maxes: list[MaxIn]
    weight_maxes: list[OptionalIn[np.float32]]
    biases: list[OptionalIn[np.float32]]
    unit_max: Operand[Any] | None = None
    """A max pointer of 1, if each output has a max of its own. Those then scale the product's columns."""

    def dense(
        self, layer: int, slot: int, source: Operand[Any], k: int, result: Operand[Any], n: int,
        beta: float = 0.0, act: Any = act_enum.LINEAR,
    ) -> None:
        index, layers = layer * _PER_LAYER + slot, len(self.weights) // _PER_LAYER
        weights, bias = self.weights[index].required().reads(n=n, k=k), self.biases[index].reads(n=n)
        # Each product has the max of its input, and then that of its output.
        place = layer * len(self.input_maxes) // layers + 2 * slot
        x_max = self.input_maxes[place].reads() if self.input_maxes else None
        w_max, scale = self.unit_max, None
        if w_max:
            scale = self.weight_maxes[index].required().reads(n=n)
        elif self.weight_maxes:
            w_max = self.weight_maxes[index].reads(max_ptr_size=self.max_ptr_size)
        product = source, weights, result, self.rows, n, k, False, True, x_max, w_max, None, k, k, n, 1.0, beta
        self.parts.add(fc_fusion[source.type, weights.type, result.type, self.tgemm], *product, bias, act, scale)


def _attend(
    parts: Composition, param: QKVAttnParam, layout: Layout, inputs: Operand[Any], result: Operand[Any],
    mask: Operand[Any], tgemm: str,
) -> None:
    batch, heads, key_heads, length, _, dim, _, _ = layout
    q, k, v = (inputs.at(head * dim) for head in (0, heads, heads + key_heads))
    if param.relative_type:
        require(len(param.relative_pos) == 2, "param.relative_pos must hold the cosines and then the sines")
        tables = [each.required().reads(length=length, head_dim=dim) for each in param.relative_pos]
        offsets = param.lod.values.tolist() or range(0, (batch + 1) * length, length)
        # The keys' heads follow the queries', so one call turns both.
        rows = batch, heads + key_heads, dim, (heads + 2 * key_heads) * dim, offsets
        parts.add(rope, q, q, *tables, *rows, param.max_pos_len, True, False)
    fused = QKVAttnParam(batch, length, heads, dim, param.zshape, do_fc_qkv_fusion=True)
    for name in ("lod", "alpha", "key_value_head_num", "triangle_mask_autogen", "ldz", "max_ptr_type", "sqlod"):
        setattr(fused, name, getattr(param, name))
    types = *[inputs.type] * 4, "int16" if tgemm == "int8" else tgemm
    parts.add(qkv_attention[types], q, k, v, result, None, None, None, None, fused, mask)


def _deliver(
    parts: Composition, param: QKVAttnParam, layout: Layout, state: Operand[Any], y: Operand[Any], hidden: int
) -> None:
    batch, length = layout.batch, layout.queries
    if param.last_slice_seq == 0:
        y.writes(batch=batch, hidden=hidden)
        if param.lod:
            packed, state = state, parts.scratch(y.type, batch * length * hidden)
            parts.add(sequence_pad, packed, state, param.lod, batch, length, hidden, 0.0)
        parts.add(movement.slice, state, y, (batch, length, hidden), (0, 0, 0), (batch, 1, hidden))
    elif param.lod and param.pad_seqlen != -1:
        require(param.pad_seqlen >= length, f"param.pad_seqlen is {param.pad_seqlen}, but a sequence has {length} rows")
        y.writes(batch=batch, pad_seqlen=param.pad_seqlen, hidden=hidden)
        parts.add(sequence_pad, state, y, param.lod, batch, param.pad_seqlen, hidden, 0.0)
    else:
        parts.add(movement.copy, state, y.writes(rows=state.size // hidden, hidden=hidden), state.size)
