"""Real bugs whose remedy is a refusal or a right result, and no finding."""

import numpy as np
import pytest

import xpusim
from tests.bugs.twins import returns
from tests.support import ok, ones
from xpusim import empty, ops, runtime, to_device, xdnn
from xpusim.runtime import XPU_DEVICE_TO_HOST
from xpusim.xdnn import Pooling_t


def test_fold_does_not_take_the_batch_for_the_channels(sim):
    """Paddle#51192"""
    columns = np.arange(8 * 8 * 4, dtype=np.float32).reshape(8, 8, 4)
    out = ops.fold(to_device(columns), output_sizes=4, kernel_sizes=2, strides=2).numpy()
    np.testing.assert_array_equal(
        out, columns.reshape(8, 2, 2, 2, 2, 2).transpose(0, 1, 4, 2, 5, 3).reshape(8, 2, 4, 4)
    )


@pytest.mark.parametrize("bug", [True, False])
def test_legacy_pads_are_left_right_up_down(sim, ctx, bug):
    """Paddle-Lite#5054"""
    top, bottom, left, right = 1, 1, 0, 0
    pads = (top, bottom, left, right) if bug else (left, right, top, bottom)
    code = xdnn.pooling_forward(
        ctx, ones(16), empty(15), None, Pooling_t.AVG_WITH_PAD, 1, 4, 4, *pads, 2, 2, 1, 1, 5, 3
    )
    returns(code, bug)
    assert ("left, right, up, down" in xpusim.last_error()) == bug


def test_padding_never_wins_a_max_pool(sim):
    """Paddle-Lite#9470"""
    x = to_device(np.full((1, 1, 3, 3), -5, np.float32))
    assert (ops.pool2d(x, pooling_type="max", ksize=3, paddings=1).numpy() == -5).all()


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_window_wholly_outside_averages_to_zero(sim, exclusive):
    """Paddle#51542"""
    out = ops.pool2d(ones(1, 1, 6, 7), pooling_type="avg", ksize=1, strides=2, ceil_mode=True, exclusive=exclusive)
    assert out.numpy()[0, 0].tolist() == [[1] * 4] * 3 + [[0] * 4]


def test_a_dimension_of_zero(sim, ctx):
    """Paddle#77557"""
    assert xdnn.broadcast_add(ctx, ones(4), ones(4), empty(4), [0, 4], [4]) == xdnn.INVALID_PARAM
    assert ops.pool2d(ones(0, 3, 4, 4), pooling_type="avg", ksize=2, strides=2).shape == (0, 3, 2, 2)
    assert sim.launches == sim.findings == []


@pytest.mark.parametrize("bug", [True, False])
def test_a_workspace_that_is_not_aligned(sim, ctx, bug):
    """Paddle#64396"""
    l3 = empty(1024, memory="l3")
    returns(ctx._l3_mgr.set(l3.ptr + (32 if bug else 64), 512), bug)
    assert ("not aligned to 64" in xpusim.last_error()) == bug
    assert ctx._l3_mgr.get_size() == (0 if bug else 512)


@pytest.mark.parametrize(("device", "later"), [("r200", 712), ("k200", 713)])
@pytest.mark.parametrize("bug", [True, False])
def test_a_kernel_fault_surfaces_at_the_next_wait_and_stays(device, later, bug):
    """Paddle#66135"""
    with xpusim.simulate(device, faults="exception:memset" if bug else None) as sim:
        ctx, x = xdnn.Context(), empty(4)
        ok(xdnn.memset(ctx, x, 0, 16))
        ok(xdnn.relu(ctx, x, x, 4))
        for call, code in [
            (runtime.xpu_wait, -714),
            (lambda: xdnn.relu(ctx, x, x, 4), xdnn.RUNTIME_ERROR),
            (lambda: runtime.xpu_memcpy(bytearray(4), x, 4, XPU_DEVICE_TO_HOST), -later),
            (runtime.xpu_wait, -later),
        ]:
            returns(call(), bug, code)
            assert (f"memset at {__file__}" in xpusim.last_error()) == bug
        sim.reset_device()
        ok(xdnn.memset(ctx, x, 0, 16))
        assert not x.numpy().any()
    assert sim.findings == []
