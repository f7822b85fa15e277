from tests.bugs.twins import finds, returns
from tests.support import ok, ones
from xpusim import empty, runtime, xdnn
from xpusim.runtime import XPU_DEVICE_TO_DEVICE
from xpusim.xdnn import Pooling_t


@finds("uninitialized-read", "pooling_backward", "dx", "only 0 of 16")
def test_pooling_backward_without_the_memset(ctx, bug):
    """PaddlePaddle's pool_op_xpu.cc"""
    x, y, dx = ones(16), ones(4), empty(16)
    if not bug:
        ok(xdnn.memset(ctx, dx, 0, dx.nbytes))
    sizes = (1, 4, 4, 0, 0, 0, 0, 2, 2, 2, 2, 2, 2)
    returns(xdnn.pooling_backward(ctx, x, y, None, y, dx, Pooling_t.MAX_WITHOUT_INDEX, *sizes), bug)


@finds("uninitialized-read", "relu", "x", "only 25 of 36 values")
def test_a_transposed_convolution_that_ignores_output_padding(ctx, bug):
    """Paddle-Lite#7642"""
    out, rest = empty((6, 6)), (1, [3, 3], [2, 2], [1, 1], [1, 1], 1, None, None, None, True)
    if bug:
        ok(xdnn.conv2d_transpose(ctx, ones(9), ones(9), out, 1, 1, 3, 3, *rest))
    else:
        ok(xdnn.conv2d_transpose_v2(ctx, ones(9), ones(9), out, 1, 1, 6, 6, *rest))
    returns(xdnn.relu(ctx, out, out, 36), bug)


@finds("uninitialized-read", "relu", "x", "first unwritten is value 0", "scratch of a ctx_guard")
def test_scratch_is_expected_to_keep_the_last_guards_data(ctx, bug):
    workspace = ones(64)
    ok(ctx._gm_mgr.set(workspace, workspace.nbytes))
    with xdnn.ctx_guard(ctx) as guard:
        ok(xdnn.memset(ctx, guard.alloc(4), 0, 16))
    with xdnn.ctx_guard(ctx) as guard:
        scratch = guard.alloc(4)
        if not bug:
            ok(xdnn.memset(ctx, scratch, 0, 16))
        returns(xdnn.relu(ctx, scratch, scratch, 4), bug)


@finds("uninitialized-read", "relu", "x", "only 3 of 4", "value 3")
def test_unwritten_bytes_are_followed_through_a_copy(ctx, bug):
    staged, copied = empty(4), ones(4)
    ok(xdnn.memset(ctx, staged, 0, 16 - bug))
    ok(runtime.xpu_memcpy(copied, staged, 16, XPU_DEVICE_TO_DEVICE))
    returns(xdnn.relu(ctx, copied, copied, 4), bug)
