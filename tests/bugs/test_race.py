import numpy as np

from tests.bugs.twins import finds
from tests.support import context_on, malloc, new_stream, ok, ones, order_by_event
from xpusim import empty, runtime, xdnn
from xpusim.runtime import XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE


@finds("race", "xpu_memcpy", "src", f"relu at {__file__}", "writes it (its y", "call xpu_wait on stream 1")
def test_the_wait_is_on_the_wrong_stream(ctx, bug):
    """Paddle#48470"""
    y, host = empty(4), np.zeros(4, np.float32)
    with new_stream() as ctx.xpu_stream:
        ok(xdnn.relu(ctx, ones(4), y, 4))
        ok(runtime.xpu_wait(None if bug else ctx.xpu_stream))
        ok(runtime.xpu_memcpy(host, y, 16, XPU_DEVICE_TO_HOST))


@finds("race", "memset", "p", "relu at", "reads it", "xpu_stream_wait_event")
def test_an_input_is_overwritten_while_another_stream_reads_it(ctx, bug):
    x = ones(4)
    with new_stream() as stream:
        ok(xdnn.relu(ctx, x, empty(4), 4))
        if not bug:
            order_by_event(None, stream)
        ok(xdnn.memset(context_on(stream), x, 0, 4))


@finds("race", "relu", "x", "memset at")
def test_the_event_is_recorded_before_the_work(ctx, bug):
    x, (_, event) = ones(4), runtime.xpu_event_create()
    with new_stream() as stream:
        ok(runtime.xpu_event_record(event, stream))
        ok(xdnn.memset(context_on(stream), x, 0, 16))
        if not bug:
            ok(runtime.xpu_event_record(event, stream))
        ok(runtime.xpu_stream_wait_event(None, event))
        ok(xdnn.relu(ctx, x, empty(4), 4))
    ok(runtime.xpu_event_destroy(event))


@finds("race", "xpu_free", "ptr", "frees the buffer while memset")
def test_a_free_after_the_stream_was_destroyed_but_not_waited_for(ctx, bug):
    pointer = malloc(16)
    with new_stream() as ctx.xpu_stream:
        ok(xdnn.memset(ctx, pointer, 0, 16))
        if not bug:
            ok(runtime.xpu_wait(ctx.xpu_stream))
    ok(runtime.xpu_free(pointer))


@finds("race", "xpu_memcpy_async", "src", "the host changed src")
def test_the_source_of_an_upload_is_refilled_too_soon(ctx, bug):
    host, x = np.ones(4, np.float32), empty(4)
    ok(runtime.xpu_memcpy_async(x, host, 16, XPU_HOST_TO_DEVICE, None))
    if not bug:
        ok(runtime.xpu_wait())
    host[:] = 2
    ok(runtime.xpu_wait())


@finds("race", "xpu_host_free", "ptr", "xpu_memcpy_async at")
def test_pinned_memory_is_freed_under_a_download(ctx, bug):
    _, pinned = runtime.xpu_host_alloc(16)
    ok(runtime.xpu_memcpy_async(pinned, ones(4), 16, XPU_DEVICE_TO_HOST, None))
    if not bug:
        ok(runtime.xpu_wait())
    ok(runtime.xpu_host_free(pinned))
