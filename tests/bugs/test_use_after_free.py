import numpy as np
import pytest

import xpusim
from tests.bugs.twins import finds, returns
from tests.support import ok, ones, upload
from xpusim import empty, runtime, xdnn
from xpusim.runtime import XPU_HOST_TO_DEVICE


@finds("use-after-free", "relu", "y", "scratch of a ctx_guard", "when its ctx_guard ended")
def test_scratch_after_its_guard_has_ended(ctx, bug):
    """Paddle#66485"""
    with xdnn.ctx_guard(ctx) as outer:
        with xdnn.ctx_guard(ctx) as inner:
            stale = inner.alloc[np.float32](4)
        fresh = outer.alloc[np.float32](4)
        returns(xdnn.relu(ctx, ones(4), stale if bug else fresh, 4), bug)


@finds("use-after-free", "relu", "y", "scratch of a ctx_guard", "when its ctx_guard ended")
def test_l3_scratch_after_its_guard_has_ended(ctx, bug):
    l3 = empty(64, memory="l3")
    ok(ctx._l3_mgr.set(l3, l3.nbytes))
    with xdnn.ctx_guard(ctx) as guard:
        scratch = guard.alloc_l3_or_gm(4)
        ok(xdnn.relu(ctx, ones(4), scratch, 4))
    if bug:
        returns(xdnn.relu(ctx, ones(4), scratch, 4), bug)


@finds("use-after-free", "relu", "x", "allocated at", "released with its tensor at")
def test_a_pointer_outlives_its_tensor(ctx, bug):
    tensor = ones(4)
    pointer = tensor.ptr
    if bug:
        del tensor
    returns(xdnn.relu(ctx, pointer, ones(4), 4), bug)


@finds("use-after-free", "memset", "p", "released block")
def test_a_block_that_went_back_to_its_arena(ctx, bug):
    arena = empty(64)
    xpusim.mark_block(arena, 64)
    xpusim.release_block(arena)
    if not bug:
        xpusim.mark_block(arena, 32)
    returns(xdnn.memset(ctx, arena, 0, 32), bug)


@finds("use-after-free", "xpu_memcpy", "src", "host memory", "freed at")
def test_pinned_memory_after_its_free(ctx, bug):
    _, pinned = runtime.xpu_host_alloc(16)
    values = pinned.view(np.float32)
    del pinned
    if bug:
        ok(runtime.xpu_host_free(values))
    returns(runtime.xpu_memcpy(empty(4), values, 16, XPU_HOST_TO_DEVICE), bug, -707)
    if not bug:
        ok(runtime.xpu_host_free(values))


@pytest.mark.parametrize("argument", ["x", "y", "dy", "dx"])
def test_a_call_that_was_clean_before_the_free(sim, ctx, argument):
    pointers = {name: upload(np.ones(4)) for name in ("x", "y", "dy", "dx")}
    ok(xdnn.sigmoid_grad(ctx, **pointers, len=4))
    ok(runtime.xpu_free(pointers[argument]))
    assert xdnn.sigmoid_grad(ctx, **pointers, len=4) == xdnn.INVALID_PARAM
    assert [(finding.kind, finding.argument) for finding in sim.findings] == [("use-after-free", argument)]
