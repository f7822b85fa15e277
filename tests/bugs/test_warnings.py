"""The kinds that are only ever warnings."""

import numpy as np
import pytest

from tests.bugs.twins import finds
from tests.support import max_pointer, ok, ones
from xpusim import empty, runtime, to_device, xdnn


@finds("bad-max", "fc", "w_max", "is 0.5", "reaches 4", severity="warning")
def test_a_weight_max_far_below_the_datas(ctx, bug):
    """Paddle-Lite#10406"""
    y, w = empty(1), to_device(np.float32([4]))
    ok(xdnn.fc(ctx, ones(1), w, y, 1, 1, 1, False, False, None, max_pointer(ctx, 0.5 if bug else 4), None))
    assert y.numpy()[0] == pytest.approx(0.5 if bug else 4)


@finds("bad-max", "fc", "w_max", "is nan", "reaches 1", severity="warning")
def test_a_weight_max_that_is_garbage(ctx, bug):
    w_max = max_pointer(ctx, np.nan if bug else 1)
    ok(xdnn.fc(ctx, ones(1), ones(1), empty(1), 1, 1, 1, False, False, None, w_max, None))


@finds("leak", "xpu_stream_create", None, "never given back", severity="warning")
def test_a_stream_is_never_destroyed(ctx, bug):
    _, stream = runtime.xpu_stream_create()
    ctx.set_stream(stream, destroy_with_context=not bug)
    xdnn.destroy_context(ctx)


@finds("no-data", "xpu_memcpy", "src", "zeros", severity="warning", timing_only=True)
def test_a_timing_only_run_reads_a_result(ctx, bug):
    x = ones(4)
    ok(xdnn.relu(ctx, x, x, 4))
    if bug:
        assert not x.numpy().any()
