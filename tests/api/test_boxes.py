"""Detection operators, against loops over single boxes."""

import ctypes
import itertools
import math

import numpy as np
import pytest

import xpusim
from tests.reference import boxes as reference
from tests.support import assert_close, download, kinds, normal, ok
from xpusim import empty, to_device, xdnn

pixels = pytest.mark.parametrize("pixel", [0, 1])


def some_boxes(rng, *shape):
    corners = rng.uniform(-5, 30, (*shape, 2))
    return np.concatenate([corners, corners + rng.uniform(1, 25, (*shape, 2))], -1).astype(np.float32)


def pointers(*arrays):
    return [None if each is None else to_device(np.asarray(each, np.float32)) for each in arrays]


def floats(*shape):
    return empty(shape, np.float32)


@pixels
def test_clipping_in_place(ctx, pixel):
    (boxes,) = pointers([[-3, 4, 35, 25], [31, -1, 12, 19.5]])
    ok(xdnn.clip_box_to_image(ctx, boxes, boxes, 2, 20, 30, pixel))
    assert boxes.numpy().tolist() == [[0, 4, 30 - pixel, 20 - pixel], [30 - pixel, 0, 12, 19 if pixel else 19.5]]


@pixels
@pytest.mark.parametrize("clips", [False, True])
def test_box_decoder(ctx, pixel, clips):
    rng = np.random.default_rng(0)
    priors, variances, deltas, out = (
        some_boxes(rng, 20),
        rng.uniform(0.5, 1, (20, 4)),
        normal(rng, 20, 4),
        floats(20, 4),
    )
    deltas[0, 2] = 30
    ok(xdnn.box_decoder(ctx, *pointers(priors, variances, deltas), out, 20, not pixel, clips, *pointers([20, 30])))
    want = np.array([reference.decode(*pair, pixel, 62.5) for pair in zip(priors, deltas * variances)])
    assert_close(out.numpy(), want.clip(0, np.array([30, 20, 30, 20]) - pixel) if clips else want, 1e-6)


@pixels
@pytest.mark.parametrize(("has_own", "has_shared"), list(itertools.product([False, True], repeat=2)))
def test_box_coders(ctx, pixel, has_own, has_shared):
    rng = np.random.default_rng(0)
    priors, targets, own, shared = (
        some_boxes(rng, 5),
        some_boxes(rng, 3),
        rng.uniform(0.1, 1, (5, 4)),
        [0.1, 0.2, 0.3, 0.4],
    )
    variances = pointers(own if has_own else None, shared if has_shared else None)
    factors, encoded = np.broadcast_to(own if has_own else shared if has_shared else 1, (5, 4)), floats(3, 5, 4)
    ok(xdnn.box_coder_encoder(ctx, *pointers(priors, targets), *variances, encoded, 3, 5, not pixel))
    deltas = encoded.numpy()
    want = np.array([[reference.decode(*pair, pixel) for pair in zip(priors, row * factors)] for row in deltas])
    # Paddle's coders are each other's inverse but for half a pixel.
    assert_close(want, np.broadcast_to(targets[:, None] - pixel / 2, want.shape))
    for axis in (0, 1):
        given = np.ascontiguousarray(deltas.swapaxes(0, axis))
        out = floats(*given.shape)
        ok(xdnn.box_coder_decoder(ctx, *pointers(priors, given), *variances, out, *given.shape[:2], axis, not pixel))
        assert_close(out.numpy(), want.swapaxes(0, axis))


@pytest.mark.parametrize("iou_aware", [False, True])
def test_yolo_box(ctx, iou_aware):
    (n, h, w), anchors, images = (2, 3, 4), [10, 13, 50, 30], [[90, 120], [200, 100]]
    x = normal(np.random.default_rng(0), n, 2 * (8 + iou_aware), h, w)
    boxes, scores = floats(n, 2, h, w, 4), floats(n, 2, h, w, 3)
    options = n, h, w, anchors, 2, 3, 0.4, 16, 1.25, -0.125, False, iou_aware, 0.25
    ok(xdnn.yolo_box(ctx, to_device(x), to_device(np.int32(images)), boxes, scores, *options))
    want_boxes, want_scores, sigmoid = np.zeros(boxes.shape), np.zeros(scores.shape), 1 / (1 + np.exp(-x))
    for at in np.ndindex(n, 2, h, w):
        image, anchor, row, column = at
        (height, width), first = images[image], 2 * iou_aware + 8 * anchor
        raw, odds = x[image, first : first + 8, row, column], sigmoid[image, first : first + 8, row, column]
        confidence = odds[4] ** 0.75 * sigmoid[at] ** 0.25 if iou_aware else odds[4]
        if confidence >= 0.4:
            left, top, right, bottom = reference.centred(
                (column + odds[0] * 1.25 - 0.125) * width / w,
                (row + odds[1] * 1.25 - 0.125) * height / h,
                math.exp(raw[2]) * anchors[2 * anchor] * width / (16 * w),
                math.exp(raw[3]) * anchors[2 * anchor + 1] * height / (16 * h),
            )
            want_boxes[at] = max(left, 0), max(top, 0), min(right, width - 1), min(bottom, height - 1)
            want_scores[at] = confidence * odds[5:]
    assert_close(boxes.numpy(), want_boxes)
    assert_close(scores.numpy(), want_scores)


def test_anchors_are_those_of_faster_rcnn(ctx):
    anchors = floats(2, 3, 6, 4)
    ok(xdnn.anchor_generator(ctx, anchors, 2, 3, [0.5, 1, 2], [128, 256], [16, 16], 0.5))
    first_cell = [[-84, -40], [-176, -88], [-56, -56], [-120, -120], [-36, -80], [-80, -168]]
    for row, column in np.ndindex(2, 3):
        want = np.hstack([first_cell, 15 - np.array(first_cell)]) + [16 * column, 16 * row] * 2
        np.testing.assert_array_equal(anchors.numpy()[row, column], want)


def test_anchor_strides_are_across_and_then_down(ctx):
    anchors = floats(2, 2, 1, 4)
    ok(xdnn.anchor_generator(ctx, anchors, 2, 2, [1], [32], [16, 4], 0))
    assert anchors.numpy()[1, 1, 0].tolist() == reference.centred(16, 4, 15, 63)


@pytest.mark.parametrize(
    ("max_sizes", "squares_first", "clips"), list(itertools.product([[], [9, 20]], [0, 1], [0, 1]))
)
def test_prior_boxes(ctx, max_sizes, squares_first, clips):
    ratios, min_sizes, want = [2, 1, 0.5], [4, 12], []
    for row, column, (at, size) in itertools.product(range(2), range(3), enumerate(min_sizes)):
        sizes = [(size * ratio**0.5, size / ratio**0.5) for ratio in ratios]
        larger = [(math.sqrt(size * max_sizes[at]),) * 2] if max_sizes else []
        for each in [sizes[1], *larger, sizes[0], sizes[2]] if squares_first else sizes + larger:
            want.append(reference.centred((column + 0.25) * 11, (row + 0.25) * 7, *each))
    want, boxes = np.array(want) / [30, 20, 30, 20], floats(len(want), 4)
    ok(xdnn.gen_prior_box(ctx, boxes, ratios, min_sizes, max_sizes, 2, 3, 20, 30, 0.25, 7, 11, clips, squares_first))
    assert_close(boxes.numpy(), want.clip(0, 1) if clips else want)


@pytest.mark.parametrize(("steps", "clips"), [((0, 0), False), ((25, 8), False), ((25, 8), True)])
def test_density_prior_boxes(ctx, steps, clips):
    (step_w, step_h), want = steps if all(steps) else (10, 13), []
    span = int((step_w + step_h) / 2)
    for row, column, (size, density), ratio in itertools.product(range(2), range(3), [(4, 3), (16, 1)], [1, 2]):
        for down, across in np.ndindex(density, density):
            x = (column + 0.5) * step_w - span / 2 + (across + 0.5) * (span // density)
            y = (row + 0.5) * step_h - span / 2 + (down + 0.5) * (span // density)
            left, top, right, bottom = reference.centred(x, y, size * ratio**0.5, size / ratio**0.5)
            want.append([max(left / 30, 0), max(top / 26, 0), min(right / 30, 1), min(bottom / 26, 1)])
    boxes = floats(len(want), 4)
    ok(xdnn.density_prior_box(ctx, boxes, 26, 30, 2, 3, [4, 16], [1, 2], [3, 1], *steps, 0.5, clips))
    assert_close(boxes.numpy(), np.clip(want, 0, 1) if clips else np.array(want))


@pixels
@pytest.mark.parametrize("is_scale", [False, True])
def test_remove_small_boxes(ctx, pixel, is_scale):
    boxes, index, count = some_boxes(np.random.default_rng(0), 80), empty([80], np.int32), empty([1], np.int32)
    image = [25, 30, 2] if is_scale else [25, 30]
    ok(xdnn.remove_small_boxes(ctx, *pointers(boxes, image), index, count, 80, 6, is_scale, pixel))
    want = [
        at
        for at, (left, top, right, bottom) in enumerate(boxes)
        if min(right - left, bottom - top) / (2 if is_scale and pixel else 1) + pixel >= 6
        and (not pixel or ((left + right + 1) / 2 <= 30 and (top + bottom + 1) / 2 <= 25))
    ]
    assert download(index.ptr, count.numpy().item(), np.int32).tolist() == want


@pixels
@pytest.mark.parametrize("threshold", [0, 0.3, 0.7])
def test_sorted_nms(ctx, pixel, threshold):
    boxes, index, count = some_boxes(np.random.default_rng(0), 150), empty([150], np.int32), ctypes.c_int(-1)
    boxes[3] = boxes[3, ::-1]
    ok(xdnn.sorted_nms(ctx, to_device(boxes), index, count, 150, threshold, pixel))
    assert download(index.ptr, count.value, np.int32).tolist() == reference.suppress(
        boxes, range(150), threshold, pixel
    )


def test_positions_past_the_count_stay_unwritten(sim, ctx):
    (boxes,), index, count = pointers([[0, 0, 9, 9]] * 3), empty([3], np.int32), ctypes.c_int()
    ok(xdnn.sorted_nms(ctx, boxes, index, count, 3, 0.5))
    ok(xdnn.gather(ctx, boxes, index, floats(3, 4), [3, 4], count.value, 0))
    assert xdnn.gather(ctx, boxes, index, floats(3, 4), [3, 4], 2, 0) == 1 and kinds(sim) == ["uninitialized-read"]


@pytest.mark.parametrize("is_lod", [False, True])
@pytest.mark.parametrize(
    ("top_k", "least", "keep", "threshold", "background", "pixel", "eta"),
    [(-1, 0.25, -1, 0.3, 0, 0, 1), (12, 0.125, 9, 0.2, -1, 1, 1), (30, 0, 70, 0.7, 2, 1, 0.6), (5, 2, 5, 0.5, 0, 0, 1)],
)
def test_multiclass_nms(ctx, is_lod, top_k, least, keep, threshold, background, pixel, eta):
    rng, counts = np.random.default_rng(0), [25, 0, 35] if is_lod else [30] * 3
    boxes = some_boxes(rng, 60, 4) if is_lod else some_boxes(rng, 3, 30)
    scores = rng.random((60, 4) if is_lod else (3, 4, 30), np.float32).round(1)  # Rounding makes ties.
    want, want_index, want_starts = [], [], [0]
    for image, (first, end) in enumerate(itertools.pairwise([0, *itertools.accumulate(counts)])):
        own_boxes = boxes[first:end].swapaxes(0, 1) if is_lod else np.array([boxes[image]] * 4)
        own_scores = scores[first:end].T if is_lod else scores[image]
        found = reference.detect(own_boxes, own_scores, top_k, least, keep, threshold, background, pixel, eta)
        for label, at in sorted(found) if is_lod else found:
            want += [label, own_scores[label, at], *own_boxes[label, at]]
            want_index.append((first + at) * 4 + label if is_lod else first + at)
        want_starts.append(len(want_index))
    results, sizes = ([7], [7], []), (3, 0 if is_lod else 30, 4, 6)
    options = top_k, least, keep, threshold, background, not pixel, eta, True, is_lod
    ok(xdnn.multiclass_nms(ctx, *pointers(boxes, scores), counts if is_lod else [], *results, *sizes, *options))
    assert results == (want, want_index, want_starts)


def test_a_timing_only_run_gives_the_most_detections_that_there_can_be():
    with xpusim.simulate(timing_only=True):
        inputs, results = pointers(np.zeros((2, 9, 4)), np.zeros((2, 3, 9))), ([], [], [])
        ok(xdnn.multiclass_nms(xdnn.Context(), *inputs, [], *results, 2, 9, 3, 6, 4, 0.1, 20, 0.5, 0, 1, 1.0, 1, 0))
    assert results == ([0] * 96, [0] * 16, [0, 8, 16])
