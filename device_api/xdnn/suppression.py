"""Choosing among boxes. Only as many positions are written as there are boxes that are kept.

The cost of non-maximum suppression is that of comparing every pair of candidates.
"""

import itertools
from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    HostList,
    HostOut,
    HostVector,
    In,
    Out,
    Real,
    Recipe,
    Size,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TID, T
from xpusim.kernels import boxes as kernels

_OVERLAP_OPERATIONS = 12
_DETECTION_WIDTH = 6


def _comparisons(candidates: int) -> int:
    return _OVERLAP_OPERATIONS * candidates * (candidates + 1) // 2


def _limited(count: int, most: int) -> int:
    return count if most < 0 else min(count, most)


# fmt: off


@operator({T: FLOATS, TID: INDICES})
def remove_small_boxes(
    boxes: In[T], im_info: In[T], index: Out[TID], n_keep: Out[TID], n_boxes: Size, min_size: Real,
    is_scale: bool = True, pixel_offset: bool = True,
) -> Recipe:
    """The positions, and the count, of the boxes that are at least `min_size` each way.

    With `pixel_offset`, a box's centre must also be within the height and width that `im_info` starts with, and
    `is_scale` divides its size by the scale that follows them.
    """
    boxes.reads(n_boxes=n_boxes, edges=4)
    (im_info.reads if pixel_offset else im_info.ignores)(values=3 if is_scale and pixel_offset else 2)
    index.writes(n_boxes=n_boxes).only_found()
    work = vector_work(3 * boxes.size)
    return Recipe(work, kernels.keep_large, boxes, im_info, index, n_keep.writes(count=1), min_size, int(pixel_offset))


@operator({T: FLOATS, TID: INDICES})
def sorted_nms(
    boxes: In[T], index: Out[TID], n_keep: HostOut, n_boxes: Size, iou_thres: Real, pixel_offset: bool = True
) -> Recipe:
    """Of boxes in order of merit, keep each whose intersection over union with none kept before exceeds `iou_thres`."""
    boxes.reads(n_boxes=n_boxes, edges=4)
    index.writes(n_boxes=n_boxes).only_found()
    work = vector_work(_comparisons(n_boxes))
    return Recipe(work, kernels.suppress_sorted, boxes, index, n_keep.at_most(n_boxes), iou_thres, int(pixel_offset))


@operator({T: ("float32",), TID: INDICES})
def multiclass_nms(
    bboxes: In[T], scores: In[T], rois_num: HostVector, out: HostList[T], out_index: HostList[TID],
    batch_starts: HostList[np.uint64], n: Size, b: int, class_num: Size, out_dim: Size,
    nms_topk: int, score_threshold: float, keep_top_k: int, nms_threshold: float, background_label: int,
    normalized: bool, nms_eta: float, return_index: bool, is_lod: bool,
) -> Recipe:
    """Paddle's operator: in each image, suppress within each class, and keep the `keep_top_k` best of what is left.

    `bboxes` is [n, b, 4] and `scores` [n, class_num, b]. With `is_lod` they are [boxes, class_num, 4] and
    [boxes, class_num], and image i has `rois_num[i]` of those boxes. `out` gets a class, a score and a box for each
    detection, `out_index` its place if `return_index`, and `batch_starts` the n + 1 offsets of the images' detections.
    """
    if out_dim != _DETECTION_WIDTH:
        raise not_implemented(f"out_dim is {out_dim}; polygons are not implemented, so it must be {_DETECTION_WIDTH}")
    if is_lod:
        require(len(rois_num) == n, f"rois_num has {len(rois_num)} values, but n is {n}")
        require(min(rois_num) >= 0 and any(rois_num), "rois_num must count some boxes, and none may be negative")
        bboxes.reads(boxes=sum(rois_num), class_num=class_num, edges=4)
        scores.reads(boxes=sum(rois_num), class_num=class_num)
    else:
        require(b > 0, f"b is {b}; it must be positive")
        bboxes.reads(n=n, b=b, edges=4)
        scores.reads(n=n, class_num=class_num, b=b)

    classes = class_num - (0 <= background_label < class_num)
    counts, repeats = (rois_num, 1) if is_lod else ((b,), n)
    candidates = [_limited(count, nms_topk) for count in counts]
    most = [_limited(classes * count, keep_top_k) for count in candidates]
    out.longest = lambda: [0] * (repeats * sum(most) * out_dim)
    out_index.longest = lambda: [0] * (repeats * sum(most) * return_index)
    batch_starts.longest = lambda: [0, *itertools.accumulate(most * repeats)]
    rules = kernels.Suppression(
        background_label, score_threshold, nms_topk, nms_threshold, nms_eta, keep_top_k, int(not normalized)
    )
    work = vector_work(scores.size + repeats * classes * sum(map(_comparisons, candidates)))
    results = out, out_index, batch_starts
    return Recipe(work, _detect, bboxes, scores, rois_num if is_lod else None, rules, return_index, *results)


def _detect(
    boxes: np.ndarray, scores: np.ndarray, counts: HostVector | None, rules: kernels.Suppression, gives_index: bool,
    out: Any, out_index: Any, batch_starts: Any,
) -> None:
    """Fill the three lists of `multiclass_nms`.

    Both input layouts first become three arrays for each image, indexed by class and box: its boxes, its scores, and
    the places that `out_index` reports.
    """
    if counts is None:
        places = np.arange(boxes.size // 4).reshape(len(boxes), 1, -1)
        shared = np.broadcast_to(boxes[:, None], (*scores.shape, 4))
        images = zip(shared, scores, np.broadcast_to(places, scores.shape))
    else:
        whole = boxes, scores, np.arange(scores.size).reshape(scores.shape)
        images = zip(*(np.split(each.swapaxes(0, 1), np.cumsum(counts[:-1], dtype=int), 1) for each in whole))
    rows, indices = [], []
    for image_boxes, image_scores, image_places in images:
        found = kernels.detect(image_boxes, image_scores, rules, by_score=counts is None)
        rows.append(np.column_stack([found[0].astype(np.float32), image_scores[found], image_boxes[found]]))
        indices.append(image_places[found])
    out[:] = np.concatenate(rows).ravel().tolist()
    out_index[:] = np.concatenate(indices).tolist() if gives_index else []
    batch_starts[:] = [0, *itertools.accumulate(map(len, rows))]
