"""Calls that come while a custom operator's function runs: from the function, or from a thread that it waits for."""

import os
import threading

import numpy as np
import pytest

import xpusim
from tests.support import kinds, malloc, ok, ones, python, upload, write_script
from xpusim import runtime, xdnn
from xpusim.cluster import custom_operator
from xpusim.schema.records import Free, Launch

VALUES = np.array([-1, 2, -3, 4], np.float32)


def during_an_operator(ctx, action, x=None):
    """What `action` returns when the function of an operator calls it. The operator's own result must be right."""
    results = []

    @custom_operator(reads={"x": 4}, writes={"y": 4})
    def doubles(x, y):
        results.append(action())
        y[:] = 2 * x

    y = xpusim.empty(4)
    ok(doubles(ctx, x or xpusim.to_device(VALUES), y))
    np.testing.assert_array_equal(y.numpy(), 2 * VALUES)
    return results[0]


def test_numpy_gives_the_tensors_values(sim, ctx):
    other = xpusim.to_device(VALUES + 10)
    np.testing.assert_array_equal(during_an_operator(ctx, other.numpy), VALUES + 10)
    assert kinds(sim) == []


def test_a_bad_call_is_refused_with_its_reason(sim, ctx):
    outside = runtime.xpu_set_device(99), xpusim.last_error()
    assert outside[0] != 0 and "99" in outside[1]
    runtime.xpu_malloc(-1)
    assert during_an_operator(ctx, lambda: (runtime.xpu_set_device(99), xpusim.last_error())) == outside
    assert runtime.xpu_current_device() == (0, 0)


def test_a_launch_runs_at_once_and_is_recorded(sim, ctx):
    def rectify():
        out = xpusim.empty(4)
        ok(xdnn.relu(ctx, xpusim.to_device(VALUES), out, 4))
        return out.numpy()

    np.testing.assert_array_equal(during_an_operator(ctx, rectify), [0, 2, 0, 4])
    assert [launch.name for launch in sim.launches] == ["relu", "doubles"]
    assert (kinds(sim), sim.memory_stats().used) == ([], 0)


def test_a_launch_is_checked(sim, ctx):
    assert during_an_operator(ctx, lambda: xdnn.relu(ctx, ones(4), ones(4), 5)) == xdnn.INVALID_PARAM
    assert [(each.kind, each.call, each.file) for each in sim.findings] == [("out-of-bounds", "relu", __file__)]


def test_an_operator_may_run_inside_another(sim, ctx):
    assert during_an_operator(ctx, lambda: during_an_operator(ctx, lambda: 7)) == 7
    assert (kinds(sim), len(sim.launches)) == ([], 2)


def test_a_free_of_the_operators_own_input_comes_after_the_launch(sim, ctx):
    x = upload(VALUES)
    assert during_an_operator(ctx, lambda: runtime.xpu_free(x), x) == 0
    assert (kinds(sim), sim.memory_stats().used) == ([], 0)
    assert [type(each) for each in sim._state.trace.records() if type(each) in (Launch, Free)][:2] == [Launch, Free]


def test_a_second_free_is_found_at_its_own_line(sim, ctx):
    pointer = malloc(4)

    def free_twice():
        runtime.xpu_free(pointer)
        runtime.xpu_free(pointer)

    during_an_operator(ctx, free_twice)
    assert [(each.kind, each.line) for each in sim.findings] == [
        ("double-free", free_twice.__code__.co_firstlineno + 2)
    ]


def test_destroys_take_effect_when_the_operator_ends(sim, ctx):
    (_, stream), (_, event), other = runtime.xpu_stream_create(), runtime.xpu_event_create(), xdnn.create_context()
    _, pinned = runtime.xpu_host_alloc(16)

    def destroy():
        xdnn.destroy_context(other)
        return runtime.xpu_stream_destroy(stream) or runtime.xpu_event_destroy(event) or runtime.xpu_host_free(pinned)

    assert during_an_operator(ctx, destroy) == 0
    sim.close()
    assert kinds(sim) == []


def test_a_free_is_not_lost_if_the_function_then_raises(sim, ctx):
    pointer, y = malloc(1 << 20), xpusim.empty(4)
    before = sim.memory_stats().used

    @custom_operator(writes={"y": 4})
    def fails(y):
        runtime.xpu_free(pointer)
        raise ValueError

    with pytest.raises(ValueError):
        fails(ctx, y)
    assert sim.memory_stats().used == before - (1 << 20)


def test_another_threads_call_waits_for_the_operator(sim, ctx):
    x = ones(4)
    thread = threading.Thread(target=lambda: xdnn.relu(xdnn.Context(), x, x, 4))

    def start():
        thread.start()
        thread.join(0.05)
        return thread.is_alive()

    assert during_an_operator(ctx, start)
    thread.join()
    assert [launch.name for launch in sim.launches] == ["doubles", "relu"]


COLLECTS = """
    import faulthandler, gc, sys, threading
    import xpusim
    from xpusim import runtime, xdnn
    from xpusim.cluster import custom_operator
    from xpusim.device import releases

    releases._PATIENCE_SECONDS = 0.01
    gc.disable()
    sim = xpusim.simulate() if sys.argv[1] == "block" else xpusim.current_simulation()

    class Owner:
        def __init__(self):
            self.cycle, self.tensor = self, xpusim.empty(4)
            self.pointer, self.pinned = runtime.xpu_malloc(4)[1], runtime.xpu_host_alloc(4)[1]
            self.stream, self.event = runtime.xpu_stream_create()[1], runtime.xpu_event_create()[1]
            self.ctx = xdnn.create_context()

        def __del__(self):
            xdnn.destroy_context(self.ctx)
            codes.extend([runtime.xpu_free(self.pointer), runtime.xpu_host_free(self.pinned)])
            codes.extend([runtime.xpu_stream_destroy(self.stream), runtime.xpu_event_destroy(self.event)])

    @custom_operator(writes={"y": 4})
    def waits_for_the_collector(y):
        faulthandler.dump_traceback_later(20, exit=True)
        thread = threading.Thread(target=gc.collect)
        thread.start()
        thread.join()
        faulthandler.cancel_dump_traceback_later()
        y[:] = 3

    codes, y = [], xpusim.empty(4)
    Owner(), Owner()
    cycle = [xpusim.empty(4)]
    cycle.append(cycle)
    del cycle
    assert sim.memory_stats().allocations == 6
    assert waits_for_the_collector(xdnn.Context(), y) == 0
    assert codes == [0] * 8 and sim.memory_stats().allocations == 1
    assert y.numpy().tolist() == [3] * 4
    sim.close()
    assert sim.findings == []
"""


@pytest.mark.parametrize("clock", ["host", "simulated"])
@pytest.mark.parametrize("simulation", ["block", "implicit"])
def test_the_collector_may_drop_and_free_on_a_thread_that_the_function_waits_for(tmp_path, simulation, clock):
    run = python(write_script(tmp_path, COLLECTS), simulation, env=os.environ | {"XPUSIM_CLOCK": clock}, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
