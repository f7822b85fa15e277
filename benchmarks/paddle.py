"""The operators of `xpusim.ops` against PyTorch CPU, NCHW float32. Both sides allocate their outputs."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import xpusim
from benchmarks.harness import THREADS, Case, compare, normal, uniform
from xpusim import ops

aten = torch.ops.aten


def both(*shape: int, draw: Callable[..., np.ndarray] = normal) -> tuple[xpusim.Tensor, torch.Tensor]:
    values = draw(*shape)
    return xpusim.to_device(values), torch.from_numpy(values)


def images(*shape: int, layout: torch.memory_format) -> tuple[xpusim.Tensor, torch.Tensor]:
    ours, peer = both(*shape)
    return ours, peer.contiguous(memory_format=layout)


def pools(layout: torch.memory_format, target: float) -> Iterator[Case]:
    (x, peer_x), (grad, peer_grad) = images(8, 64, 112, 112, layout=layout), images(8, 64, 56, 56, layout=layout)
    attributes, window = {"ksize": 3, "strides": 2, "paddings": 1}, ([3, 3], [2, 2], [1, 1])

    def forward(kind: str) -> xpusim.Tensor:
        return ops.pool2d(x, pooling_type=kind, **attributes)

    def round_trip(kind: str) -> None:
        ops.pool2d_grad(x, forward(kind), grad, pooling_type=kind, **attributes)

    peer_max = partial(functional.max_pool2d, peer_x, *window)
    peer_average = partial(functional.avg_pool2d, peer_x, *window, count_include_pad=False)

    def peer_max_round_trip() -> None:
        _, indices = aten.max_pool2d_with_indices(peer_x, *window)
        aten.max_pool2d_with_indices_backward(peer_grad, peer_x, *window, [1, 1], False, indices)

    def peer_average_round_trip() -> None:
        peer_average()
        aten.avg_pool2d_backward(peer_grad, peer_x, *window, False, False, None)

    yield Case("max pool, (8,64,112,112) k3 s2 p1", partial(forward, "max"), peer_max, target)
    yield Case("max pool, forward + backward", partial(round_trip, "max"), peer_max_round_trip, target)
    yield Case("average pool, the same", partial(forward, "avg"), peer_average, target)
    yield Case("average pool, forward + backward", partial(round_trip, "avg"), peer_average_round_trip, target)


def depthwise(layout: torch.memory_format, target: float) -> Iterator[Case]:
    (x, peer_x), (weight, peer_weight) = images(8, 144, 56, 56, layout=layout), images(144, 1, 3, 3, layout=layout)
    for stride in (1, 2):
        yield Case(
            f"depthwise 3x3, (8,144,56,56), stride {stride}",
            partial(ops.depthwise_conv2d, x, weight, strides=stride, paddings=1),
            partial(functional.conv2d, peer_x, peer_weight, stride=stride, padding=1, groups=144),
            target,
        )


def folds() -> Iterator[Case]:
    (columns, peer_columns), (image, peer_image) = both(8, 64 * 9, 56 * 56), both(8, 64, 56, 56)
    attributes = {"output_sizes": 56, "kernel_sizes": 3, "paddings": 1}
    yield Case(
        "fold, (8,64,56,56) k3 p1",
        lambda: ops.fold(columns, **attributes),
        lambda: functional.fold(peer_columns, 56, 3, padding=1),
        2,
    )
    yield Case(
        "fold_grad, the same",
        lambda: ops.fold_grad(image, **attributes),
        lambda: functional.unfold(peer_image, 3, padding=1),
        2,
    )


def transposed(draw: Callable[..., np.ndarray], target: float | None) -> Iterator[Case]:
    (x, peer_x), (weight, peer_weight), (grad, peer_grad) = (
        both(8, 128, 32, 32, draw=draw),
        both(128, 64, 4, 4, draw=draw),
        both(8, 64, 64, 64, draw=draw),
    )
    yield Case(
        f"conv2d_transpose, int16, (8,128,32,32) to 64, k4 s2 p1, {draw.__name__} data",
        lambda: ops.conv2d_transpose(x, weight, strides=2, paddings=1),
        lambda: functional.conv_transpose2d(peer_x, peer_weight, stride=2, padding=1),
        target,
    )
    yield Case(
        "conv2d_transpose_grad, the same",
        lambda: ops.conv2d_transpose_grad(x, weight, grad, strides=2, paddings=1),
        lambda: aten.convolution_backward(
            peer_grad, peer_x, peer_weight, None, [2, 2], [1, 1], [1, 1], True, [0, 0], 1, [True, True, False]
        ),
        target,
    )


def cases() -> Iterator[Case]:
    yield from pools(torch.contiguous_format, 4)
    yield from depthwise(torch.contiguous_format, 2)
    yield from folds()
    yield from transposed(normal, 1)
    # Values near full scale fill an int32 sum sooner, so the exact int16 product must carry more often.
    yield from transposed(uniform, None)


def channels_last_cases() -> Iterator[Case]:
    """PyTorch in its fastest layout, with the conversion untimed. Ours stays NCHW."""
    yield from pools(torch.channels_last, 1)
    yield from depthwise(torch.channels_last, 1)


def main() -> None:
    torch.set_num_threads(THREADS)
    with xpusim.simulate(checks="strict", threads=THREADS):
        compare(cases())
        print()
        compare(channels_last_cases(), peer="PyTorch channels_last")
