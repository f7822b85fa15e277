import math
import random
from collections import defaultdict

import pytest
from msgspec.structs import replace

from tests.timing.programs import by, entangled_program, random_call, random_profile
from tests.timing.samples import ROUND, SITE, launch
from tests.timing.test_timeline import in_program_order
from xpusim.schema.records import Access, Advance, Allocate, EventRecord, EventWait, Join, Launch, Wait
from xpusim.timing.timeline import finish_us, replay


def touching(mode, offset, size, stream):
    return replace(launch(3, stream, stream), operands=(Access("x", 5, size, mode, offset),))


def test_four_hosts_with_a_card_each_take_as_long_as_one():
    def job(card):
        return by(card + 1, *[launch(10, card, card), Wait("xpu_wait", card, SITE)] * 5)

    assert finish_us(replay([record for card in range(4) for record in job(card)], ROUND)) == 5 * (1 + 10 + 5)


def test_a_host_starts_where_the_first_host_is_at_its_first_record():
    records = [Advance(40.0), *by(1, Allocate(1, 0, "main", 4, 4096, SITE)), Advance(500.0), *by(1, launch(3))]
    assert in_program_order(records)[-1].called_us == 40


@pytest.mark.parametrize(
    ("earlier", "later", "called_us"),
    [
        (launch(50), launch(3), 101),
        (launch(50), launch(3, 1, 1), 0),
        (Wait("xpu_wait", 0, SITE), launch(3), 105),
        (EventRecord(7, 0, SITE), EventWait(7, 1, SITE), 101),
        (EventRecord(7, 0, SITE), EventWait(8, 1, SITE), 0),
        (touching("write", 8, 8, 0), touching("read", 15, 8, 1), 101),
        (touching("update", 8, 8, 0), touching("write", 0, 9, 1), 101),
        (touching("write", 8, 8, 0), touching("write", 16, 8, 1), 0),
        (touching("write", 8, 8, 0), touching("read", 0, 8, 1), 0),
        (touching("read", 8, 8, 0), touching("read", 8, 8, 1), 0),
        (launch(50), Join(1), 101),
        (launch(50), Join(9), 0),
    ],
)
def test_a_call_follows_another_hosts_only_where_they_meet(earlier, later, called_us):
    assert in_program_order([*by(1, Advance(100.0), earlier), *by(2, later)])[-1].called_us == called_us


def test_a_host_that_is_recorded_later_gets_the_units_first_if_its_clock_is_behind():
    _, ahead, behind = in_program_order([*by(1, Advance(4.0), launch(10)), *by(2, launch(10, stream=1))])
    assert [(each.start_us, each.end_us) for each in (behind, ahead)] == [(1, 11), (11, 21)]


def returns_and_ends_by_the_rules(activities, profile):
    """For streams that each have a device to themselves. It looks back over every earlier call, byte by byte."""

    def met(record):
        places = {(name, getattr(record, name, None)) for name in ("stream", "event")}
        return {place for place in places if place[1] is not None}

    def shared_bytes(record, modes):
        operands = [each for each in getattr(record, "operands", ()) if each.buffer == 2 and each.mode in modes]
        return {byte for each in operands for byte in range(each.offset, each.offset + each.bytes)}

    costs, tick_us = profile.host, profile.dma.device_tick_us
    clocks, ends, events, calls = {0: 0.0}, defaultdict(list), defaultdict(float), []
    for activity in activities:
        record = activity.record
        touched = met(record) | shared_bytes(record, ("read", "write", "update"))
        now = max([clocks.get(record.host, clocks[0]), *(returned for marks, returned in calls if marks & touched)])
        if isinstance(record, Wait):
            end = now = max([now, *ends[record.stream]]) + costs.wait_us
        elif isinstance(record, EventWait) and record.stream is None:
            end = now = max(now, events[record.event]) + costs.wait_us
        elif hasattr(record, "stream"):
            queued = ends[record.stream]
            dispatch_us = costs.dispatch_us + (costs.framework_us if getattr(record, "frontend", "") else 0)
            is_in_step = costs.onnx_in_step and isinstance(record, Launch) and record.frontend == "onnx"
            depth = 1 if is_in_step else costs.queue_depth
            now = max([now, *queued[: max(len(queued) - depth + 1, 0)]]) + dispatch_us
            end = max([now, *queued]) + (activity.estimate.time_us if activity.estimate else 0)
            if tick_us and getattr(record, "direction", None) == "device_to_device":
                # The programs' 40,000 bytes take 5 us with their set-up.
                end = math.ceil((max([now, *queued]) + 5) / tick_us) * tick_us
            if isinstance(record, EventRecord):
                events[record.event] = end
            elif isinstance(record, EventWait):
                end = max(end, events[record.event])
            queued.append(end)
            now = end + costs.wait_us if getattr(record, "blocking", False) else now
        else:
            end = now = max(now + getattr(record, "time_us", 0), clocks.get(getattr(record, "other", None), 0))
        clocks[record.host] = now
        calls.append((met(record) | shared_bytes(record, ("write", "update")), now))
        yield now, end


@pytest.mark.parametrize("seed", range(30))
def test_hosts_on_separate_devices_match_the_rules(seed):
    rng = random.Random(seed)
    profile = random_profile(rng)
    activities = in_program_order(entangled_program(rng, 300, hosts=4, streams=4, devices=4), profile)
    assert len(activities) == 300
    expected = list(returns_and_ends_by_the_rules(activities, profile))
    assert [(each.returned_us, each.end_us) for each in activities] == expected


@pytest.mark.parametrize("seed", range(30))
def test_the_real_order_of_independent_threads_on_one_device_changes_no_time(seed):
    rng = random.Random(seed)
    profile = random_profile(rng)
    threads = [[random_call(rng, stream, 0, event=stream) for _ in range(50)] for stream in (1, 2, 3)]

    def times_in_a_random_order():
        turns = rng.sample([0, 1, 2], counts=[50] * 3, k=150)
        if rng.random() < 0.5:
            turns.sort(key=rng.sample(range(3), 3).index)
        hosts, rest = {thread: turns.index(thread) + 1 for thread in range(3)}, list(map(iter, threads))
        records = [launch(9), *(replace(next(rest[thread]), host=hosts[thread]) for thread in turns)]
        by_thread = defaultdict(list)
        for thread, each in zip(turns, in_program_order(records, profile)[1:], strict=True):
            by_thread[thread].append((each.called_us, each.start_us, each.end_us, each.returned_us))
        return by_thread

    first = times_in_a_random_order()
    assert all(times_in_a_random_order() == first for _ in range(4))
