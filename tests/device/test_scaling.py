"""Work and memory as a run grows, counted and never timed."""

import gc
import sys

import numpy as np
import pytest

import xpusim
from tests.support import context_on, kinds, ok, ones, order_by_event
from xpusim import runtime, xdnn
from xpusim.schema.order import Lane


def lines_run(action):
    """Lines of xpusim's own Python."""
    count = 0

    def on_line(frame, event, _):
        nonlocal count
        count += event == "line"
        return on_line

    earlier = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_globals["__name__"].startswith("xpusim") else None)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return count


def into_columns(ctx, x, y, rows, first, beta=0):
    """Two of the four columns of `y` get `x`."""
    w = xpusim.to_device(np.eye(2, dtype=np.float32))
    fc_fusion, shape = xdnn.fc_fusion[np.float32, np.float32, np.float32, np.float32], (rows, 2, 2, False, False)
    return fc_fusion(ctx, x, w, y.ptr + 4 * first, *shape, None, None, None, 2, 2, 4, 1, beta, None, 0)


def test_rows_with_gaps_between_them_are_handled_all_at_once():
    """One step for each row is what makes it quadratic, since each moves the list of all the written runs."""

    def lines(rows):
        values = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
        with xpusim.simulate("r200", threads=1) as sim:
            ctx, x, y = xdnn.Context(), xpusim.to_device(values), xpusim.empty((rows, 4))
            steps = ((0, 0), (0, 1), (2, 0))
            count = lines_run(lambda: [ok(into_columns(ctx, x, y, rows, *step)) for step in steps])
            np.testing.assert_array_equal(y.numpy(), np.hstack([2 * values, values]))
        assert kinds(sim) == []
        return count

    lines(1000)
    assert lines(20_000) < lines(2000) + 1000


def test_the_gaps_between_rows_stay_unwritten(sim, ctx):
    y = xpusim.empty((5000, 4))
    ok(into_columns(ctx, ones(5000, 2), y, 5000, 0))
    assert into_columns(ctx, ones(5000, 2), y, 5000, 1, beta=1) == xdnn.INVALID_PARAM
    assert "only 5000 of 10000 values of y" in sim.findings[0].message
    np.testing.assert_array_equal(y.numpy(), [[1, 1, np.nan, np.nan]] * 5000)


class Jobs:
    """Each has a stream of its own, which follows the last job's and is never waited for."""

    def __init__(self, keeps_streams):
        self.total, self.one, self.stream = ones(4), ones(4), None
        self._keeps_streams = keeps_streams

    def run(self, count):
        for _ in range(count):
            previous, (_, self.stream) = self.stream, runtime.xpu_stream_create()
            order_by_event(previous, self.stream)
            ok(xdnn.add(context_on(self.stream), self.total, self.one, self.total, 4))
            if previous and not self._keeps_streams:
                ok(runtime.xpu_stream_destroy(previous))


def lanes_alive():
    gc.collect()
    return sum(type(thing) is Lane for thing in gc.get_objects())


@pytest.mark.parametrize("keeps_streams", [False, True])
def test_a_stream_for_each_job_costs_the_same_after_a_thousand_jobs(sim, keeps_streams):
    sim.suppress("leak")
    jobs = Jobs(keeps_streams)
    jobs.run(100)
    early = lines_run(lambda: jobs.run(50)), lanes_alive()
    jobs.run(1000)
    late = lines_run(lambda: jobs.run(50)), lanes_alive()
    assert late[0] < 1.1 * early[0] and late[1] <= early[1]
    assert kinds(sim) == []

    ok(xdnn.relu(xdnn.Context(), jobs.total, xpusim.empty(4), 4))
    assert kinds(sim) == ["race"]
    ok(runtime.xpu_wait(jobs.stream))
    assert (jobs.total.numpy().tolist(), kinds(sim)) == ([1201] * 4, ["race"])
