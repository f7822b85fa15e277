import numpy as np
import pytest

import xpusim
from tests.support import context_on, kinds, malloc, max_pointer, new_stream, ok, ones
from xpusim import empty, runtime, to_device, xdnn
from xpusim.runtime import XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE, XPU_MEM_L3
from xpusim.schema.records import Copy
from xpusim.trace.file import read_trace


def test_a_download_is_delivered_by_the_wait_that_covers_it(sim):
    x, early, late = to_device(np.float32([1])), np.zeros(1, np.float32), np.zeros(1, np.float32)
    _, event = runtime.xpu_event_create()
    with new_stream() as stream:
        ok(runtime.xpu_event_wait(event))
        ok(runtime.xpu_memcpy_async(early, x, 4, XPU_DEVICE_TO_HOST, stream))
        ok(runtime.xpu_event_record(event, stream))
        ok(xdnn.memset(context_on(stream), x, 0, 4))
        ok(runtime.xpu_memcpy_async(late, x, 4, XPU_DEVICE_TO_HOST, stream))
        seen = []
        for wait in (runtime.xpu_wait, lambda: runtime.xpu_event_wait(event), lambda: runtime.xpu_wait(stream)):
            ok(wait())
            seen.append([early[0], late[0]])
    np.testing.assert_array_equal(seen, [[np.nan, np.nan], [1, np.nan], [1, 0]])


def test_pinned_memory_copies_faster(sim):
    host, x = np.zeros(1 << 20, np.uint8), empty(1 << 18)

    def cycles():
        return runtime.xpu_memcpy_ex(x, host, host.nbytes, XPU_HOST_TO_DEVICE)[1]

    pageable = cycles()
    assert runtime.xpu_host_register(host, host.nbytes, 1) == -707
    ok(runtime.xpu_host_register(host, host.nbytes, 0))
    assert runtime.xpu_host_register(host[8:], 8, 0) == -816
    assert cycles() < pageable / 2
    ok(runtime.xpu_host_unregister(host))
    assert cycles() == pageable
    assert runtime.xpu_host_alloc(1 << 60) == runtime.xpu_host_alloc(1 << 44) == (-706, None)


def test_a_peer_copy_records_the_device_that_it_reads(tmp_path):
    with xpusim.simulate("r200", device_count=3, trace=tmp_path / "run.jsonl"):
        target = empty(4)
        ok(runtime.xpu_set_device(2))
        ok(runtime.xpu_memcpy_peer(0, target, 2, ones(4), 16))
    copies = [record for record in read_trace(tmp_path / "run.jsonl").records() if isinstance(record, Copy)]
    assert [(copy.device, copy.source_device) for copy in copies] == [(2, None), (0, 2)]


def test_a_peer_copy_waits_for_both_default_streams():
    with xpusim.simulate("r200", device_count=2) as sim:
        source = ones(4)
        ok(xdnn.broadcast_add(xdnn.Context(), source, source, source, [4], [4]))
        ok(runtime.xpu_set_device(1))
        target = empty(4)
        ok(xdnn.memset(xdnn.Context(), target, 0, 16))
        ok(runtime.xpu_memcpy_peer(1, target, 0, source, 16))
        assert list(target.numpy()) == [2] * 4 and sim.findings == []
        assert runtime.xpu_memcpy_peer(0, target, 1, source, 16) == -707
        assert runtime.xpu_memcpy_peer(2, target, 0, source, 16) == -701
        assert kinds(sim) == ["wrong-device"]


def test_visible_devices(monkeypatch):
    monkeypatch.setenv("XPU_VISIBLE_DEVICES", "3,1")
    with xpusim.simulate("k200", device_count=4):
        assert runtime.xpu_device_count() == (0, 2)
        assert [runtime.xpu_device_get_attr(runtime.XPUATTR_BOARDID, device)[1] for device in (0, 1)] == [1, 0]
        assert runtime.xpu_set_device(2) == -701
    monkeypatch.setenv("XPU_VISIBLE_DEVICES", "")
    with xpusim.simulate():
        assert (runtime.xpu_device_count(), runtime.xpu_malloc(8), runtime.xpu_wait()) == ((0, 0), (-703, None), -703)
    monkeypatch.setenv("XPU_VISIBLE_DEVICES", "gpu0")
    with pytest.raises(xpusim.InvalidArgument, match="XPU_VISIBLE_DEVICES"):
        xpusim.simulate()


def test_the_last_kernels_time_follows_the_contexts_units(sim, ctx):
    assert runtime.xpu_last_kernel_exec_time() == (0, 0)
    assert (ctx.nsdnn(), ctx.ncluster(), ctx.set_nsdnn(7), ctx.set_ncluster(0)) == (6, 8, -1, -1)
    x, y, times = ones(512, 512), empty((512, 512)), []
    x_max = max_pointer(ctx, 1)
    for units in (6, 1):
        assert (ctx.set_nsdnn(units), ctx.nsdnn()) == (0, units)
        ok(xdnn.fc(ctx, x, x, y, 512, 512, 512, False, False, x_max, x_max, None))
        times.append(runtime.xpu_last_kernel_exec_time()[1] / 1e3)
    assert times == pytest.approx([launch.time_us for launch in sim.launches], abs=0.01)
    assert times[1] > 1.3 * times[0]


def test_guards_nest_align_and_roll_back(sim, ctx):
    whole = malloc(67104768, XPU_MEM_L3)
    with xdnn.ctx_guard(ctx) as outer:
        assert outer.alloc_l3(1) is None and "no room" in xpusim.last_error()
        ok(ctx._l3_mgr.set(whole + 64, 256))
        first = outer.alloc_l3[np.int8](1)
        with xdnn.ctx_guard(ctx) as inner:
            second, spilled = inner.alloc_l3_or_gm[np.float64](24), inner.alloc_l3_or_gm(1)
            assert (first, second, spilled % 64) == (whole + 64, whole + 128, 0)
            assert sim.memory_stats().allocations == 1
            assert inner.alloc(0) is inner.alloc(1 << 40) is None
        assert (outer.alloc_l3(48), sim.memory_stats().allocations) == (second, 0)


def test_a_contexts_own_workspaces_are_no_leak(sim):
    ctx = xdnn.create_context()
    assert (ctx._gm_mgr.get_size(), ctx._l3_mgr.get_ptr(), sim.memory_stats().used) == (128 << 20, None, 0)
    ok(xdnn.memset(ctx, ctx._gm_mgr.get_ptr(), 0, 64))
    ok(xdnn.set_workspace_l3_size(ctx, 8192))
    assert (sim.memory_stats().used, sim.memory_stats(memory="l3").used) == (128 << 20, 8192)
    xdnn.destroy_context(ctx)
    assert sim.memory_stats().used == sim.memory_stats(memory="l3").used == 0


def test_an_overloaded_allocator_supplies_the_scratch(sim, ctx):
    stack = []
    ctx.set_overload_alloc(
        lambda size: stack[-1].append(empty(size, np.uint8)) or stack[-1][-1], stack.pop, lambda: stack.append([])
    )
    with xdnn.ctx_guard(ctx) as guard:
        scratch = guard.alloc[np.int16](5)
        assert (scratch, 10) == (stack[0][0].ptr, stack[0][0].nbytes)
    assert stack == []


def test_options_and_other_generations(sim, ctx):
    assert (ctx.set_option("XPU_FC_AUTOTUNE", "1"), ctx.get_option("XPU_FC_AUTOTUNE")) == (0, "1")
    assert (ctx.set_option("SPEED", "1"), ctx.set_option(None, "1"), ctx.get_option("SPEED")) == (4, 1, None)
    assert (ctx.dev().type(), xdnn.get_max_ptr_size(ctx)) == (xdnn.kXPU2, 6)
    assert xdnn.memset(xdnn.Context(xdnn.Device(xdnn.kCPU)), empty(1), 0, 4) == xdnn.NOT_IMPLEMENT


@pytest.mark.parametrize("replacement", ["default", "borrowed", "owned"])
def test_replacing_a_stream_that_the_context_owns_destroys_it(replacement):
    with xpusim.simulate() as sim:
        ctx, (_, first), (_, second) = xdnn.create_context(), runtime.xpu_stream_create(), runtime.xpu_stream_create()
        ctx.set_stream(first, True)
        ctx.set_stream(first, True)
        ok(runtime.xpu_wait(first))
        ctx.set_stream(None if replacement == "default" else second, replacement == "owned")
        assert runtime.xpu_wait(first) == -707 and "was destroyed" in xpusim.last_error()
        xdnn.destroy_context(ctx)
        if replacement != "owned":
            ok(runtime.xpu_stream_destroy(second))
    assert kinds(sim) == ["invalid-handle"]


def test_devices_compare_and_the_debug_level_gives_a_code(ctx):
    assert ctx.dev() == xdnn.Device(xdnn.kXPU2, 0) != xdnn.Device(xdnn.kXPU2, 1)
    assert ctx.set_debug_level(0) == 0
