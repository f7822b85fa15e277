"""A false finding is as bad as a missed bug."""

import numpy as np
import pytest

from tests.support import context_on, download, malloc, max_pointer, new_stream, ok, ones, order_by_event
from xpusim import empty, runtime, to_device, xdnn
from xpusim.runtime import XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE


@pytest.fixture(autouse=True)
def no_findings(sim):
    yield
    sim.close()
    assert sim.findings == []


def test_element_wise_calls_in_place(ctx):
    x, x_max = to_device(np.float32([-1, 2])), max_pointer(ctx, 2)
    ok(xdnn.relu(ctx, x, x, 2, x_max, x_max))
    ok(xdnn.broadcast_add(ctx, x, x, x, [2], [1, 2]))
    assert list(x.numpy()) == [0, 4]


def test_temporaries_dropped_while_work_is_queued():
    with new_stream() as stream:
        ctx, total = context_on(stream), ones(4)
        for _ in range(3):
            ok(xdnn.broadcast_add(ctx, total, ones(4), total, [4], [4]))
        ok(runtime.xpu_wait(stream))
    assert list(total.numpy()) == [4] * 4


def test_two_streams_share_one_arena_and_read_only_weights():
    arena, weights = empty(64), ones(8)
    with new_stream() as first, new_stream() as second:
        for _ in range(2):
            for half, stream in enumerate((first, second)):
                ok(xdnn.relu(context_on(stream), weights, arena.ptr + 32 * half, 8))
        ok(runtime.xpu_wait(first)), ok(runtime.xpu_wait(second))
    assert list(download(arena, 16)) == [1] * 16


def test_order_passes_through_a_third_stream_and_through_the_host():
    pointer = malloc(16)
    with new_stream() as first, new_stream() as second, new_stream() as third:
        ok(xdnn.memset(context_on(first), pointer, 0, 16))
        order_by_event(first, second), order_by_event(second, third)
        ok(xdnn.relu(context_on(third), pointer, pointer, 4))
        order_by_event(third, None)
        ok(runtime.xpu_free(pointer))


def test_a_pipeline_that_reuses_one_pinned_buffer_in_stream_order():
    _, pinned = runtime.xpu_host_alloc(8)
    values, x, y = pinned.view(np.float32), empty(2), empty(2)
    values[:] = [-1, 3]
    with new_stream() as stream:
        for _ in range(2):
            ok(runtime.xpu_memcpy_async(x, values, 8, XPU_HOST_TO_DEVICE, stream))
            ok(xdnn.broadcast_add(context_on(stream), x, x, y, [2], [2]))
            ok(runtime.xpu_memcpy_async(values, y, 8, XPU_DEVICE_TO_HOST, stream))
        assert np.isnan(values).all()
        ok(runtime.xpu_wait(stream))
    assert list(values) == [-4, 12]
    ok(runtime.xpu_host_free(pinned))


def test_guards_reuse_a_workspace_from_one_stream_to_the_next(ctx):
    l3 = empty(64, memory="l3")
    ok(ctx._l3_mgr.set(l3, l3.nbytes))
    for _ in range(2):
        with new_stream() as ctx.xpu_stream, xdnn.ctx_guard(ctx) as guard:
            ok(xdnn.memset(ctx, guard.alloc_l3(64), 0, 256))
            ok(runtime.xpu_wait(ctx.xpu_stream))
    ok(ctx._l3_mgr.set(None, 0))
    ok(xdnn.memset(xdnn.Context(), l3, 0, 256))


def test_the_default_workspace_is_freed_and_replaced():
    """As Paddle-Lite sets up its contexts."""
    ctx, own = xdnn.create_context(), empty(64)
    ok(runtime.xpu_free(ctx._gm_mgr.get_ptr()))
    ok(ctx._gm_mgr.set(own, own.nbytes))
    xdnn.destroy_context(ctx)


def test_a_branch_max_without_a_branch_is_not_read(ctx):
    layer = (1, 1, 1, 1, 1, [1], [1], [0], [1], 1, None, None, None, True)
    ok(xdnn.conv2d_fusion(ctx, ones(1), ones(1), empty(1), *layer, None, None, 0, empty(6)))
