"""Boxes, and what a detector predicts of them. A box is (left, top, right, bottom).

With `pixel_offset`, or without `normalized`, a box includes its last row and column: its width is right - left + 1.
Deltas are (x, y, width, height): a shift of the centre in sizes of the prior box, and the logarithm of the growth.
"""

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    In,
    Operand,
    OptionalIn,
    Out,
    Real,
    Recipe,
    Shape,
    Size,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TID, T
from xpusim.kernels import boxes as kernels

_CODING_OPERATIONS = 6
"""An estimate of the vector operations for each element of the result."""


def _variances(of_each: OptionalIn[T], of_all: OptionalIn[T], **priors: int | tuple[int, ...]) -> Operand[T]:
    """The variances to use: those of each prior box if they are given, or else the four that all share."""
    (of_all.ignores if of_each else of_all.reads)(edges=4)
    return of_each.reads(**priors, edges=4) or of_all


# fmt: off


@operator({T: FLOATS})
def clip_box_to_image(
    boxes: In[T], clipped_boxes: Out[T], n_boxes: Size, h: Size, w: Size, pixel_offset: bool = True
) -> Recipe:
    """Bring every edge within an image of h x w pixels."""
    clipped_boxes.writes(n_boxes=n_boxes, edges=4).may_coincide_with(boxes.reads(n_boxes=n_boxes, edges=4))
    return Recipe(vector_work(2 * boxes.size), kernels.clip, boxes, clipped_boxes, h, w, int(pixel_offset))


@operator({T: FLOATS})
def box_decoder(
    prior_box: In[T], prior_box_var: In[T], target_box: In[T], proposals: Out[T], n_boxes: Size,
    normalized: bool, clip: bool = False, im_info: OptionalIn[T] = NULL,
) -> Recipe:
    """Apply `target_box` x `prior_box_var`, as deltas, to each prior box. None grows more than 62.5 times.

    `clip` then brings it within the image, whose height and width are in `im_info`.
    """
    for operand in (prior_box, prior_box_var, target_box):
        operand.reads(n_boxes=n_boxes, edges=4)
    (im_info.required().reads if clip else im_info.ignores)(sides=2)
    proposals.writes(n_boxes=n_boxes, edges=4)
    work, pixel = vector_work((_CODING_OPERATIONS + 2 * clip) * proposals.size), int(not normalized)
    return Recipe(work, kernels.decode_proposals, prior_box, target_box, prior_box_var, im_info, proposals, pixel)


@operator({T: FLOATS})
def box_coder_encoder(
    prior_box: In[T], target_box: In[T], prior_box_var: OptionalIn[T], variance: OptionalIn[T], output: Out[T],
    row: Size, col: Size, normalized: bool = True,
) -> Recipe:
    """The deltas, [row, col, 4], of each of `row` target boxes from each of `col` prior boxes.

    They are divided by `prior_box_var`, which has four numbers for each prior box, or else by the four of `variance`.
    """
    prior_box.reads(col=col, edges=4)
    target_box.reads(row=row, edges=4)
    output.writes(row=row, col=col, edges=4)
    work, variances = vector_work(_CODING_OPERATIONS * output.size), _variances(prior_box_var, variance, col=col)
    return Recipe(work, kernels.encode, prior_box, target_box, variances, output, int(not normalized))


@operator({T: FLOATS})
def box_coder_decoder(
    prior_box: In[T], target_box: In[T], prior_box_var: OptionalIn[T], variance: OptionalIn[T], output: Out[T],
    row: Size, col: Size, axis: int = 0, normalized: bool = True,
) -> Recipe:
    """The boxes for the deltas in `target_box`, [row, col, 4], times variances as in `box_coder_encoder`.

    There is a prior box for each column if `axis` is 0, and for each row if it is 1.
    """
    require(axis in (0, 1), f"axis is {axis}; it must be 0 or 1")
    priors = (row, 1) if axis else col
    prior_box.reads(priors=priors, edges=4)
    target_box.reads(row=row, col=col, edges=4)
    output.writes(row=row, col=col, edges=4)
    work, variances = vector_work(_CODING_OPERATIONS * output.size), _variances(prior_box_var, variance, priors=priors)
    return Recipe(work, kernels.decode, prior_box, target_box, variances, output, int(not normalized))


@operator({T: FLOATS, TID: INDICES})
def yolo_box(
    x: In[T], img_size: In[TID], boxes: Out[T], scores: Out[T], n: Size, h: Size, w: Size,
    anchors: Shape, anchor_num: Size, class_num: Size, conf_thresh: Real, downsample_ratio: Size,
    scale: float = 1.0, bias: float = 0.0, score_transpose: bool = False,
    iou_aware: bool = False, iou_aware_factor: float = 0.5,
) -> Recipe:
    """Decode a YOLOv3 head, [n, anchor_num, 5 + class_num, h, w], into clipped boxes and their class scores.

    `img_size` has each image's height and width, and `anchors` each anchor's width and height. A confidence below
    `conf_thresh` gives zeros. With `iou_aware`, each image starts with one more channel for each anchor.
    """
    if score_transpose:
        raise not_implemented("score_transpose is not implemented")
    require(len(anchors) == 2 * anchor_num, f"anchors has {len(anchors)} values, but anchor_num is {anchor_num}")
    x.reads(n=n, channels=anchor_num * (5 + class_num + iou_aware), h=h, w=w)
    img_size.reads(n=n, sides=2)
    boxes.writes(n=n, anchor_num=anchor_num, h=h, w=w, edges=4)
    scores.writes(n=n, anchor_num=anchor_num, h=h, w=w, class_num=class_num)
    options = np.reshape(anchors, (-1, 2)) / downsample_ratio, conf_thresh, scale, bias
    work, iou_share = vector_work(_CODING_OPERATIONS * x.size), iou_aware_factor if iou_aware else None
    return Recipe(work, kernels.yolo, x, img_size, boxes, scores, *options, iou_share)
