"""The next guard gets the bytes of the last one's scratch, whatever kind of workspace they are in."""

import numpy as np
import pytest

import xpusim
from tests.support import context_on, kinds, new_stream, ok, ones, order_by_event
from xpusim import runtime, xdnn
from xpusim.cluster import GM2LM, LM2GM, custom_operator, kernel, local

N, ROOM = 64, 4096


def default(ctx):
    pass


def default_that_was_asked_for(ctx):
    assert ctx._gm_mgr.get_ptr()


def own_l3(ctx):
    ok(xdnn.set_workspace_l3_size(ctx, ROOM))


def given_l3(ctx):
    ctx.pool = xpusim.empty(ROOM, np.uint8, memory="l3")
    ok(ctx._l3_mgr.set(ctx.pool, ROOM))


def given_global(ctx):
    ctx.pool = xpusim.empty(ROOM, np.uint8)
    ok(ctx._gm_mgr.set(ctx.pool, ROOM))


def given_interior(ctx):
    ctx.pool = xpusim.empty(2 * ROOM, np.uint8)
    ok(ctx._gm_mgr.set(ctx.pool.ptr + 512, ROOM))


def overloaded(ctx):
    pool = xpusim.empty(ROOM, np.uint8)
    ctx.set_overload_alloc(lambda size: pool, lambda: None)


WORKSPACES = [default, default_that_was_asked_for, own_l3, given_l3, given_global, given_interior]
every_workspace = pytest.mark.parametrize("workspace", WORKSPACES)


@pytest.fixture
def stream(ctx):
    with new_stream() as ctx.xpu_stream:
        yield ctx.xpu_stream


def fill(scratch):
    ok(runtime.xpu_memcpy(scratch, np.ones(N, np.float32), 4 * N, runtime.XPU_HOST_TO_DEVICE))


def step(ctx, out, write=fill):
    with xdnn.ctx_guard(ctx) as guard:
        scratch = guard.alloc_l3_or_gm(N)
        write(scratch)
        ok(xdnn.relu(ctx, scratch, out, N))


@pytest.mark.parametrize("workspace", [*WORKSPACES, overloaded])
@pytest.mark.parametrize("order", ["none", "wait", "wait on another stream", "event"])
def test_a_blocking_upload_races_with_the_last_guards_reader(sim, ctx, stream, workspace, order):
    workspace(ctx)
    out = xpusim.empty(N)
    step(ctx, out)
    if order == "event":
        order_by_event(stream, None)
    elif order != "none":
        ok(runtime.xpu_wait(stream if order == "wait" else None))
    step(ctx, out)
    found = [(finding.kind, finding.call, finding.argument) for finding in sim.findings]
    assert found == ([] if order in ("wait", "event") else [("race", "xpu_memcpy", "dst")])
    for finding in sim.findings:
        assert f"relu at {__file__}" in finding.message and "an earlier ctx_guard" in finding.message


@kernel
def copy_on_one_core(x, y):
    tile = local(N)
    GM2LM(x, tile, 4 * N)
    LM2GM(tile, y, 4 * N)


@custom_operator(writes={"y": N})
def fill_with_ones(y):
    y[:] = 1


WRITERS = {
    "xpu_memcpy_async": lambda ctx, scratch: runtime.xpu_memcpy_async(
        scratch, np.ones(N, np.float32), 4 * N, runtime.XPU_HOST_TO_DEVICE, ctx.xpu_stream
    ),
    "constant": lambda ctx, scratch: xdnn.constant(ctx, scratch, N, 1),
    "fill_with_ones": fill_with_ones,
    "copy_on_one_core": lambda ctx, scratch: copy_on_one_core[1, 1, ctx.xpu_stream](ones(N), scratch),
}


@every_workspace
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("is_same_stream", [True, False])
def test_work_on_the_same_stream_never_races(sim, ctx, stream, workspace, writer, is_same_stream):
    workspace(ctx)
    outs = xpusim.empty(N), xpusim.empty(N)
    with new_stream() as other:
        for out, ctx.xpu_stream in zip(outs, (stream, stream if is_same_stream else other)):
            step(ctx, out, lambda scratch: ok(WRITERS[writer](ctx, scratch) or 0))
    assert [(each.kind, each.call) for each in sim.findings][:1] == ([] if is_same_stream else [("race", writer)])


@every_workspace
@pytest.mark.parametrize("skipped", [0, N // 2, N, N + 16])
def test_only_the_bytes_that_are_handed_out_again_race(sim, ctx, stream, workspace, skipped):
    workspace(ctx)
    step(ctx, xpusim.empty(N))
    with xdnn.ctx_guard(ctx) as outer:
        if skipped:
            assert outer.alloc_l3_or_gm(skipped)
        with xdnn.ctx_guard(ctx) as inner:
            fill(inner.alloc_l3_or_gm(N))
    assert kinds(sim) == ["race"] * (skipped < N)


@every_workspace
def test_a_guard_that_never_touches_its_scratch_hides_nothing(sim, ctx, stream, workspace):
    workspace(ctx)
    step(ctx, xpusim.empty(N))
    with xdnn.ctx_guard(ctx) as guard:
        assert guard.alloc_l3_or_gm(N)
    assert kinds(sim) == []
    step(ctx, xpusim.empty(N))
    assert kinds(sim) == ["race"]


def test_asking_for_the_default_workspace_between_two_guards_hides_nothing(sim, ctx, stream):
    step(ctx, xpusim.empty(N))
    default_that_was_asked_for(ctx)
    step(ctx, xpusim.empty(N))
    assert kinds(sim) == ["race"]


@pytest.mark.parametrize("room", [0, 4 * N - 64, 4 * N])
def test_scratch_that_falls_back_to_an_allocation_shares_no_bytes(sim, ctx, stream, room):
    pool = xpusim.empty(room, np.uint8)
    ok(ctx._gm_mgr.set(pool, room))
    for _ in range(2):
        step(ctx, xpusim.empty(N))
    assert kinds(sim) == ["race"] * (room == 4 * N)


@every_workspace
def test_a_context_for_each_stream_shares_nothing(sim, workspace):
    with new_stream() as first, new_stream() as second:
        contexts = context_on(first), context_on(second)
        for ctx in contexts:
            workspace(ctx)
            step(ctx, xpusim.empty(N))
    assert kinds(sim) == []


def test_two_contexts_that_are_given_one_workspace_race(sim, ctx, stream):
    given_global(ctx)
    other = xdnn.Context()
    ok(other._gm_mgr.set(ctx.pool, ROOM))
    step(ctx, xpusim.empty(N))
    step(other, xpusim.empty(N))
    assert kinds(sim) == ["race"]
