"""Between an image and its windows laid end to end.

The image is [n,c,h,w] and the patches [n,oh,ow,c,kh,kw], or they are [n,h,w,c] and [n,oh,ow,kh,kw,c]. The kernels
see both as [n,planes,h,w,depth] and [n,oh,ow,planes,kh,kw,depth], with the channels as the planes or as the depth.
"""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.geometry import Axis, axes_of, tap_position


def image_to_patches(image: np.ndarray, patches: np.ndarray, window: Window, channels_first: bool) -> None:
    """Copy out every tap of every window; padding gives 0."""
    image = np.expand_dims(image, -1 if channels_first else 1)
    axes = axes_of(window, image.shape[2:4], patches.shape[1:3])
    run_parallel(_image_to_patches, patches.size, image, patches, *axes)


def patches_to_image(patches: np.ndarray, image: np.ndarray, window: Window, channels_first: bool) -> None:
    """Overwrite each element of the image with the sum, in window order, of the taps that fall on it."""
    image = np.expand_dims(image, -1 if channels_first else 1)
    axes = axes_of(window, image.shape[2:4], patches.shape[1:3])
    image.fill(0)
    run_parallel(_patches_to_image, patches.size, patches, image, *axes)


@kernel
def _image_to_patches(part: int, parts: int, image: np.ndarray, patches: np.ndarray, down: Axis, across: Axis) -> None:
    batch, planes, height, width, depth = image.shape
    lines = batch * down.outputs
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        sample, row = divmod(line, down.outputs)
        target = line * (patches.size // lines)
        for column in range(across.outputs):
            for plane in range(sample * planes, (sample + 1) * planes):
                for tap_row in range(down.size):
                    image_row = tap_position(down, row, tap_row)
                    for tap_column in range(across.size):
                        image_column = tap_position(across, column, tap_column)
                        source = ((plane * height + image_row) * width + image_column) * depth
                        if not (0 <= image_row < height and 0 <= image_column < width):
                            for channel in range(depth):
                                write(patches, target + channel, 0)
                        elif depth == 1:
                            write(patches, target, read(image, source))
                        else:
                            for channel in range(depth):
                                write(patches, target + channel, read(image, source + channel))
                        target += depth


@kernel
def _patches_to_image(part: int, parts: int, patches: np.ndarray, image: np.ndarray, down: Axis, across: Axis) -> None:
    batch, planes, height, width, depth = image.shape
    for plane in range(batch * planes * part // parts, batch * planes * (part + 1) // parts):
        sample, plane_of_sample = divmod(plane, planes)
        for row, column in np.ndindex(down.outputs, across.outputs):
            patch = (sample * down.outputs + row) * across.outputs + column
            source = (patch * planes + plane_of_sample) * down.size * across.size * depth
            for tap_row in range(down.size):
                image_row = tap_position(down, row, tap_row)
                for tap_column in range(across.size):
                    image_column = tap_position(across, column, tap_column)
                    if 0 <= image_row < height and 0 <= image_column < width:
                        target = ((plane * height + image_row) * width + image_column) * depth
                        for channel in range(depth):
                            total = read(image, target + channel) + read(patches, source + channel)
                            write(image, target + channel, total)
                    source += depth
