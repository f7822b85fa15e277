"""Attention over a `QKVAttnParam` or a `DifSeqAttnParam`, and rotary embedding. A row holds all of a token's heads."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    HostVector,
    In,
    Late,
    Lod,
    MaxIn,
    MaxOut,
    Operator,
    OptionalIn,
    OptionalOut,
    Out,
    Recipe,
    Size,
    as_offsets,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TGEMM, TGEMMS, TID, TX, TZ, T
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES, gives
from xpusim.device_api.xdnn.attention_layout import MIXING, SCORING, Layout, refuse_options
from xpusim.device_api.xdnn.attention_parameters import AttnMacMaxPtrType_t, DifSeqAttnParam, QKVAttnParam
from xpusim.kernels import attention

FAMILY = "attention"
TQ = TypeVar("TQ")
TK = TypeVar("TK")
TV = TypeVar("TV")
TQK = TypeVar("TQK")
TQKV = TypeVar("TQKV")
TEW = TypeVar("TEW")
TGEMM_CTX = TypeVar("TGEMM_CTX")

_DATA, _FLOAT = PRODUCT_TYPES[TX], ("float32",)
_ARITHMETIC = {TGEMM: TGEMMS, TZ: FLOATS, TID: INDICES}
_FUSED_TYPES = {TQ: _DATA, TK: _DATA, TV: _DATA, TQKV: _DATA, **_ARITHMETIC, TEW: _FLOAT, TGEMM_CTX: _FLOAT}
_HEADS_FIRST = 2
"""The `qkv_shape` of [batch, heads, length, dim] inputs."""

# fmt: off


class _Described(NamedTuple):
    layout: Layout
    scale: Late | float
    memory: tuple[bool, int]
    """How the inputs lie in memory: whether heads come first, and the pitch of a row."""


def self_attention_layout(param: QKVAttnParam) -> Layout:
    offsets = param.lod.values if param.lod else None
    pattern = attention.Pattern(offsets, offsets, after=0 if param.triangle_mask_autogen else -1)
    if offsets is None:
        return _layout(param, param.batch, param.max_seqlen, param.max_seqlen, pattern)
    longest = int(param.lod.lengths.max()) if param.max_seqlen == -1 else param.max_seqlen
    return _layout(param, param.lod.batch, longest, longest, pattern)


def _layout(
    param: QKVAttnParam | DifSeqAttnParam, batch: int, queries: int, keys: int, pattern: attention.Pattern
) -> Layout:
    key_heads = param.head_num if param.key_value_head_num == -1 else param.key_value_head_num
    return Layout(batch, param.head_num, key_heads, queries, keys, param.head_dim, param.head_dim, pattern).checked()


def _describe(param: QKVAttnParam | DifSeqAttnParam) -> _Described:
    if isinstance(param, QKVAttnParam):
        heads_first = param.qkv_shape == _HEADS_FIRST and not (param.lod or param.do_fc_qkv_fusion)
        refuse_options(
            last_slice_seq=param.last_slice_seq != -1, ldz=param.ldz != -1, sqlod=param.sqlod,
            max_ptr_type=param.max_ptr_type != AttnMacMaxPtrType_t.ATTN_WHOLE_BATCH,
            qkv_shape=param.qkv_shape and not heads_first, relative_type=param.relative_type,
        )
        layout = self_attention_layout(param)
        memory = heads_first, (layout.heads + 2 * layout.key_heads) * layout.dim * param.do_fc_qkv_fusion
    else:
        refuse_options(
            do_softmax=param.do_softmax != 1, attn_probs_trans=param.attn_probs_trans,
            do_fc_qkv_fusion=param.do_fc_qkv_fusion, is_train_grad=param.is_train_grad,
        )
        halves = np.array_split(param.lod.values, 2)
        first, second = (as_offsets("each half of param.lod", half) for half in halves)
        queries, keys = int(np.diff(first).max()), int(np.diff(second).max())
        layout, memory = _layout(param, len(first) - 1, queries, keys, attention.Pattern(first, second)), (False, 0)
    return _Described(layout, param.alpha or layout.dim**-0.5, memory)


def _declare_attention(struct: type, overload: str) -> Operator:
    """Declare the three functions for one kind of parameter, and return the fused one."""

    @operator({TQ: _DATA, TK: _DATA, TQK: _DATA, **_ARITHMETIC, TEW: _FLOAT}, overload=overload)
    def qk_attention(
        q: In[TQ], k: In[TK], qk: Out[TQK], max_q: MaxIn, max_k: MaxIn, max_qk: MaxOut,
        param: struct, mask: OptionalIn[TZ] = NULL, *, tgemm: str,  # type: ignore[valid-type]
    ) -> Recipe:
        """The first half of `qkv_attention`: its weights, as [batch, heads, most queries, most keys] padded with 0."""
        layout, scale, memory = _describe(param)
        layout.per_query(q.reads, layout.dim, *memory)
        layout.per_key(k.reads, layout.dim, *memory)
        gives((layout.scores(qk.writes), max_qk))
        work = layout.work(tgemm, [SCORING], [(q, max_q), (k, max_k)])
        return Recipe(work, attention.weigh_keys, q, k, qk, _masked(layout, mask, param), scale, layout.pattern)

    @operator({TQK: _DATA, TV: _DATA, TQKV: _DATA, **_ARITHMETIC}, overload=overload)
    def qk_v_attention(
        qk: In[TQK], v: In[TV], qkv: Out[TQKV], max_qk: MaxIn, max_v: MaxIn, max_qkv: MaxOut,
        param: struct, gate: OptionalIn[TZ] = NULL,  # type: ignore[valid-type]
        shift: OptionalIn[TQKV] = NULL, smooth: OptionalIn[TQKV] = NULL, *, tgemm: str,
    ) -> Recipe:
        """The second half of `qkv_attention`: the weights times `v`. `gate`, `shift` and `smooth` must be null."""
        refuse_options(gate=gate, shift=shift, smooth=smooth)
        layout, _, memory = _describe(param)
        layout = layout._replace(pattern=layout.pattern._replace(after=-1))
        layout.scores(qk.reads)
        layout.per_key(v.reads, layout.dim, *memory)
        gives((layout.per_query(qkv.writes, layout.dim), max_qkv))
        work = layout.work(tgemm, [MIXING], [(qk, max_qk), (v, max_v)])
        return Recipe(work, attention.mix_values, qk, v, qkv, layout.pattern)

    @operator(_FUSED_TYPES, overload=overload)
    def qkv_attention(
        q: In[TQ], k: In[TK], v: In[TV], qkv: Out[TQKV], max_q: MaxIn, max_k: MaxIn, max_v: MaxIn, max_qkv: MaxOut,
        param: struct, mask: OptionalIn[TZ] = NULL, max_qk: MaxIn = NULL,  # type: ignore[valid-type]
        v_padding: OptionalOut[TV] = NULL, gate: OptionalIn[TZ] = NULL, *, tgemm: str,
    ) -> Recipe:
        """softmax(alpha q kT + mask) v for each head of each sequence, with `alpha` 1 / sqrt(head_dim) if it is 0.

        `zshape`, the mask's shape, broadcasts to [batch, heads, queries, keys]. With `do_fc_qkv_fusion`, the inputs
        point into rows that hold all three. With a `qkv_shape` of 2 and no `lod`, they are [batch, heads, length, dim].
        `triangle_mask_autogen` hides later keys. The last three pointers must be null.
        """
        refuse_options(max_qk=max_qk, v_padding=v_padding, gate=gate)
        layout, scale, memory = _describe(param)
        layout.per_query(q.reads, layout.dim, *memory)
        for each in (k, v):
            layout.per_key(each.reads, layout.dim, *memory)
        gives((layout.per_query(qkv.writes, layout.dim), max_qkv))
        work = layout.work(tgemm, [SCORING, MIXING], [(q, max_q), (k, max_k), (v, max_v)])
        return Recipe(work, attention.attend, q, k, v, qkv, None, _masked(layout, mask, param), scale, layout.pattern)

    return qkv_attention


def _masked(layout: Layout, mask: OptionalIn[Any], param: QKVAttnParam | DifSeqAttnParam) -> Any:
    return layout.mask(mask, "param.zshape", param.zshape)


qkv_attention = _declare_attention(QKVAttnParam, "")
_declare_attention(DifSeqAttnParam, "dif_seq")


@operator({T: FLOATS, TID: INDICES})
def rope(
    x: In[T], y: Out[T], cos: In[np.float32], sin: In[np.float32], batch: Size, head_num: Size, head_dim: Size,
    offset: Size, lod: HostVector, max_pos_len: Size = 512, is_vsl: bool = False, trans: bool = True,
) -> Recipe:
    """x cos + (-second half, first half) sin for each head, with a row of `cos` and `sin` for each position.

    With `trans` the data is [batch, heads, length, dim]. Otherwise a row holds a token's heads, and rows are `offset`
    apart. The sequences of `lod` may differ in length only with `is_vsl`, and then `trans` must be false.
    """
    lengths = np.diff(as_offsets("lod", lod))
    longest, total, width = int(lengths.max()), lod[-1], head_num * head_dim
    require(len(lengths) == batch, f"batch is {batch}, but lod describes {len(lengths)} sequences")
    require(0 < longest <= max_pos_len, f"the longest sequence has {longest} rows, and max_pos_len is {max_pos_len}")
    require(is_vsl or lengths.min() == longest, "the sequences of lod differ in length, but is_vsl is false")
    require(head_dim % 2 == 0, f"head_dim is {head_dim}; it must be even")
    require(offset >= width, f"offset is {offset}, but a row has {width} values")
    if trans and (is_vsl or offset != width):
        raise not_implemented("trans is implemented only with is_vsl false and an offset of head_num x head_dim")
    if trans:
        x.reads(**{"batch*heads*length": total * head_num, "1": 1}, head_dim=head_dim)
        y.writes(**x.dims)
    else:
        x.reads(rows=total, head_num=head_num, head_dim=head_dim).strided(offset, head_dim, 1)
        y.writes(**x.dims).strided(offset, head_dim, 1)
    tables = (each.reads(length=longest, head_dim=head_dim) for each in (cos, sin))
    work = vector_work(3 * x.size, "elementwise")
    return Recipe(work, attention.rotate, x, y.may_coincide_with(x), *tables, lengths)


@operator({T: FLOATS, TID: INDICES}, name="rope", overload="vector_param")
def _rope_of_vector_param(
    x: In[T], y: Out[T], cos: In[np.float32], sin: In[np.float32], batch: Size, head_num: Size, head_dim: Size,
    offset: Size, lod: Lod[TID], max_pos_len: Size = 512, is_vsl: bool = False, trans: bool = True,
) -> Recipe:
    """The same, with `lod` as a `VectorParam`."""
    offsets = tuple(lod.values.tolist())
    return rope.declaration(x, y, cos, sin, batch, head_num, head_dim, offset, offsets, max_pos_len, is_vsl, trans)
