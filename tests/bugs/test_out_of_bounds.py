import xpusim
from tests.bugs.twins import finds, returns
from tests.support import ok, ones
from xpusim import empty, runtime, xdnn
from xpusim.runtime import XPU_DEVICE_TO_HOST


@finds("out-of-bounds", "findmax", "maxptr", "24 bytes", "max_ptr_size = 6", "only 16", "8 bytes past", "allocated at")
def test_a_max_buffer_of_four_floats(ctx, bug):
    """Paddle-Lite#8839"""
    returns(xdnn.findmax(ctx, ones(8), empty(4 if bug else ctx.max_ptr_size()), 8), bug)


def test_four_floats_are_enough_on_k200():
    with xpusim.simulate("k200") as sim:
        ok(xdnn.findmax(xdnn.Context(), ones(8), empty(4), 8))
    assert sim.findings == []


@finds("out-of-bounds", "relu", "y", "40-byte scratch of a ctx_guard")
def test_one_scratch_overruns_the_next(ctx, bug):
    l3 = empty(1024, memory="l3")
    ok(ctx._l3_mgr.set(l3, l3.nbytes))
    with xdnn.ctx_guard(ctx) as guard:
        first, _ = guard.alloc_l3(10), guard.alloc_l3(100)
        returns(xdnn.relu(ctx, ones(11), first, 10 + bug), bug)


@finds("out-of-bounds", "memset", "p", "from byte 64 on", "128-byte block")
def test_an_overrun_inside_a_caching_allocators_arena(ctx, bug):
    arena = empty(1024)
    xpusim.mark_block(arena.ptr + 256, 128)
    returns(xdnn.memset(ctx, arena.ptr + 320, 0, 64 + bug), bug)


@finds("out-of-bounds", "xpu_memcpy", "dst", "host buffer has only 8")
def test_a_size_in_bytes_for_a_buffer_sized_in_elements(ctx, bug):
    returns(runtime.xpu_memcpy(bytearray(8 if bug else 32), ones(8), 32, XPU_DEVICE_TO_HOST), bug, -707)
