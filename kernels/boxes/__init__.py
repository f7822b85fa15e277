"""Kernels of object detection. A box is (left, top, right, bottom).

`pixel` is 1 where a box includes its last row and column, so that its width is right - left + 1, and 0 elsewhere.
"""

from xpusim.kernels.boxes.coding import clip, decode, decode_proposals, encode, yolo
from xpusim.kernels.boxes.priors import anchors, density_priors, is_square, priors
from xpusim.kernels.boxes.selection import Suppression, detect, keep_large, suppress_sorted

__all__ = [
    "Suppression",
    "anchors",
    "clip",
    "decode",
    "decode_proposals",
    "density_priors",
    "detect",
    "encode",
    "is_square",
    "keep_large",
    "priors",
    "suppress_sorted",
    "yolo",
]
