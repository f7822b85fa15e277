"""Kernels that read images between their pixels, or at a displacement. Images are float32, channels first."""

from xpusim.kernels.sampling.correlation import correlate_images
from xpusim.kernels.sampling.points import deformed_columns, grid_sample
from xpusim.kernels.sampling.regions import roi_align
from xpusim.kernels.sampling.resizing import resize, resize_gradient
from xpusim.kernels.sampling.taps import Alignment, Method

__all__ = [
    "Alignment",
    "Method",
    "correlate_images",
    "deformed_columns",
    "grid_sample",
    "resize",
    "resize_gradient",
    "roi_align",
]
