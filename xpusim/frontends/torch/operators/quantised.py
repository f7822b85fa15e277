"""Products of int8 tensors. To xdnn an int8 stands for a share of a max, so a max of 127 makes it stand for itself."""

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import QUANTISED_LIMITS
from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import arithmetic, movement
from xpusim.frontends.torch import kept
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.operators.layers import is_transposed
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense
from xpusim.schema.arguments import expect

# xdnn has no int32 result, and float32 holds any sum of this many products exactly.
_EXACT_DEPTH = 2**24 // 128**2


def _unit_max(w: torch.Tensor) -> Tensor:
    shape = [TARGET.context().max_ptr_size()]
    return kept.recall(w, "unit max", lambda: movement.full(TARGET, shape, QUANTISED_LIMITS["int8"], np.float32))


def _stored(matrix: torch.Tensor) -> tuple[Tensor, bool]:
    """Its memory, and whether that holds it transposed."""
    return (dense(matrix.T), True) if is_transposed(matrix) else (dense(matrix), False)


def _from(matrix: Tensor, axis: int, start: int) -> Tensor:
    """The memory of an int8 matrix from this row or column on."""
    offset = start * (1 if axis else matrix.shape[1])
    return matrix.view([matrix.size - offset], offset=offset)


@kernel("_int_mm")
def int_mm(x: torch.Tensor, w: torch.Tensor) -> Tensor:
    expect(x.dtype == w.dtype == torch.int8, f"the operands must be int8, not {x.dtype} and {w.dtype}")
    shapes = f"{tuple(x.shape)} and {tuple(w.shape)}"
    expect(x.ndim == w.ndim == 2 and x.shape[1] == w.shape[0], f"tensors of shapes {shapes} have no product")
    (m, k), n = x.shape, w.shape[1]
    if not m * n * k:
        return movement.full(TARGET, (m, n), 0, np.int32)
    (left, left_flipped), (right, right_flipped), unit = _stored(x), _stored(w), _unit_max(w)
    part = TARGET.empty((m, n), np.float32)

    def product(start: int) -> Tensor:
        factors = _from(left, not left_flipped, start), _from(right, right_flipped, start)
        layer = part, m, n, min(k - start, _EXACT_DEPTH), left_flipped, right_flipped, unit, unit, None
        fusion = left.shape[1], right.shape[1], n, 1.0, 0.0, None, Activation_t.LINEAR
        TARGET.launch("fc_fusion", *factors, *layer, *fusion, types=(np.int8, np.int8, np.float32, np.int8))
        return arithmetic.cast(TARGET, part, np.int32)

    total = product(0)
    for start in range(_EXACT_DEPTH, k, _EXACT_DEPTH):
        arithmetic.binary(TARGET, "add", total, product(start), out=total)
    return total


@kernel("_weight_int8pack_mm")
def int8_weights_mm(x: torch.Tensor, w: torch.Tensor, scales: torch.Tensor) -> Tensor:
    """x times the transpose of `w`, with a scale for each of its rows. The default arithmetic gives way to int8."""
    expect(x.is_floating_point() and w.dtype == torch.int8, f"expected floats and int8, not {x.dtype} and {w.dtype}")
    fits = x.ndim == w.ndim == 2 and x.shape[1] == w.shape[1] and scales.shape == w.shape[:1]
    expect(fits, f"weights of {tuple(w.shape)} and scales of {tuple(scales.shape)} do not fit {tuple(x.shape)}")
    values, (m, k), n = dense(x), x.shape, len(w)
    if not m * n * k:
        return movement.full(TARGET, (m, n), 0, values.dtype)
    result = TARGET.empty((m, n), values.dtype)
    is_default = TARGET.tgemm in (np.int16, "int16")
    layer = values, dense(w), result, m, n, k, False, True, None, _unit_max(w), None
    fusion = k, k, n, 1.0, 0.0, None, Activation_t.LINEAR, kept.as_float32(scales)
    types = values.dtype, np.int8, values.dtype, np.int8 if is_default else TARGET.tgemm
    TARGET.launch("fc_fusion", *layer, *fusion, types=types)
    return result
