"""`interpolate` and `grid_sample`, with their gradients."""

from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import resizing
from xpusim.frontends.lowering.resizing import Axis, Method, Resizing
from xpusim.frontends.torch.aten import ATEN, Ints, decomposed
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.internals import below_autograd
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import dense
from xpusim.schema.arguments import expect

_NEAREST, _BICUBIC = 1, 2
_METHODS: dict[str, Method] = {
    **{f"upsample_nearest{rank}d": "nearest" for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": "nearest-exact" for rank in (1, 2, 3)},
    **{f"upsample_{name}": "linear" for name in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d": "cubic",
}


def _resizing(method: Method, shape: Ints, resized: Ints, options: tuple[Any, ...]) -> Resizing:
    """`options` are `align_corners`, unless the nearest pixel is taken, and then a scale for any of the axes."""
    align_corners, *scales = (False, *options) if method.startswith("nearest") else options
    is_good = len(shape) == len(resized) + 2 and min(*shape[1:], *resized) > 0
    expect(is_good, f"a tensor of shape {tuple(shape)} cannot be resized to {tuple(resized)}")
    axes = []
    for size, length, scale in zip(shape[2:], resized, (*(each or 0 for each in scales), *[0] * len(resized))):
        # The CPU passes over the scale at these lengths.
        is_plain = length in {"linear": [size], "nearest": [size, 2 * size]}.get(method, [])
        is_scaled = scale > 0 and not align_corners and not is_plain
        step = np.float32(1 / scale) if is_scaled else resizing.step_of(size, length, align_corners)
        axes.append(Axis(size, length, step))
    return Resizing(method, align_corners, axes)


def _register_resizing(name: str, method: Method) -> None:
    @kernel(name)
    def resize(x: torch.Tensor, resized: Ints, *options: Any) -> Tensor:
        require(x.is_floating_point() or method.startswith("nearest"), "only floats are interpolated")
        return resizing.resize(TARGET, dense(x), _resizing(method, x.shape, resized, options))

    @kernel(f"{name}_backward")
    def resize_backward(gradient: torch.Tensor, resized: Ints, shape: Ints, *options: Any) -> Tensor:
        return resizing.resize_gradient(TARGET, dense(gradient), _resizing(method, shape, resized, options))


@kernel("grid_sampler_2d")
def grid_sample(x: torch.Tensor, grid: torch.Tensor, method: int, padding: int, align_corners: bool) -> Any:
    fits = x.ndim == grid.ndim == 4 and (len(grid), grid.shape[3]) == (len(x), 2) and all(x.shape[2:])
    expect(fits, f"a grid of shape {tuple(grid.shape)} cannot sample a tensor of shape {tuple(x.shape)}")
    expect(x.dtype == grid.dtype, f"the input and the grid must have one type, not {x.dtype} and {grid.dtype}")
    if method == _BICUBIC:
        return decomposed("grid_sampler_2d", x, grid, method, padding, align_corners)
    size, options = grid.shape[1:3], (method == _NEAREST, align_corners, padding, True)
    return TARGET.written_by("grid_sample", [dense(x), dense(grid)], (*x.shape[:2], *size), *x.shape, *size, *options)


def _grid_sample_with_gradients(x: torch.Tensor, grid: torch.Tensor, *options: Any) -> torch.Tensor:
    """The library has no gradient for it, so where one is wanted autograd follows torch's own steps."""
    if torch.is_grad_enabled() and (x.requires_grad or grid.requires_grad):
        out = decomposed("grid_sampler_2d", x, grid, *options)
        # The nearest pixel does not vary with the grid, whose gradient is then zeros rather than missing.
        return out + grid[:0].sum() if options[0] == _NEAREST and grid.requires_grad else out
    with below_autograd():
        return torch.grid_sampler_2d(x, grid, *options)


ATEN.impl("grid_sampler_2d", _grid_sample_with_gradients, "AutogradPrivateUse1")
for _name, _method in _METHODS.items():
    _register_resizing(_name, _method)
