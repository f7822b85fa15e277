"""Chooses among boxes. Sizes and overlaps are compared in float32, as Paddle compares them."""

from typing import NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.vector import read


class Suppression(NamedTuple):
    """A count that is negative sets no limit."""

    background: int
    least_score: float
    most_candidates: int
    most_overlap: float
    decay: float
    most_kept: int
    pixel: int


@np.errstate(all="ignore")
def keep_large(
    boxes: np.ndarray, image: np.ndarray | None, kept: np.ndarray, count: np.ndarray, least: float, pixel: int
) -> int:
    """With an `image`, its height, width and perhaps the scale that sizes are divided by, centres must be within it."""
    spans = boxes[:, 2:] - boxes[:, :2]
    sizes = (spans / image[2] if image is not None and len(image) > 2 else spans) + pixel
    is_kept = sizes >= least
    if image is not None:
        is_kept &= boxes[:, :2] + (spans + pixel) / 2 <= image[1::-1]
    return _deliver(np.flatnonzero(is_kept.all(1)), kept, count)


def suppress_sorted(boxes: np.ndarray, kept: np.ndarray, count: np.ndarray, most_overlap: float, pixel: int) -> int:
    return _deliver(_survivors(boxes, most_overlap, 1, pixel), kept, count)


def detect(boxes: np.ndarray, scores: np.ndarray, rules: Suppression, by_score: bool) -> tuple[np.ndarray, np.ndarray]:
    """The class and the position of each detection in one image, given [classes, boxes, 4] and [classes, boxes].

    They come by class, and within it by score or else by position.
    """
    found = []
    for label, class_scores in enumerate(scores):
        candidates = np.flatnonzero((class_scores > rules.least_score) & (label != rules.background))
        candidates = candidates[_best(class_scores[candidates], rules.most_candidates)]
        kept = candidates[_survivors(boxes[label, candidates], rules.most_overlap, rules.decay, rules.pixel)]
        found.append(kept if by_score else np.sort(kept))
    labels, positions = np.repeat(np.arange(len(found)), list(map(len, found))), np.concatenate(found)
    best = np.sort(_best(scores[labels, positions], rules.most_kept))
    return labels[best], positions[best]


def _best(scores: np.ndarray, most: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[: most if most >= 0 else None]


def _deliver(positions: np.ndarray, kept: np.ndarray, count: np.ndarray) -> int:
    kept[: len(positions)], count[:] = positions, np.array(len(positions))
    return len(positions)


@np.errstate(all="ignore")
def _survivors(boxes: np.ndarray, most_overlap: float, decay: float, pixel: int) -> np.ndarray:
    spans = boxes[:, 2:] - boxes[:, :2]
    areas = np.where((spans < 0).any(1), np.float32(0), (spans + pixel).prod(1))
    fields, is_kept = np.empty((5, len(boxes)), np.float32), np.zeros(len(boxes), bool)
    fields[:4], fields[4] = boxes.T, areas
    _suppress(fields, is_kept, *np.array([most_overlap, decay, pixel], np.float32))
    return np.flatnonzero(is_kept)


@inline
def _overlap(fields: np.ndarray, one: int, other: int, pixel: np.float32) -> np.float32:
    """Intersection over union."""
    count = fields.shape[1]
    top, right, bottom, area = count, 2 * count, 3 * count, 4 * count
    width = min(read(fields, right + one), read(fields, right + other)) - max(read(fields, one), read(fields, other))
    height = min(read(fields, bottom + one), read(fields, bottom + other))
    height -= max(read(fields, top + one), read(fields, top + other))
    shared = (width + pixel) * (height + pixel)
    ratio = shared / (read(fields, area + one) + read(fields, area + other) - shared)
    return np.float32(0) if (width < 0) | (height < 0) else ratio


@kernel
def _suppress(
    fields: np.ndarray, is_kept: np.ndarray, most_overlap: np.float32, decay: np.float32, pixel: np.float32
) -> None:
    """`fields` has a row for each edge and one for the areas. Survivors are packed at its start."""
    survivors = 0
    for box in range(len(is_kept)):
        rivals = 0
        for other in range(survivors):
            rivals += not _overlap(fields, box, other, pixel) <= most_overlap
        if not rivals:
            is_kept[box] = True
            for field in range(len(fields)):
                fields[field, survivors] = fields[field, box]
            survivors += 1
            if decay < 1 and most_overlap > 0.5:
                most_overlap *= decay
