"""Reductions, softmax and the norms against PyTorch CPU, on 16M float32 elements."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import xpusim
from benchmarks.harness import Case, normal
from benchmarks.paddle import aten, both
from xpusim import xdnn

FLOOR = 0.6
SQUARE, CUBE = (4096, 4096), (256, 256, 256)
AXES = {"all": (SQUARE, [0, 1]), "rows": (SQUARE, [1]), "columns": (SQUARE, [0]), "a middle axis": (CUBE, [1])}


def cases() -> Iterator[Case]:
    """Both sides write to outputs that exist already, wherever PyTorch can."""
    ctx, values, weights = xdnn.Context(), normal(1 << 24), np.abs(normal(4096))
    x, y, weight = xpusim.to_device(values), xpusim.to_device(values), xpusim.to_device(weights)
    peer_x, peer_y, peer_weight = torch.from_numpy(values), torch.empty(1 << 24), torch.from_numpy(weights)
    dy, peer_dy = both(1 << 24)

    def case(name: str, peer: Callable[[], object], function: Any, *arguments: Any, second: Any = y) -> Case:
        def ours() -> None:
            if function(ctx, x, second, *arguments):
                raise RuntimeError(xpusim.last_error())

        return Case(name, ours, peer, FLOOR)

    for name, peer in {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}.items():
        for over, (shape, axes) in AXES.items():
            function = getattr(xdnn, f"reduce_{name}")
            yield case(f"reduce_{name} over {over}", partial(peer, peer_x.view(shape), axes), function, shape, axes)

    positions = xpusim.to_device(np.zeros(1 << 16, np.int64))
    for over in ("rows", "a middle axis"):
        shape, (axis,) = AXES[over]
        source = peer_x.view(shape)
        yield case(f"argmax over {over}", partial(source.argmax, axis), xdnn.argmax, shape, axis, second=positions)
        peer_softmax = partial(torch.softmax, source, axis, out=peer_y.view(shape))
        yield case(f"softmax over {over}", peer_softmax, xdnn.softmax, shape, axis)
        peer_gradient = partial(
            aten._softmax_backward_data, peer_dy.view(shape), source, axis, torch.float32, grad_input=peer_y.view(shape)
        )
        yield case(f"softmax_grad over {over}", peer_gradient, xdnn.softmax_grad, y, shape, axis, second=dy)

    rows, columns = 16384, 1024
    affine = [peer_weight[:columns]] * 2
    peer_norm = partial(functional.layer_norm, peer_x.view(rows, columns), [columns], *affine)
    yield case("layer_norm", peer_norm, xdnn.layer_norm, rows, columns, 1e-5, weight, weight, None, None)
    statistics = np.abs(normal(rows, 1))
    saved, peer_saved = [xpusim.to_device(statistics)] * 2, [torch.from_numpy(statistics)] * 2
    sources = (each.view(rows, columns) for each in (peer_dy, peer_x))
    peer_gradient = partial(aten.native_layer_norm_backward, *sources, [columns], *peer_saved, *affine, [True] * 3)
    arguments = (y, rows, columns, 1e-5, weight, *saved, *(xpusim.to_device(weights) for _ in range(2)), True)
    yield case("layer_norm_grad", peer_gradient, xdnn.layer_norm_grad, *arguments, second=dy)

    n, c, h, w = image = (16, 256, 64, 64)
    saved = [xpusim.to_device(weights) for _ in range(4)]
    peer_saved = [peer_weight[:c].clone() for _ in range(4)]
    for layout, is_nchw in {"NCHW": True, "NHWC": False}.items():
        source, target, gradient = (
            each.view(image) if is_nchw else each.view(n, h, w, c).permute(0, 3, 1, 2)
            for each in (peer_x, peer_y, peer_dy)
        )
        peer_norm = partial(torch.native_batch_norm, source, *peer_saved, momentum=0.1, eps=1e-5)
        train = partial(peer_norm, training=True, out=(target, torch.empty(c), torch.empty(c)))
        infer = partial(peer_norm, training=False, out=(target, torch.empty(0), torch.empty(0)))
        yield case(f"batch_norm, {layout}", train, xdnn.batch_norm, *image, 1e-5, 0.9, weight, weight, *saved, is_nchw)
        yield case(f"batch_norm_infer, {layout}", infer, xdnn.batch_norm_infer, *image, 1e-5, *[weight] * 4, is_nchw)
        peer_gradient = partial(
            aten.native_batch_norm_backward, gradient, source, *[peer_weight[:c]] * 5, True, 1e-5, [True] * 3
        )
        arguments = (y, *image, *[weight] * 3, *saved[:2], is_nchw)
        yield case(f"batch_norm_grad, {layout}", peer_gradient, xdnn.batch_norm_grad, *arguments, second=dy)
