"""The fixed boxes that detectors start from. Each output is [rows, columns, boxes in a cell, 4]."""

import numpy as np

from xpusim.device_api.declare import (
    Floats,
    HostArray,
    HostVector,
    OptionalHostArray,
    Out,
    Recipe,
    Size,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.kernels import boxes as kernels

_OPERATIONS = 4
"""An estimate of the vector operations for each element of the result."""


def _require_positive(**lists: Floats | np.ndarray) -> None:
    for name, values in lists.items():
        require(len(values), f"{name} is empty")
        for value in values:
            require(value > 0, f"{name} holds {value:g}; every value must be positive")


# fmt: off


@operator({T: FLOATS})
def anchor_generator(
    anchors: Out[T], h: Size, w: Size, aspect_ratios: Floats, anchor_sizes: Floats, strides: Floats, offset: float
) -> Recipe:
    """Faster R-CNN's anchors in pixels: each size for each ratio of height to width. `strides` is (across, down)."""
    _require_positive(aspect_ratios=aspect_ratios, anchor_sizes=anchor_sizes, strides=strides)
    require(len(strides) == 2, f"strides has {len(strides)} values; it needs 2")
    anchors.writes(h=h, w=w, anchors=len(aspect_ratios) * len(anchor_sizes), edges=4)
    work = vector_work(_OPERATIONS * anchors.size)
    return Recipe(work, kernels.anchors, anchors, aspect_ratios, anchor_sizes, strides, offset)


@operator({T: FLOATS})
def gen_prior_box(
    boxes: Out[T], aspect_ratios: HostArray[np.float32], min_sizes: HostArray[np.float32],
    max_sizes: OptionalHostArray[np.float32], height: Size, width: Size, im_height: Size, im_width: Size,
    offset: float, step_height: float, step_width: float, is_clip: bool, min_max_aspect_ratios_order: bool,
) -> Recipe:
    """SSD's prior boxes, as fractions of the image: for each min size, one for each ratio of width to height.

    `max_sizes`, unless empty, adds a square of side sqrt(min x max) to each. That comes last, or with
    `min_max_aspect_ratios_order` second, after the box of ratio 1.
    """
    _require_positive(aspect_ratios=aspect_ratios.values, min_sizes=min_sizes.values)
    if max_sizes:
        _require_positive(max_sizes=max_sizes.values)
        require(max_sizes.size == min_sizes.size, f"max_sizes has {max_sizes.size} values, not {min_sizes.size}")
    if min_max_aspect_ratios_order:
        squares = kernels.is_square(aspect_ratios.values).sum()
        require(squares == 1, f"aspect_ratios holds 1 {squares} times; min_max_aspect_ratios_order needs it once")
    boxes.writes(height=height, width=width, priors=aspect_ratios.size * min_sizes.size + max_sizes.size, edges=4)
    return Recipe(
        vector_work(_OPERATIONS * boxes.size), kernels.priors, boxes, aspect_ratios, min_sizes, max_sizes,
        (im_width, im_height), (step_width, step_height), offset, is_clip, min_max_aspect_ratios_order,
    )


@operator({T: FLOATS})
def density_prior_box(
    boxes: Out[T], img_h: Size, img_w: Size, feature_h: Size, feature_w: Size,
    fixed_sizes: Floats, fixed_ratios: Floats, densities: HostVector,
    step_w: float, step_h: float, offset: float, is_clip: bool,
) -> Recipe:
    """For each size and each ratio of width to height, density x density boxes spread over the cell.

    They are fractions of the image. If a step is 0, the cells divide the image evenly.
    """
    _require_positive(fixed_sizes=fixed_sizes, fixed_ratios=fixed_ratios, densities=densities)
    require(len(densities) == len(fixed_sizes), f"densities has {len(densities)} values, not {len(fixed_sizes)}")
    count = len(fixed_ratios) * sum(density**2 for density in densities)
    boxes.writes(feature_h=feature_h, feature_w=feature_w, priors=count, edges=4)
    step = (step_w, step_h) if step_w and step_h else (img_w / feature_w, img_h / feature_h)
    return Recipe(
        vector_work(_OPERATIONS * boxes.size), kernels.density_priors, boxes, fixed_sizes, fixed_ratios, densities,
        (img_w, img_h), step, offset, is_clip,
    )
