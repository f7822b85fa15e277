from tests.bugs.twins import finds, returns
from tests.support import ok
from xpusim import empty, runtime, xdnn
from xpusim.runtime import XPU_MEM_L3


@finds("double-free", "xpu_free", "ptr", "was allocated at", f"it was freed at {__file__}")
def test_a_workspace_is_freed_twice(ctx, bug):
    """Paddle-Lite#10278"""
    _, workspace = runtime.xpu_malloc(4096, XPU_MEM_L3)
    ok(ctx._l3_mgr.set(workspace, 4096))
    ok(runtime.xpu_free(workspace))
    ok(ctx._l3_mgr.set(None, 0))
    returns(runtime.xpu_free(workspace if bug else None), bug, -707)


@finds("double-free", "xpu_free", "ptr", "released with its context's workspace")
def test_a_workspace_that_the_context_frees(ctx, bug):
    _, workspace = runtime.xpu_malloc(4096)
    ok(ctx._gm_mgr.set(workspace, 4096, free_at_destruction=bug))
    xdnn.destroy_context(ctx)
    returns(runtime.xpu_free(workspace), bug, -707)


@finds("invalid-free", "xpu_free", "ptr", "64 bytes from the start")
def test_an_advanced_pointer_is_freed(ctx, bug):
    tensor = empty(64)
    returns(runtime.xpu_free(tensor.ptr + 64 * bug), bug, -707)


@finds("invalid-free", "xpu_free", "ptr", "scratch of a ctx_guard")
def test_scratch_is_freed(ctx, bug):
    with xdnn.ctx_guard(ctx) as guard:
        scratch = guard.alloc(4)
        returns(runtime.xpu_free(scratch if bug else None), bug, -707)
