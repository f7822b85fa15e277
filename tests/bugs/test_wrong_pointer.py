"""The kinds host-pointer, wrong-device, misaligned, overlap and invalid-handle."""

import numpy as np

from tests.bugs.twins import finds, returns
from tests.support import malloc, new_stream, ok, ones
from xpusim import empty, runtime, to_device, xdnn


@finds("host-pointer", "relu", "x", "host buffer")
def test_an_input_that_was_never_uploaded(ctx, bug):
    host = np.ones(4, np.float32)
    returns(xdnn.relu(ctx, host if bug else to_device(host), empty(4), 4), bug)


@finds("wrong-device", "relu", "x", "on device 1", "runs on device 0", device="k200")
def test_a_context_that_was_made_before_the_device_was_chosen(ctx, bug):
    ok(runtime.xpu_set_device(1))
    x = ones(4)
    returns(xdnn.relu(ctx if bug else xdnn.Context(), x, x, 4), bug)


@finds("wrong-device", "xpu_free", "ptr", "current device is 1", device="k200")
def test_a_free_on_the_wrong_device_is_one_finding_and_no_leak(ctx, bug):
    pointer = malloc(8)
    ok(runtime.xpu_set_device(int(bug)))
    returns(runtime.xpu_free(pointer), bug, -707)


@finds("wrong-device", "memset", "ctx.xpu_stream", "ctx is on device 0", device="k200")
def test_a_stream_of_another_device(ctx, bug):
    tensor = empty(1)
    ok(runtime.xpu_set_device(int(bug)))
    with new_stream() as ctx.xpu_stream:
        returns(xdnn.memset(ctx, tensor, 0, 4), bug)


@finds("misaligned", "relu", "x", "at byte 1")
def test_an_offset_in_elements_is_added_to_a_byte_address(ctx, bug):
    x = ones(8)
    returns(xdnn.relu(ctx, x.ptr + (1 if bug else 4), empty(4), 4), bug)


@finds("overlap", "fc", "y", "overlaps x")
def test_a_product_in_place(ctx, bug):
    x = ones(4)
    returns(xdnn.fc(ctx, x, ones(4), x if bug else empty(4), 2, 2, 2, False, False, None, None, None), bug)


@finds("overlap", "broadcast_add", "z", "overlaps y")
def test_a_sum_into_the_broadcast_operand(ctx, bug):
    x, y = ones(8), ones(8)
    returns(xdnn.broadcast_add(ctx, x, y, y if bug else x, [2, 4], [4]), bug)


@finds("invalid-handle", "relu", "ctx.xpu_stream", "was destroyed at")
def test_a_context_keeps_a_destroyed_stream(ctx, bug):
    with new_stream() as stream:
        ctx.set_stream(stream)
    if not bug:
        ctx.set_stream(None)
    returns(xdnn.relu(ctx, ones(4), empty(4), 4), bug)


@finds("invalid-handle", "xpu_event_wait", "event", "no live event")
def test_a_stream_is_taken_for_an_event(ctx, bug):
    _, event = runtime.xpu_event_create()
    with new_stream() as stream:
        returns(runtime.xpu_event_wait(stream if bug else event), bug, -707)
    ok(runtime.xpu_event_destroy(event))
