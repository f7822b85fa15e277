"""What the attention operators are told of their sequences, heads and masks."""

from enum import IntEnum

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    Activation,
    Floats,
    HostArray,
    Lod,
    OptionalIn,
    Real,
    Struct,
    Vector,
    enumeration,
    struct,
)
from xpusim.device_api.enums import act_enum


@enumeration(is_scoped=True)
class QuantType(IntEnum):
    """How one of an encoder's products is quantised."""

    QUANT_INT8 = 0
    QUANT_INT16 = 1
    NOT_QUANT = 2


@enumeration(is_global=True)
class AttnMacMaxPtrType_t(IntEnum):
    """Whether an attention's maxima are for the whole batch or for each sequence."""

    ATTN_WHOLE_BATCH = 1
    ATTN_PER_BATCH = 2


@struct(
    "lod head_num head_dim [act last_slice_seq do_fc_qkv_fusion pad_seqlen hidden_dim is_pre_norm is_perchannel"
    " qkv_shape zshape max_ptr_type ldz sqlod alpha max_seqlen]",
    "batch max_seqlen head_num head_dim zshape [act last_slice_seq do_fc_qkv_fusion hidden_dim is_pre_norm"
    " is_perchannel qkv_shape max_ptr_type ldz alpha]",
)
class QKVAttnParam(Struct):
    """Self-attention over the sequences of `lod`, or over `batch` of `max_seqlen` rows with a mask of shape `zshape`.

    A size of -1, and an `alpha` of 0, stand for what follows from the other members.
    """

    lod: Lod[np.int32] = NULL
    batch: int = -1
    max_seqlen: int = -1
    head_num: int = -1
    head_dim: int = -1
    key_value_head_num: int = -1
    hidden_dim: int = -1
    zshape: Vector = ()
    ldz: int = -1
    alpha: Real = 0.0  # type: ignore[assignment]
    act: Activation = act_enum.RELU  # type: ignore[assignment]
    last_slice_seq: int = -1
    pad_seqlen: int = -1
    do_fc_qkv_fusion: bool = False
    is_pre_norm: bool = False
    is_perchannel: bool = False
    qkv_shape: int = 0
    max_ptr_type: AttnMacMaxPtrType_t = AttnMacMaxPtrType_t.ATTN_WHOLE_BATCH
    sqlod: HostArray[np.int32] = NULL
    scale_of_hidden_units: int = 4
    quant_type_: list[QuantType]
    relative_type: int = 0
    max_pos_len: int = 512
    relative_pos: list[OptionalIn[np.float32]]
    is_smooth_quant: bool = False
    smooth_scale: list[OptionalIn[np.float16]]
    ptq_max_value: Floats = ()
    triangle_mask_autogen: bool = False


@struct("lod head_num head_dim [do_softmax attn_probs_trans zshape do_fc_qkv_fusion is_train_grad]")
class DifSeqAttnParam(Struct):
    """Attention whose queries and keys differ in length: `lod` is the offsets of the queries, then those of the keys.

    A size of -1, and an `alpha` of 0, stand for what follows from the other members.
    """

    lod: HostArray[np.int32] = NULL
    head_num: int = -1
    head_dim: int = -1
    key_value_head_num: int = -1
    zshape: Vector = ()
    alpha: Real = 0.0  # type: ignore[assignment]
    do_softmax: int = 1
    attn_probs_trans: int = 0
    do_fc_qkv_fusion: bool = False
    is_train_grad: bool = False
