"""Two of Paddle's XPU kernels, compiled as they are, give what `xpusim.ops` gives."""

import itertools

import numpy as np
import pytest

from tests.sdk.building import PROGRAMS, build, succeed
from tests.support import normal
from xpusim import ops, to_device

PADDLE_HEADERS = (
    "fluid/framework/op_registry.h",
    "fluid/operators/conv_transpose_op.h",
    "fluid/operators/pool_op.h",
    "fluid/platform/device/device_wrapper.h",
    "phi/kernels/cpu/conv_util.h",
)


@pytest.fixture(scope="module")
def executor(shared, sdk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paddle")
    for header in (folder / "paddle" / name for name in PADDLE_HEADERS):
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text('#include "stand_in.h"\n')
    kernels = [shared / "reference/paddle" / name for name in ("pool_op_xpu.cc", "conv_transpose_op_xpu.cc")]
    options = "-DPADDLE_WITH_XPU", "-Wno-unused-parameter", f"-I{folder}", f"-I{PROGRAMS / 'paddle'}"
    return build(sdk, PROGRAMS / "paddle/executor.cc", folder / "executor", *kernels, *options)


class Script:
    """The kernels for the executor to run, and what each should leave."""

    def __init__(self, folder):
        self.folder, self.lines, self.expected = folder, [], {}

    def add(self, kernel, inputs, outputs, attributes):
        for name, value in attributes.items():
            words = [value] if isinstance(value, str) else ["-", *np.int32([value]).ravel()]
            self.lines.append(["attribute", name, *words])
        for verb, tensors in (("input", inputs), ("output", outputs)):
            for name, tensor in tensors.items():
                file = f"{len(self.lines)}.bin"
                if verb == "input":
                    tensor.numpy().tofile(self.folder / file)
                elif tensor is None:
                    continue
                else:
                    self.expected[file] = tensor.numpy(), f"{name} of {kernel} with {attributes}"
                self.lines.append([verb, name, file, *tensor.shape])
        self.lines.append(["run", kernel, "-"])

    def check(self, executor):
        (self.folder / "script").write_text("".join(" ".join(map(str, line)) + "\n" for line in self.lines))
        assert succeed(executor, "script", cwd=self.folder).stderr == ""
        for file, (want, what) in self.expected.items():
            np.testing.assert_array_equal(np.fromfile(self.folder / file, np.float32), want.ravel(), what)


def test_pooling_and_its_gradient(executor, sim, tmp_path):
    rng, script = np.random.default_rng(0), Script(tmp_path)
    windows = [([2, 2], [2, 2], [0, 0]), ([3, 2], [2, 1], [1, 0]), ([3, 5], [3, 2], [1, 2])]
    kinds, modes = [("max", True), ("avg", True), ("avg", False)], [(False, False), (True, False), (False, True)]
    for (ksize, strides, paddings), (kind, exclusive), (ceil, whole) in itertools.product(windows, kinds, modes):
        attributes = dict(pooling_type=kind, ksize=ksize, strides=strides, paddings=paddings, exclusive=exclusive)
        attributes |= dict(ceil_mode=ceil, global_pooling=whole, adaptive=False)
        x = to_device(normal(rng, 2, 3, 9, 11))
        out = ops.pool2d(x, **attributes)
        out_grad = to_device(normal(rng, *out.shape))
        x_grad = ops.pool2d_grad(x, out, out_grad, **attributes)
        script.add("pool2d", {"X": x}, {"Out": out}, attributes | {"is_test": False})
        script.add("pool2d_grad", {"X": x, "Out": out, "Out@GRAD": out_grad}, {"X@GRAD": x_grad}, attributes)
    script.check(executor)


def test_the_gradients_of_a_transposed_convolution(executor, sim, tmp_path):
    rng, script = np.random.default_rng(0), Script(tmp_path)
    paddings = [([1, 0], "EXPLICIT"), ([0, 1, 2, 1], "EXPLICIT"), ([1, 1], "SAME"), ([1, 1], "VALID")]
    slides, wanted = [([1, 1], [1, 1], 1), ([2, 3], [2, 1], 2)], [(True, True), (True, False), (False, True)]
    for (pad, algorithm), (strides, dilations, groups), (dx, dw) in itertools.product(paddings, slides, wanted):
        attributes = dict(
            paddings=pad, padding_algorithm=algorithm, strides=strides, dilations=dilations, groups=groups
        )
        x, weights = to_device(normal(rng, 2, 4, 7, 8)), to_device(normal(rng, 4, 3, 3, 2))
        out_grad = to_device(normal(rng, *ops.conv2d_transpose_shape(x.shape, weights.shape, **attributes)))
        gradients = ops.conv2d_transpose_grad(x, weights, out_grad, input_grad=dx, filter_grad=dw, **attributes)
        inputs = {"Input": x, "Filter": weights, "Output@GRAD": out_grad}
        outputs = dict(zip(("Input@GRAD", "Filter@GRAD"), gradients))
        script.add("conv2d_transpose_grad", inputs, outputs, attributes | {"data_format": "NCHW"})
    script.check(executor)
