"""What a simulation remembers does not grow with the length of the run, and what it forgets is the oldest."""

import gc
import weakref

import numpy as np
import pytest

import xpusim
from tests.support import context_on, kinds, malloc, new_stream, ok, ones, order_by_event
from xpusim import runtime, xdnn
from xpusim.device.memory.history import MAX_LANES, MAX_RANGES, LaneHistory
from xpusim.device.memory.host import MAX_TRANSFERS
from xpusim.device.streams import Stream

pytestmark = pytest.mark.slow


def alive(kind):
    """For kinds that the garbage collector tracks."""
    gc.collect()
    return sum(type(thing) is kind for thing in gc.get_objects())


def test_only_the_last_ten_thousand_frees_keep_their_sites(sim):
    pointers = [malloc(4) for _ in range(10_001)]
    assert not any(map(runtime.xpu_free, pointers))
    assert runtime.xpu_free(pointers[0]) == -707
    assert runtime.xpu_free(pointers[1]) == -707
    forgotten, remembered = sim.findings
    assert kinds(sim) == ["double-free"] * 2
    assert "only the last 10000 frees" in forgotten.message
    assert f"freed at {__file__}" in remembered.message


def test_only_the_last_ten_thousand_handles_keep_their_sites(sim):
    events = [runtime.xpu_event_create()[1] for _ in range(10_001)]
    assert not any(map(runtime.xpu_event_destroy, events))
    assert runtime.xpu_event_wait(events[0]) == -707
    assert runtime.xpu_event_wait(events[1]) == -707
    assert kinds(sim) == ["invalid-handle"] * 2
    assert ["destroyed at" in finding.message for finding in sim.findings] == [False, True]
    assert not sim._state.owed


def test_race_history_keeps_the_newest_ranges(sim, ctx):
    arena = xpusim.empty(MAX_RANGES + 1)
    for index in range(MAX_RANGES + 1):
        ok(xdnn.memset(ctx, arena.ptr + 4 * index, 0, 4))
    (buffer,) = sim._state.memory.live.values()
    assert len(next(iter(buffer.history.by_lane().values()))._writes) <= MAX_RANGES
    assert len(sim._state.memory.prepared) < MAX_RANGES
    with new_stream() as stream:
        ok(xdnn.memset(context_on(stream), arena.ptr + 4 * MAX_RANGES, 0, 4))
    assert kinds(sim) == ["race"]


def test_streams_that_the_host_waited_for_are_forgotten(sim):
    x, before = ones(4), (alive(Stream), alive(LaneHistory))
    for _ in range(100):
        with new_stream() as stream:
            ok(xdnn.relu(context_on(stream), x, x, 4))
            order_by_event(stream, None)
            ok(runtime.xpu_wait())
    assert alive(Stream) <= before[0] + 2
    assert alive(LaneHistory) <= before[1] + 2
    assert not sim.findings


def test_a_buffer_remembers_only_the_latest_streams_that_nothing_waited_for(sim, ctx):
    weights, before = ones(4), alive(LaneHistory)
    for _ in range(MAX_LANES + 50):
        with new_stream() as stream:
            ok(xdnn.relu(context_on(stream), weights, xpusim.empty(4), 4))
    assert alive(LaneHistory) <= before + MAX_LANES
    assert not sim.findings
    ok(xdnn.relu(ctx, weights, weights, 4))
    assert kinds(sim) == ["race"]


def test_uploads_hold_a_bounded_number_of_host_buffers_until_the_wait(sim):
    x, sources = xpusim.empty(4), []
    for _ in range(MAX_TRANSFERS + 50):
        source = np.ones(4, np.float32)
        ok(runtime.xpu_memcpy_async(x, source, 16, runtime.XPU_HOST_TO_DEVICE))
        sources.append(weakref.ref(source))
    del source
    assert sum(source() is not None for source in sources) == MAX_TRANSFERS
    ok(runtime.xpu_wait())
    assert all(source() is None for source in sources)
    assert not sim.findings


def test_downloads_past_the_limit_are_delivered_early_and_never_lost(sim):
    x, targets = ones(4), np.zeros((MAX_TRANSFERS + 50, 4), np.float32)
    for target in targets:
        ok(runtime.xpu_memcpy_async(target, x, 16, runtime.XPU_DEVICE_TO_HOST))
    assert (targets[:50] == 1).all()
    assert np.isnan(targets[50:]).all()
    ok(runtime.xpu_wait())
    assert (targets == 1).all()
    assert not sim.findings


def test_a_freed_buffer_gives_its_memory_back_while_its_partners_live(sim, ctx):
    x, y, unread = ones(4), ones(4), ones(4)
    ok(xdnn.swish_grad(ctx, x, x, y, 4))
    lasting = dict(sim._state.memory.prepared._commands)
    ok(xdnn.sigmoid_grad(ctx, unread, x, x, y, 4))
    contents = weakref.ref(sim._state.memory.buffer_at(unread.ptr).backing)
    del unread
    assert contents() is None
    assert lasting and all(sim._state.memory.prepared.get(key) is kept for key, kept in lasting.items())


def test_temporaries_do_not_push_out_what_is_kept_of_a_lasting_input(sim, ctx):
    weights, x = ones(4), ones(4)
    for _ in range(50):
        y = xpusim.empty(4)
        ok(xdnn.add(ctx, x, weights, y, 4))
        x = y
    assert len(sim._state.memory.prepared) == sim._state.memory.prepared._added == 1


def test_a_lasting_input_does_not_remember_every_output(sim, ctx):
    x = ones(4)
    for _ in range(5000):
        ok(xdnn.relu(ctx, x, xpusim.empty(4), 4))
    (keys,) = sim._state.memory.prepared._keys_on.values()
    assert len(keys) < 4096
