"""Ctrl-C at each point of a step where Python can deliver it: as a function starts, after a C call, and in a loop."""

import gc
import inspect
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xpusim
from tests.reference import products
from tests.support import malloc, ok, ones, order_by_event
from xpusim import runtime, xdnn
from xpusim.device.state import LOCK
from xpusim.schema.profile_files import load_profile

VALUES = np.arange(-8, 8, dtype=np.float32).reshape(4, 4)


class Interrupter:
    def __init__(self, point):
        self.has_struck = False
        self._points_left = point

    def run(self, step, *arguments):
        """Whether KeyboardInterrupt came out of the step."""
        earlier = sys.gettrace(), sys.getprofile()
        try:
            sys.settrace(self._on_call)
            sys.setprofile(self._on_c_call)
            step(*arguments)
            self._points_left = -1
            (lambda: None)()  # One that struck a finalizer comes at the program's next call.
        except KeyboardInterrupt:
            return True
        finally:
            self._points_left = -1
            sys.settrace(earlier[0])
            sys.setprofile(earlier[1])
        return False

    def _pass_a_point(self, frame):
        if frame.f_globals["__name__"].startswith("xpusim"):
            self._points_left -= 1
            if self._points_left == -1:
                self.has_struck = True
                raise KeyboardInterrupt

    def _on_c_call(self, frame, event, _):
        if event == "c_return":
            self._pass_a_point(frame)

    def _on_call(self, frame, event, _):
        # A trace function's exception would skip the `try` that a resumed generator is in, and a signal's would not.
        if not frame.f_code.co_flags & inspect.CO_GENERATOR:
            self._pass_a_point(frame)
        reached = frame.f_lasti

        def on_line(frame, event, _):
            nonlocal reached
            if event == "line":
                is_loop, reached = frame.f_lasti <= reached, frame.f_lasti
                if is_loop:
                    self._pass_a_point(frame)
            return on_line

        return on_line


def tensors(ctx):
    x, y = xpusim.to_device(VALUES), xpusim.empty((4, 4))
    ok(xdnn.add(ctx, x, x, y, 16))
    assert (y.numpy() == 2 * VALUES).all()


def raw_pointers(ctx):
    first, second, third = malloc(1 << 20), malloc(64), malloc(3 << 20)
    ok(runtime.xpu_free(first) or runtime.xpu_free(third) or runtime.xpu_free(second))


def scratch(ctx):
    with xdnn.ctx_guard(ctx) as guard:
        ok(xdnn.constant(ctx, guard.alloc(16), 16, 1) or xdnn.constant(ctx, guard.alloc_l3(16), 16, 1))


def streams(ctx):
    _, stream = runtime.xpu_stream_create()
    x, host = xpusim.to_device(VALUES), np.zeros_like(VALUES)
    ok(runtime.xpu_memcpy_async(host, x, 64, runtime.XPU_DEVICE_TO_HOST, stream))
    order_by_event(stream, None)
    ok(runtime.xpu_wait() or runtime.xpu_stream_destroy(stream))
    assert (host == VALUES).all()


def is_unlocked():
    def try_it():
        return LOCK.acquire(blocking=False) and not LOCK.release()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(try_it).result()


def assert_the_allocator_is_whole(sim):
    """It agrees with the live buffers, which share no page, and once they are freed all its memory is one piece."""
    memory = sim._state.memory
    for pool, allocator in memory.allocators.items():
        live = sorted((each.place, each.size) for each in memory.live.values() if (each.device, each.memory) == pool)
        pages = [page for place, size in live for page in range(place, place + allocator.pages(size))]
        assert len(pages) == len(set(pages))
        assert (allocator.stats().used, allocator.stats().allocations) == (len(pages) * allocator.page_bytes, len(live))
        for place, size in live:
            allocator.release(place, size)
        regions = (sim.profile.memory if pool[1] == "main" else sim.profile.l3).regions
        assert all(allocator.allocate(size - size % allocator.page_bytes) is not None for size in regions)
        assert allocator.allocate(1) is None


@pytest.fixture(autouse=True)
def no_collector():
    """It would move the points about."""
    gc.disable()
    yield
    gc.enable()


def new_context():
    ctx = xdnn.Context()
    ok(xdnn.set_workspace_l3_size(ctx, 4096))
    return ctx


@pytest.mark.parametrize("step", [tensors, raw_pointers, scratch, streams])
def test_it_reaches_the_program_and_the_simulation_goes_on(step):
    profile = load_profile("r200")
    for point in itertools.count():
        with xpusim.simulate(profile, suppress="leak") as sim:
            ctx, interrupter = new_context(), Interrupter(point)
            step(ctx)
            was_raised = interrupter.run(step, ctx)
            assert was_raised == interrupter.has_struck, point
            assert is_unlocked(), point
            before = sim.memory_stats().allocations
            step(ctx)
            assert sim.memory_stats().allocations <= before, point
            assert sim.findings == [], point
            assert sim.elapsed_us >= 0
            assert_the_allocator_is_whole(sim)
        if not was_raised:
            break
    assert point > 100


def test_weights_that_were_being_written_are_not_taken_from_the_cache(sim, ctx):
    x, w, y = xpusim.to_device(VALUES), ones(4, 4), xpusim.empty((4, 4))
    w_max = xpusim.empty(ctx.max_ptr_size())  # Finding it gives points between the write and the end of the call.
    ok(xdnn.relu(ctx, x, w, 16, None, w_max))
    for point in itertools.count():
        ok(xdnn.constant(ctx, w, 16, 1))
        for _ in range(3):
            ok(xdnn.fc(ctx, x, w, y, 4, 4, 4, False, False, None, None, None))
        was_raised = Interrupter(point).run(xdnn.relu, ctx, x, w, 16, None, w_max)
        ok(xdnn.fc(ctx, x, w, y, 4, 4, 4, False, False, None, None, None))
        np.testing.assert_array_equal(y.numpy(), products.quantised(products.matmul, VALUES, w.numpy()), str(point))
        if not was_raised:
            break
    assert point > 10 and sim.findings == []
