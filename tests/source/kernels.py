"""Compiles a file of `extern "C"` kernels, and launches them in this process."""

import ctypes

import numpy as np

import xpusim
from tests.sdk.building import succeed
from xpusim.cluster.source.image import Image, image_at
from xpusim.cluster.source.launch import launch_kernel
from xpusim.device.calls import RUNTIME_CODES, perform
from xpusim.device_api.runtime.streams import find_stream

PROFILES = {2: "r200", 3: "p800"}
OPENING = """
#include "xpu/kernel/cluster_partition.h"
#include "xpu/kernel/cluster_primitive.h"
#include "xpu/kernel/xtdk_trigonometric.h"
#define KERNEL extern "C" __global__ void
"""


def as_bytes(argument):
    if isinstance(argument, xpusim.Tensor):
        return np.int64(argument.ptr).tobytes()
    plain = {int: np.int32, float: np.float32}.get(type(argument))
    return bytes(memoryview(plain(argument).tobytes() if plain else argument))


class Kernels:
    def __init__(self, sdk, folder, source, generation=3, flags=()):
        self.path = folder / "kernels.xpu"
        self.path.write_text(OPENING + source)
        succeed(sdk / "xtdk/bin/clang++", f"--xpu-arch=xpu{generation}", *flags, "-c", self.path, cwd=folder)
        code = (folder / "kernels.o").read_bytes()
        packed = ctypes.create_string_buffer(code[code.index(Image(b"", 0, False).packed()[:8]) :])
        self.image = image_at(ctypes.addressof(packed))

    def line(self, marker):
        (number,) = (n for n, text in enumerate(self.path.read_text().splitlines(), 1) if text.endswith(f"// {marker}"))
        return number

    def launch(self, name, *arguments, grid=(1, 1)):
        """Its code."""

        def run(call):
            stream = find_stream(call, "stream", None)
            launch_kernel(call, self.image, name, *grid, stream, list(map(as_bytes, arguments)))

        return perform(name, RUNTIME_CODES, run)[0]

    def run(self, name, *arguments, grid=(1, 1)):
        """Launch a correct kernel on copies of the arrays, and return what they hold afterwards."""
        with xpusim.simulate(PROFILES[self.image.generation]) as sim:
            placed = [xpusim.to_device(each) if getattr(each, "ndim", 0) else each for each in arguments]
            assert self.launch(name, *placed, grid=grid) == 0, xpusim.last_error()
            arrays = [each.numpy() for each in placed if isinstance(each, xpusim.Tensor)]
        assert sim.findings == []
        return arrays
