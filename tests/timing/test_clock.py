"""The clocks of real threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xpusim
from xpusim import runtime, xdnn
from xpusim.analysis.analyse import analyse
from xpusim.device import clock
from xpusim.device.current import current_state
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import Advance, Join, SpanBegin, SpanEnd
from xpusim.trace.file import read_trace


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def drive(card):
    runtime.xpu_set_device(card)
    ctx, x = xdnn.Context(), xpusim.to_device(np.ones(1 << 16, np.float32))
    for _ in range(20):
        assert xdnn.relu(ctx, x, x, 1 << 16) == runtime.xpu_wait() == 0


def test_four_threads_that_each_drive_a_card_take_as_long_as_one(tmp_path):
    with xpusim.simulate(timing_only=True) as alone:
        drive(0)
    with xpusim.simulate(device_count=4, timing_only=True, trace=tmp_path / "run.jsonl") as together:
        threads = [threading.Thread(target=drive, args=(card,)) for card in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(together.launches) == 80
    assert together.elapsed_us == analyse(read_trace(tmp_path / "run.jsonl")).elapsed_us == alone.elapsed_us


def test_the_clock_runs_ahead_of_the_device_until_a_wait():
    with xpusim.simulate(timing_only=True) as sim:
        ctx, x, costs = xdnn.Context(), xpusim.to_device(np.ones(1 << 20, np.float32)), sim.profile.host
        before, no_launches = sim.now_us, sim.launches
        xdnn.relu(ctx, x, x, 1 << 20)
        assert sim.now_us == before + costs.dispatch_us < sim.elapsed_us == sim.launches[-1].end_us
        runtime.xpu_wait()
        assert sim.now_us == clock.now_us() == sim.launches[-1].end_us + costs.wait_us
        assert no_launches == []


def test_many_advances_make_one_record_before_the_next_call(tmp_path):
    with xpusim.simulate(trace=tmp_path / "run.jsonl") as sim:
        for step in range(1, 10_001):
            clock.advance(0.25)
            assert clock.now_us() == step / 4
        assert sim.elapsed_us == 2500
        with xpusim.span("after"):
            clock.advance(1)
        clock.advance(2)
    records = list(read_trace(tmp_path / "run.jsonl").records())
    assert records == [Advance(2500), SpanBegin(1, "after"), Advance(1), SpanEnd(1), Advance(2)]
    assert sim.now_us == sim.elapsed_us == in_a_thread(lambda: sim.now_us) == 2503


@pytest.mark.parametrize(("own_us", "joined_us"), [(5, 130), (500, 600)])
def test_a_thread_starts_at_the_first_threads_time_and_a_join_takes_the_later_clock(tmp_path, own_us, joined_us):
    def sleep():
        with xpusim.span("sleep"):
            started_us = clock.now_us()
        clock.advance(30)
        return started_us, current_state().thread.host

    with xpusim.simulate(trace=tmp_path / "run.jsonl") as sim:
        clock.advance(100)
        started_us, host = in_a_thread(sleep)
        clock.advance(own_us)
        assert (started_us, sim.now_us, sim.elapsed_us) == (100, 100 + own_us, joined_us)
        clock.join(host)
        assert sim.now_us == joined_us
    records = list(read_trace(tmp_path / "run.jsonl").records())
    assert records[-1] == Join(1) and SpanBegin(1, "sleep", host=1) in records and SpanEnd(1, host=1) in records


@pytest.mark.parametrize("time_us", [-1, float("nan"), float("inf")])
def test_a_clock_only_goes_forward_by_a_finite_time(time_us):
    with xpusim.simulate(), pytest.raises(InvalidArgument, match="a clock advances by 0 to"):
        clock.advance(time_us)
