"""Functions that Paddle-Lite calls for one model alone: a whole ResNet-50, and the layers of a search ranker."""

import numpy as np

from xpusim.device_api.declare import (
    Activation,
    HostIndex,
    In,
    Lod,
    MaxIn,
    MaxOut,
    OptionalIn,
    OptionalOut,
    Out,
    Real,
    Size,
    unknown_operator,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TACC, TGEMM, TGEMMS, TID, TW, T
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES

_REASON = "it serves one model alone, so it is declared only for its callers to compile"
_WEIGHTED = {T: FLOATS, TW: PRODUCT_TYPES[TW]}

# fmt: off


@unknown_operator({**_WEIGHTED, TID: INDICES, TGEMM: TGEMMS}, reason=_REASON)
def grnn_cell(
    x: In[T], h_prev: OptionalIn[T], x_weights: list[In[TW]], h_weights: list[In[TW]], y: Out[T], xdim: Size,
    hdim: Size, lod: Lod[TID], x_max: MaxIn, h_prev_max: MaxIn, x_weight_maxes: list[OptionalIn[np.float32]],
    h_weight_maxes: list[OptionalIn[np.float32]], y_max: MaxOut,
) -> None:
    """A gated recurrent layer, with three pairs of weights."""


@unknown_operator({**_WEIGHTED, TID: INDICES}, reason=_REASON)
def match_matrix_tensor(
    x: In[T], y: In[T], w: In[TW], out: Out[T], dim_in: Size, dim_t: Size, w_trans: bool, x_lod: Lod[TID],
    y_lod: Lod[TID], x_max: MaxIn, y_max: MaxIn, w_max: MaxIn, act: Activation, xw: OptionalOut[T],
) -> None:
    """Bilinear scores between the rows of two batches of sequences."""


@unknown_operator(_WEIGHTED, reason=_REASON)
def search_varconv(
    batch: Size, c: Size, f: Size, kernel_h: Size, kernel_w: Size, stride_h: Size, stride_w: Size, x: In[T], w: In[TW],
    x_lod: Lod[np.int32], y_lod: Lod[np.int32], y: Out[T], w_max: Real, act: Activation,
) -> None:
    """A convolution of images of differing sizes."""


@unknown_operator({T: FLOATS, TID: INDICES}, reason=_REASON)
def bidirection_embedding_add(
    table: In[T], forward: Out[T], backward: Out[T], lod: Lod[TID], ids0: HostIndex[TID], ids1: HostIndex[TID],
    table_len: Size, dim: Size, padding_idx: int,
) -> None:
    """Sums of two embeddings, for each direction of a recurrent layer."""


@unknown_operator({**_WEIGHTED, TGEMM: TGEMMS, TACC: FLOATS}, reason=_REASON)
def resnet50(
    x: In[T], weights: list[In[TW]], y: Out[T], n: Size, c: Size, h: Size, w: Size,
    x_maxes: list[OptionalIn[np.float32]], weight_maxes: list[OptionalIn[np.float32]],
    y_maxes: list[OptionalOut[np.float32]], biases: list[OptionalIn[np.float32]],
    branch_maxes: list[OptionalIn[np.float32]], is_nchw: bool,
) -> None:
    """The whole network in one call."""
