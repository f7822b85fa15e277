"""Between boxes and what a network predicts of them. It computes in float64, so that `exp` rounds alike on any host."""

import math

import numpy as np

_MOST_GROWTH = math.log(1000 / 16)


def around(centres: np.ndarray, sizes: np.ndarray, pixel: int = 0) -> np.ndarray:
    """The boxes with these (x, y) centres and (width, height) sizes."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2 - pixel], -1)


def cut_to(boxes: np.ndarray, limits: np.ndarray | int) -> None:
    """Move the left and top edges up to 0, and the other two down to `limits`."""
    boxes[..., :2] = np.maximum(boxes[..., :2], 0)
    boxes[..., 2:] = np.minimum(boxes[..., 2:], limits)


@np.errstate(all="ignore")
def clip(boxes: np.ndarray, out: np.ndarray, height: float, width: float, pixel: int) -> None:
    out[:] = np.maximum(np.minimum(boxes, np.array([width, height] * 2, np.float32) - pixel), 0)


@np.errstate(all="ignore")
def encode(priors: np.ndarray, targets: np.ndarray, variances: np.ndarray | None, out: np.ndarray, pixel: int) -> None:
    """Each target against each prior. A target's centre, unlike a prior's, takes no account of `pixel`."""
    prior_centres, prior_sizes = _centres_and_sizes(priors, pixel)
    centres, sizes = _centres_and_sizes(targets[:, None], 0)
    deltas = np.concatenate(
        [(centres - prior_centres) / prior_sizes, np.log(np.abs((sizes + pixel) / prior_sizes))], -1
    )
    out[:] = deltas if variances is None else deltas / variances


@np.errstate(all="ignore")
def decode(
    priors: np.ndarray,
    deltas: np.ndarray,
    variances: np.ndarray | None,
    out: np.ndarray,
    pixel: int,
    most_growth: float = math.inf,
) -> None:
    """`priors` and `variances` broadcast against `deltas`."""
    centres, sizes = _centres_and_sizes(priors, pixel)
    deltas = deltas.astype(np.float64) * (1 if variances is None else variances)
    out[:] = around(centres + deltas[..., :2] * sizes, np.exp(np.minimum(deltas[..., 2:], most_growth)) * sizes, pixel)


def decode_proposals(
    priors: np.ndarray, deltas: np.ndarray, variances: np.ndarray, image: np.ndarray | None, out: np.ndarray, pixel: int
) -> None:
    """With an `image`, its height and width, the boxes are clipped to it."""
    decode(priors, deltas, variances, out, pixel, _MOST_GROWTH)
    if image is not None:
        clip(out, out, image[0], image[1], pixel)


@np.errstate(all="ignore")
def yolo(
    x: np.ndarray,
    images: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    anchors: np.ndarray,
    threshold: float,
    scale: float,
    bias: float,
    iou_share: float | None,
) -> None:
    """`boxes` is [n, anchors, h, w, 4], and `anchors` has each one's (width, height) in cells."""
    n, count, height, width, _ = boxes.shape
    fields = x[:, 0 if iou_share is None else count :].reshape(n, count, -1, height, width)
    confidence = _sigmoid(fields[:, :, 4])
    if iou_share is not None:
        confidence = confidence ** (1 - iou_share) * _sigmoid(x[:, :count]) ** iou_share
    kept = image, anchor, row, column = np.nonzero(~(confidence.astype(np.float32) < threshold))
    predictions, image_sizes = fields[image, anchor, :, row, column], images[image, ::-1].astype(np.float64)
    cell = image_sizes / (width, height)
    centres = np.stack([column, row], -1) + _sigmoid(predictions[:, :2]) * scale + bias
    found = around(centres * cell, np.exp(predictions[:, 2:4], dtype=np.float64) * anchors[anchor] * cell)
    cut_to(found, image_sizes - 1)
    boxes[:], scores[:] = 0, 0
    boxes[kept], scores[kept] = found, confidence[kept][:, None] * _sigmoid(predictions[:, 5:])


def _centres_and_sizes(boxes: np.ndarray, pixel: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = boxes[..., 2:].astype(np.float64) - boxes[..., :2] + pixel
    return boxes[..., :2] + sizes / 2, sizes


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values, dtype=np.float64))
