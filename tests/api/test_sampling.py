"""Resizing and sampling, against loops in NumPy and against PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import xpusim
from tests.reference import sampling as reference
from tests.support import assert_close, kinds, max_pointer, normal, ok
from xpusim import to_device, xdnn

sides, flags, seeds = st.integers(1, 12), st.booleans(), st.integers(0, 1 << 16)


def result_of(function, inputs, shape, *options, is_nchw=True, dtype=np.float32):
    """Of `function(ctx, *inputs, output, *options)`. The first input and the output are images, channels first here."""
    order = (0, 1, 2, 3) if is_nchw else (0, 2, 3, 1)
    with xpusim.simulate():
        y = xpusim.empty([shape[axis] for axis in order], dtype)
        pointers = map(to_device, [np.ascontiguousarray(inputs[0].transpose(order)), *inputs[1:]])
        ok(function(xdnn.Context(), *pointers, y, *options))
        return y.numpy().transpose(np.argsort(order))


def resized(x, size, method, mode, is_nchw=True):
    function, kind = (xdnn.bicubic_resize2d, []) if method == "cubic" else (xdnn.interpolate2d, [method == "nearest"])
    options = *x.shape, *size, *kind, mode, is_nchw
    return result_of(function, [x], (*x.shape[:2], *size), *options, is_nchw=is_nchw, dtype=x.dtype)


@pytest.mark.parametrize(
    ("method", "mode"), [*itertools.product(["linear", "cubic"], range(3)), ("nearest", 0), ("nearest", 2)]
)
@settings(max_examples=15)
@given(st.tuples(sides, sides), st.tuples(sides, sides), flags)
def test_resizing_and_its_gradient(method, mode, image, size, is_nchw):
    rng = np.random.default_rng(0)
    x, dy = normal(rng, 2, 3, *image), normal(rng, 2, 3, *size)
    rows, columns = (reference.resizing_matrix(method, mode, *pair) for pair in zip(image, size))
    assert_close(resized(x, size, method, mode, is_nchw), rows @ x @ columns.T)
    if method != "cubic":
        options = *x.shape, *size, method == "nearest", mode, is_nchw
        assert_close(
            result_of(xdnn.interpolate2d_grad, [dy], x.shape, *options, is_nchw=is_nchw), rows.T @ dy @ columns
        )


@pytest.mark.parametrize("size", [(61, 100), (9, 70), (1, 1)])
@pytest.mark.parametrize(("method", "mode"), [("linear", 0), ("linear", 1), ("cubic", 0), ("cubic", 1), ("nearest", 2)])
def test_resizing_is_pytorchs(method, mode, size):
    x = normal(np.random.default_rng(0), 2, 3, 26, 82)
    options = {} if method == "nearest" else {"mode": f"bi{method}", "align_corners": mode == 0}
    assert_close(
        resized(x, size, method, mode), torch.nn.functional.interpolate(torch.tensor(x), size, **options).numpy()
    )


def test_the_nearest_pixel_is_copied_whatever_it_holds():
    x = np.array([np.inf, -0.0, np.nan, 65504], np.float16).reshape(1, 1, 2, 2)
    assert resized(x, (4, 6), "nearest", 2).tobytes() == x.repeat(2, 2).repeat(3, 3).tobytes()


def test_int8_is_rescaled_between_its_maxima(ctx):
    x, y = to_device(np.array([-120, 120], np.int8)), xpusim.empty([5], np.int8)
    sizes = 1, 1, 1, 2, 1, 5, False, 0, True
    ok(xdnn.interpolate2d(ctx, x, y, *sizes))
    assert y.numpy().tolist() == [-120, -60, 0, 60, 120]
    ok(xdnn.interpolate2d(ctx, x, y, *sizes, max_pointer(ctx, 1), max_pointer(ctx, 2)))
    assert y.numpy().tolist() == [-60, -30, 0, 30, 60]


@pytest.mark.parametrize(("is_nearest", "align_corners", "padding"), list(itertools.product([0, 1], [0, 1], range(3))))
@settings(max_examples=8)
@given(st.tuples(sides, sides), flags, seeds)
def test_grid_sample_is_pytorchs(is_nearest, align_corners, padding, image, is_nchw, seed):
    rng = np.random.default_rng(seed)
    x, grid = normal(rng, 2, 3, *image), 2 * normal(rng, 2, 30, 40, 2)
    grid[0, 0, :4] = [[-1, -1], [1, 1], [-1, 1], [1, -1]]
    modes = "nearest" if is_nearest else "bilinear", ["zeros", "border", "reflection"][padding], bool(align_corners)
    want = torch.nn.functional.grid_sample(torch.tensor(x), torch.tensor(grid), *modes).numpy()
    options = *x.shape, 30, 40, is_nearest, align_corners, padding, is_nchw
    assert_close(result_of(xdnn.grid_sample, [x, grid], want.shape, *options, is_nchw=is_nchw), want)


def aligned(x, boxes, lod, bins, scale, samples, is_aligned, is_nchw=True):
    def call(ctx, image, y):
        pointers = image, y, to_device(boxes), to_device(np.array(lod, np.int32))
        return xdnn.roi_align(ctx, *pointers, *x.shape, len(boxes), *bins, scale, samples, is_nchw, int(is_aligned))

    return result_of(call, [x], (len(boxes), x.shape[1], *bins), is_nchw=is_nchw)


@settings(max_examples=30)
@given(st.tuples(sides, sides), st.sampled_from([-1, 0, 1, 3]), flags, flags, seeds)
def test_roi_align(image, samples, is_aligned, is_nchw, seed):
    rng = np.random.default_rng(seed)
    x, corners = normal(rng, 3, 2, *image), rng.uniform(-8, 12, (4, 2))
    boxes = np.hstack([corners, corners + rng.uniform(-2, 24, (4, 2))]).astype(np.float32)
    want = [reference.roi_align(x[at], box, (2, 3), 0.5, samples, is_aligned) for at, box in zip([0, 2, 2, 2], boxes)]
    assert_close(aligned(x, boxes, [0, 1, 1, 4], (2, 3), 0.5, samples, is_aligned, is_nchw), np.array(want))


def test_a_box_far_larger_than_the_image_costs_only_the_samples_on_it():
    side = 1 << 22
    y = aligned(
        np.ones((1, 1, 3, 3), np.float32), np.float32([[-side, -side, side, side]]), [0, 1], (1, 1), 1, 0, False
    )
    assert y.item() == (4 / (2 * side)) ** 2  # Each way, the samples at -0.5, 0.5, 1.5 and 2.5.


@pytest.mark.parametrize(("lod", "problem"), [([0, 1, 3], "to yn, which is 2"), ([0, 3, 2], "lod[2] is 2, less than")])
def test_roi_align_checks_its_offsets(sim, ctx, lod, problem):
    x, boxes, y = to_device(np.ones(8, np.float32)), to_device(np.ones(8, np.float32)), xpusim.empty([2], np.float32)
    assert xdnn.roi_align(ctx, x, y, boxes, to_device(np.int32(lod)), 2, 1, 2, 2, 2, 1, 1, 1.0, 2, True) == 1
    assert kinds(sim) == ["out-of-bounds"] and problem in xpusim.last_error()


@pytest.mark.parametrize(
    ("groups", "deformable_groups", "stride", "pad", "dilation", "tgemm", "tolerance"),
    [
        (1, 1, (1, 1), (1, 0), (1, 1), np.float32, 1e-5),
        (2, 3, (2, 1), (0, 2), (1, 2), np.int32, 1e-5),
        (3, 2, (1, 2), (3, 1), (2, 1), np.int16, 2e-4),
    ],
)
def test_deformable_conv(groups, deformable_groups, stride, pad, dilation, tgemm, tolerance):
    rng, ksize = np.random.default_rng(0), (3, 2)
    size = [(s + 2 * p - d * (k - 1) - 1) // t + 1 for s, p, d, k, t in zip((5, 6), pad, dilation, ksize, stride)]
    x, weight = normal(rng, 2, 6, 5, 6), normal(rng, 12, 6 // groups, *ksize)
    offset, mask = (
        2 * normal(rng, 2, deformable_groups, *ksize, 2, *size),
        normal(rng, 2, deformable_groups, *ksize, *size),
    )
    want = reference.deformable_conv(x, weight, offset, mask, stride, pad, dilation)
    options = *x.shape, 12, ksize, stride, pad, dilation, groups, deformable_groups, None, None, None, True
    function = xdnn.deformable_conv[float, float, float, tgemm]
    assert_close(result_of(function, [x, weight, offset, mask], want.shape, *options), want, tolerance)


@settings(max_examples=30)
@given(st.integers(0, 5), st.sampled_from([1, 3]), st.integers(1, 3), st.integers(1, 2), st.integers(0, 3))
def test_correlation(pad, patch, stride, step, reach):
    x, y = normal(np.random.default_rng(0), 2, 2, 3, 9, 10)
    want = reference.correlation(x, y, pad, patch, stride, step, reach)
    assert_close(result_of(xdnn.correlation, [x, y], want.shape, *x.shape, pad, patch, stride, step, reach, 0), want)


def test_results_do_not_depend_on_the_thread_count():
    rng = np.random.default_rng(0)
    x, grid, corners = normal(rng, 1, 7, 90, 110), normal(rng, 1, 150, 170, 2), rng.uniform(0, 50, (99, 2))
    boxes = np.hstack([corners, 2 * corners]).astype(np.float32)

    def results(threads):
        with xpusim.simulate(threads=threads):
            return [
                resized(x, (150, 170), "cubic", 1),
                result_of(xdnn.interpolate2d_grad, [x], (1, 7, 80, 100), 1, 7, 80, 100, 90, 110, False, 0, True),
                result_of(xdnn.grid_sample, [x, grid], (1, 7, 150, 170), *x.shape, 150, 170, False, False, 2, True),
                aligned(x, boxes, [0, 99], (7, 7), 1, 0, True),
                result_of(xdnn.correlation, [x, x], (1, 9, 90, 110), *x.shape, 1, 1, 1, 1, 1, 1),
            ]

    for alone, shared in zip(results(1), results(3)):
        assert alone.tobytes() == shared.tobytes()


@pytest.mark.parametrize(
    ("name", "options", "code", "reason"),
    [
        ("interpolate2d", (False, 3, True), xdnn.INVALID_PARAM, "must be 0, 1 or 2"),
        ("interpolate2d", (True, 1, True), xdnn.NOT_IMPLEMENT, "nearest pixel"),
        ("interpolate2d", (False, 1, False, None, None, 2), xdnn.NOT_IMPLEMENT, "ld_out_c"),
        ("bicubic_resize2d", (1, True, 2.0, 2.0), xdnn.NOT_IMPLEMENT, "scale_h"),
    ],
)
def test_refused_ways_of_resizing(ctx, name, options, code, reason):
    x, y = to_device(np.ones(4, np.float32)), xpusim.empty([16], np.float32)
    assert getattr(xdnn, name)(ctx, x, y, 1, 1, 2, 2, 4, 4, *options) == code and reason in xpusim.last_error()
