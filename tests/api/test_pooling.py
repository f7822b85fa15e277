"""The newer pools, im2col and col2im, against PyTorch."""

import numpy as np
import pytest
import torch

import xpusim
from tests.support import assert_close, download, malloc, max_pointer, normal, ok, upload
from xpusim import xdnn

functional = torch.nn.functional


@pytest.mark.parametrize("channels_first", [True, False])
@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    ("image", "adaptive"),
    [((7, 9), None), ((7, 9), (3, 11)), ((6, 8), (3, 2)), ((7, 7), (1, 1)), ((4, 5, 7), None), ((4, 5, 7), (3, 1, 4))],
)
def test_pools_and_their_gradients(ctx, kind, image, adaptive, channels_first):
    rng, rank = np.random.default_rng(0), len(image)
    name = f"{'adaptive_' if adaptive else ''}{kind}_pool{rank}d"
    values = normal(rng, 2, 3, *image).round()  # Rounding makes ties.
    if kind == "max":
        values.flat[[3, 50, 90]] = np.nan, np.inf, -np.inf
    x, window = torch.tensor(values, requires_grad=True), ([3] * rank, [2] * rank, [1] * rank)
    options = {"return_indices": True} if kind == "max" else {} if adaptive else {"count_include_pad": channels_first}
    y = getattr(functional, name)(x, *([adaptive] if adaptive else window), **options)
    y, winners = y if kind == "max" else (y, None)
    dy = normal(rng, *y.shape)
    y.backward(torch.tensor(dy))

    def stored(array):
        return np.moveaxis(array, 1, 1 if channels_first else -1)

    def check(pointer, want):
        want = stored(want.detach().numpy())
        np.testing.assert_allclose(download(pointer, want.shape, want.dtype), want, atol=1e-6)

    counts = [channels_first] if "count_include_pad" in options else []
    sizes = (2, 3, *image, *(adaptive or window), *counts, channels_first)
    forward, backward = getattr(xdnn, name), getattr(xdnn, f"{name}_grad")
    source, gradient, result, dx = upload(stored(values)), upload(stored(dy)), malloc(dy.nbytes), upload(values)
    if kind == "max":
        indices = malloc(2 * dy.nbytes)
        ok(forward[float, np.int64](ctx, source, result, indices, *sizes))
        check(indices, winners)
        ok(backward[float, np.int64](ctx, None, None, indices, gradient, dx, *sizes))
        check(dx, x.grad)
        ok(backward(ctx, source, result, None, gradient, dx, *sizes))
    else:
        ok(forward(ctx, source, result, *sizes))
        ok(backward(ctx, *[source, result] * (name == "avg_pool2d"), gradient, dx, *sizes))
    check(result, y)
    check(dx, x.grad)


def test_global_average_of_many_planes(ctx):
    x, y = normal(np.random.default_rng(0), 19, 7, 7), malloc(19 * 4)
    ok(xdnn.adaptive_avg_pool2d(ctx, upload(x), y, 1, 19, 7, 7, 1, 1, True))
    assert_close(download(y, 19), x.mean((1, 2)))


def test_half_pools_round_once_and_write_the_max(ctx):
    x, y, y_max = upload([1, 2, -9, -4], np.float16), malloc(4), max_pointer(ctx, 0)
    ok(xdnn.avg_pool2d[np.float16](ctx, x, y, 1, 1, 2, 2, [1, 2], [1], [0], False, True, None, y_max))
    assert download(y, 2, np.float16).tolist() == [1.5, -6.5]
    assert (download(y_max, ctx.max_ptr_size()) == 6.5).all()


def test_int8_is_rescaled_only_with_both_maxes(ctx):
    x, y, sizes = upload([10, 20, 30, 44], np.int8), malloc(1), (1, 1, 2, 2, 1, 1, True)
    one, two = max_pointer(ctx, 1), max_pointer(ctx, 2)
    for maxima, want in [((), 26), ((one,), 26), ((one, two), 13)]:
        ok(xdnn.adaptive_avg_pool2d[np.int8](ctx, x, y, *sizes, *maxima))
        assert download(y, 1, np.int8) == want


def test_refusals(ctx):
    x, y, indices, window = malloc(64), malloc(64), malloc(64), ([3], [1], [0], True)
    assert xdnn.max_pool2d(ctx, x, y, None, 1, 1, 2, 2, *window) == 1
    assert "does not fit" in xpusim.last_error()
    assert xdnn.max_pool2d(ctx, x, y, indices, 1, 1, 1 << 16, 1 << 15, *window) == 1
    assert "32-bit index" in xpusim.last_error()
    assert xdnn.max_pool2d(ctx, x, y, None, 1, 1, 3, 3, *window, ld_out_c=2) == xdnn.Error_t.NOT_IMPLEMENT


@pytest.mark.parametrize("is_nchw", [True, False])
def test_im2col_and_col2im(ctx, is_nchw):
    x, window = normal(np.random.default_rng(0), 2, 3, 5, 7), ([2, 3], [1, 2], [1, 2], [2, 1])
    options = dict(zip(("kernel_size", "stride", "padding", "dilation"), window))
    unfolded = functional.unfold(torch.tensor(x), **options)
    want = unfolded.numpy().reshape(2, 3, 6, -1).transpose((0, 3, 1, 2) if is_nchw else (0, 3, 2, 1))
    order = (0, 1, 2, 3) if is_nchw else (0, 2, 3, 1)
    image, columns = upload(x.transpose(order)), malloc(want.nbytes)
    ok(xdnn.im2col(ctx, image, columns, *x.shape, *window, is_nchw))
    np.testing.assert_array_equal(download(columns, want.shape), want)
    ok(xdnn.col2im(ctx, columns, image, *x.shape, *window, is_nchw))
    want = functional.fold(unfolded, (5, 7), **options).numpy().transpose(order)
    assert_close(download(image, want.shape), want)
