import numpy as np

from tests.api.extents import MAX, floats, int32s
from xpusim.xdnn import VectorParam

IMAGE, RESIZED, BOXES = floats(2, 3, 4, 5), floats(2, 3, 6, 7), floats(5, 4)
SIZES = (2, 3, 4, 5, 6, 7)
WINDOW = ([3, 2], [1, 1], [1, 0], [1, 1])

# fmt: off
SAMPLES = {
    "interpolate2d": (IMAGE, RESIZED, *SIZES, False, 1, True, MAX, MAX, -1),
    "interpolate2d_grad": (RESIZED, IMAGE, *SIZES, False, 1, True),
    "bicubic_resize2d": (IMAGE, RESIZED, *SIZES, 1, True, -1.0, -1.0),
    "grid_sample": (IMAGE, floats(2, 6, 7, 2), RESIZED, *SIZES, False, False, 2, True),
    "roi_align": (IMAGE, floats(5, 3, 2, 3), BOXES, int32s(3), 2, 3, 4, 5, 5, 2, 3, 0.5, 0, True, 1, False),
    "deformable_conv": (
        IMAGE, floats(4, 3, 3, 2), floats(2, 3 * 12, 4, 4), floats(2, 3 * 6, 4, 4), floats(2, 4, 4, 4),
        2, 3, 4, 5, 4, *WINDOW, 1, 3, MAX, MAX, MAX, True,
    ),
    "correlation": (IMAGE, IMAGE, floats(2, 9, 4, 5), 2, 3, 4, 5, 2, 1, 1, 2, 2, 1),
    "clip_box_to_image": (BOXES, BOXES, 5, 20, 30, True),
    "box_decoder": (BOXES, BOXES, BOXES, BOXES, 5, False, True, floats(2)),
    "box_coder_encoder": (BOXES, floats(3, 4), BOXES, floats(4), floats(3, 5, 4), 3, 5, True),
    "box_coder_decoder": (floats(3, 4), floats(3, 5, 4), floats(3, 4), floats(4), floats(3, 5, 4), 3, 5, 1, True),
    "yolo_box": (
        floats(2, 2 * 8, 4, 5), int32s(2, 2), floats(2, 40, 4), floats(2, 40, 3),
        2, 4, 5, [10, 13, 16, 30], 2, 3, 0.25, 32, 1.0, 0.0, False, False, 0.5,
    ),
    "anchor_generator": (floats(2, 3, 6, 4), 2, 3, [0.5, 1.0, 2.0], [32.0, 64.0], [16.0, 16.0], 0.5),
    "gen_prior_box": (
        floats(2, 3, 3, 4), VectorParam([1.0, 2.0], 2, floats(2)), [8.0], [16.0],
        2, 3, 20, 30, 0.5, 10.0, 10.0, True, True,
    ),
    "density_prior_box": (floats(2, 3, 10, 4), 20, 30, 2, 3, [4.0, 8.0], [1.0, 2.0], [2, 1], 0.0, 0.0, 0.5, True),
    "remove_small_boxes": (BOXES, floats(3), int32s(5), int32s(1), 5, 1.0, True, True),
    "sorted_nms": (BOXES, int32s(5), np.zeros(1, np.int32), 5, 0.5, True),
    "multiclass_nms": (
        floats(2, 5, 4), floats(2, 3, 5), [], [], [], [], 2, 5, 3, 6, 4, 0.25, 6, 0.5, 0, True, 1.0, True, False
    ),
}
