"""Squeeze and excitation, which is composed of other operators. Each part is a launch under its own name."""

import numpy as np

from xpusim.device_api.declare import (
    Activation,
    Composition,
    In,
    MaxIn,
    Operator,
    OptionalIn,
    Out,
    Recipe,
    Size,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, TGEMM, TW, T
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES
from xpusim.device_api.xdnn.fusion import activation_kernel, finish
from xpusim.device_api.xdnn.gemm import fc_fusion
from xpusim.device_api.xdnn.pooling import adaptive_avg_pool2d
from xpusim.kernels import elementwise

# fmt: off


@operator({T: FLOATS, TW: PRODUCT_TYPES[TW], TGEMM: PRODUCT_TYPES[TGEMM]})
def squeeze_excitation_block(
    x: In[T], w1: In[TW], w2: In[TW], y: Out[T], n: Size, c: Size, h: Size, w: Size, r: Size,
    w1_max: MaxIn, w2_max: MaxIn, bias1: OptionalIn[np.float32], bias2: OptionalIn[np.float32], branch: OptionalIn[T],
    act1: Activation, act2: Activation, block_act: Activation, fusion_self_add: bool = False, *, tgemm: str,
) -> Recipe:
    """block_act(x gate + branch), where each channel's gate is act2(act1(mean w1 + bias1) w2 + bias2).

    `mean` is that of each plane of `x`, `w1` is [c, c / r] and `w2` is [c / r, c]. `fusion_self_add` must be false.
    """
    if fusion_self_add:
        raise not_implemented("fusion_self_add is not implemented")
    require(c % r == 0, f"c is {c}, which r, {r}, does not divide")
    hidden = c // r
    y.writes(n=n, c=c, h=h, w=w).may_coincide_with(x.reads(n=n, c=c, h=h, w=w), branch.reads(n=n, c=c, h=h, w=w))

    parts = Composition()
    mean, squeezed, gate = (parts.scratch(x.type, n * width) for width in (c, hidden, c))
    parts.add(adaptive_avg_pool2d, x, mean, n, c, h, w, 1, 1, True)
    dense = fc_fusion[x.type, w1.type, x.type, tgemm]
    for source, weights, result, k, width, weights_max, bias, act in (
        (mean, w1, squeezed, c, hidden, w1_max, bias1, act1),
        (squeezed, w2, gate, hidden, c, w2_max, bias2, act2),
    ):
        product = source, weights.reads(rows=k, columns=width), result, n, width, k, False, False
        parts.add(dense, *product, None, weights_max, None, k, width, width, 1.0, 0.0, bias.reads(columns=width), act)
    parts.add(_EXCITE, x, gate, branch, y, n, c, h * w, block_act)
    return parts


def _declare_excite(
    x: In[T], gate: In[T], branch: OptionalIn[T], y: Out[T], n: Size, c: Size, plane: Size, block_act: Activation
) -> Recipe:
    dims = {"n": n, "c": c, "plane": plane}
    y.writes(**dims).may_coincide_with(x.reads(**dims), branch.reads(**dims))
    gate.reads(n=n, c=c, plane=1)
    return Recipe(vector_work((2 + bool(branch)) * y.size), _excite, x, gate, branch, y, *activation_kernel(block_act))


def _excite(
    x: np.ndarray, gate: np.ndarray, branch: np.ndarray | None, y: np.ndarray,
    activation: str | None, parameter: np.float32 | None,
) -> None:
    if branch is not None and np.may_share_memory(branch, y):
        branch = branch.copy()
    elementwise.binary("mul", x, gate, y)
    finish(y, None, None, branch, activation, parameter)


_EXCITE = Operator("squeeze_excitation_block", _declare_excite, {T: FLOATS})
"""The last step, which the library has no function for."""
