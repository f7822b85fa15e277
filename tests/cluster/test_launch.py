"""Where kernels may be defined, what a launch takes, and what it refuses."""

from __future__ import annotations

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, run
from tests.support import download, ok, ones, upload
from xpusim import runtime
from xpusim.cluster import GM2LM, LM2GM, GlobalPtr, device, kernel, local, mfence


class Kernels:
    @staticmethod
    @kernel
    def scale(x: GlobalPtr[np.int16], y, *, by: float = 2, bias: int = 0):
        source, target = local(1, np.int16), local(1)
        GM2LM(x, source, 2)
        target[0] = defined_later(source[0]) * by + bias
        mfence()
        LM2GM(target, y, 4)


@device
def defined_later(value: int) -> int:
    return value + 1


scale = Kernels.scale


@both_modes
def test_raw_addresses_annotations_keywords_and_defaults(plain):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        x, y = upload([1, 2, 3], np.int16), upload([0, 0, 0])
        scale[1, 1](x + 4, y)
        scale[np.int64(1), 1, None](y=y + 8, x=x + 2, by=0.5, bias=np.int32(10))
        assert download(y, 3).tolist() == [8, 0, 11.5]
        ok(runtime.xpu_free(x) or runtime.xpu_free(y))
    assert sim.findings == []


@both_modes
def test_each_closure_has_its_own_constants(plain):
    def filler(value):
        @kernel
        def fill(y):
            tile = local(1)
            tile[0] = value
            mfence()
            LM2GM(tile, y, 4)

        return fill

    assert [run(plain, filler(value)[1, 1], np.zeros(1, np.float32))[0][0] for value in (3, 4)] == [3, 4]


def freed():
    pointer = upload([1], np.int16)
    ok(runtime.xpu_free(pointer))
    return pointer


REFUSALS = [
    (lambda x, y: scale[0, 1](x, y), xpusim.XpuError, "nclusters is 0"),
    (lambda x, y: scale[1 << 70, 1](x, y), xpusim.XpuError, "nclusters"),
    (lambda x, y: scale[1, 65](x, y), xpusim.XpuError, "from 1 to 64"),
    (lambda x, y: scale[1, 1, 12345](x, y), xpusim.XpuError, "stream"),
    (lambda x, y: scale[1, 1](freed(), y), xpusim.XpuError, "freed"),
    (lambda x, y: scale[1, 1](np.ones(1, np.int16), y), xpusim.XpuError, "host"),
    (lambda x, y: scale[1, 1](x, y, bias=1 << 64), xpusim.XpuError, "bias"),
    (lambda x, y: scale[1.5, 1](x, y), TypeError, "nclusters"),
    (lambda x, y: scale[1](x, y), TypeError, "nclusters, ncores"),
    (lambda x, y: scale(x, y), TypeError, "nclusters, ncores"),
    (lambda x, y: scale[1, 1](x), TypeError, "missing a required argument: 'y'"),
    (lambda x, y: scale[1, 1](y, y), TypeError, "float32 tensor, where int16 is needed"),
    (lambda x, y: scale[1, 1](x, [1.0]), TypeError, "y must be a number, a tensor or a device address"),
    (lambda x, y: scale[1, 1](x, y, by=y), TypeError, "by must be a number"),
    (lambda x, y: scale[1, 1](x, y, bias=0.5), TypeError, "bias"),
]


@pytest.mark.parametrize(("launch", "error", "phrase"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_a_refused_launch_writes_nothing(sim, launch, error, phrase):
    y = ones(1)
    with pytest.raises(error, match=phrase):
        launch(xpusim.to_device(np.int16([5])), y)
    assert y.numpy() == 1
    assert sim.launches == []


def test_a_timing_only_run_refuses_a_kernel():
    with xpusim.simulate("r200", timing_only=True), pytest.raises(xpusim.XpuError, match="timing-only"):
        scale[1, 1](xpusim.empty(1, np.int16), xpusim.empty(1))
