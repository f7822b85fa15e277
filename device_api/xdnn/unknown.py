"""Functions whose meaning no public source gives."""

import numpy as np

from xpusim.device_api.declare import (
    Activation,
    HostVector,
    In,
    MaxIn,
    MaxOut,
    OptionalIn,
    Out,
    Real,
    Size,
    unknown_operator,
)
from xpusim.device_api.dtypes import INDICES, TID, TW, TX, TY
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES

# fmt: off


@unknown_operator({**{each: PRODUCT_TYPES[each] for each in (TX, TW, TY)}, TID: INDICES})
def fc_fusion_norm(
    x: In[TX], w: In[TW], y: Out[TY], m: Size, n: Size, k: Size, x_trans: bool, w_trans: bool,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, ldx: Size, ldw: Size, ldy: Size, alpha: Real, beta: Real,
    bias: OptionalIn[np.float32], act: Activation, normal_value: Real, batch_size: Size, lod: HostVector,
) -> None:
    """`fc_fusion` with some normalisation for each sequence."""
