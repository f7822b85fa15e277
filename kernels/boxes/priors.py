"""Fixed boxes around each cell of a feature map. Every output is [h, w, boxes, 4], and every pair is (x, y)."""

from collections.abc import Sequence

import numpy as np

from xpusim.kernels.boxes.coding import around, cut_to

Numbers = Sequence[float] | np.ndarray


def is_square(ratios: np.ndarray) -> np.ndarray:
    return np.abs(ratios - 1) < 1e-6


@np.errstate(all="ignore")
def anchors(out: np.ndarray, ratios: Numbers, sizes: Numbers, strides: Numbers, offset: float) -> None:
    """A ratio is height over width. Faster R-CNN rounds a cell's box to whole pixels before it scales it."""
    ratio, stride = np.array(ratios, np.float32), np.array(strides, np.float32)
    widths = _round_half_up(np.sqrt(stride.prod() / ratio))
    cell_boxes = np.stack([widths, _round_half_up(widths * ratio)], -1).astype(np.float64)
    extents = cell_boxes[:, None] * np.array(sizes)[:, None] / stride
    out[:] = around(_cells(out) * stride + offset * (stride - 1.0), extents.reshape(-1, 2) - 1)


@np.errstate(all="ignore")
def priors(
    out: np.ndarray,
    ratios: np.ndarray,
    min_sizes: np.ndarray,
    max_sizes: np.ndarray,
    image: Numbers,
    step: Numbers,
    offset: float,
    clips: bool,
    squares_first: bool,
) -> None:
    """A ratio is width over height. Each min size has a box for each ratio, and a square for its max size."""
    if squares_first:
        ratios = ratios[np.argsort(~is_square(ratios), kind="stable")]
    sizes = min_sizes[:, None, None] * _unit_boxes(ratios)
    if len(max_sizes):
        larger = np.sqrt(min_sizes.astype(np.float64) * max_sizes)
        sizes = np.insert(sizes, 1 if squares_first else len(ratios), larger[:, None], axis=1)
    boxes = around((_cells(out) + offset) * step, sizes.reshape(-1, 2)) / np.tile(image, 2)
    out[:] = boxes.clip(0, 1) if clips else boxes


@np.errstate(all="ignore")
def density_priors(
    out: np.ndarray,
    sizes: Numbers,
    ratios: Numbers,
    densities: Sequence[int],
    image: Numbers,
    step: Numbers,
    offset: float,
    clips: bool,
) -> None:
    """Each size and ratio has a square of boxes, `density` on a side and a whole number of pixels apart."""
    span = np.trunc(np.array(step, np.float32).mean())
    in_cell = []
    for size, density in zip(sizes, densities):
        shifts = (np.arange(density) + 0.5) * np.trunc(span / density) - span / 2
        centres = np.stack(np.meshgrid(shifts, shifts), -1).reshape(-1, 2)
        in_cell.append(around(centres, size * _unit_boxes(ratios)[:, None]).reshape(-1, 4))
    boxes = (np.tile((_cells(out) + offset) * step, 2) + np.concatenate(in_cell)) / np.tile(image, 2)
    cut_to(boxes, 1)
    out[:] = boxes.clip(0, 1) if clips else boxes


def _cells(out: np.ndarray) -> np.ndarray:
    """[h, w, 1, 2]"""
    return np.stack(np.meshgrid(np.arange(out.shape[1]), np.arange(out.shape[0])), -1)[:, :, None]


def _unit_boxes(ratios: Numbers) -> np.ndarray:
    """The sizes of boxes whose area is 1."""
    widths = np.sqrt(ratios, dtype=np.float64)
    return np.stack([widths, 1 / widths], -1)


def _round_half_up(values: np.ndarray) -> np.ndarray:
    return np.floor(values + np.float32(0.5))
