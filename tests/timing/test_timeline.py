import itertools
import random
import tracemalloc
from collections import defaultdict

import pytest
from msgspec.structs import replace

from tests.timing.samples import ROUND, SITE, copy, gemm, launch
from xpusim.schema.records import (
    Access,
    Advance,
    Allocate,
    EventRecord,
    EventWait,
    Free,
    Launch,
    SpanBegin,
    SpanEnd,
    Wait,
)
from xpusim.schema.work import Work
from xpusim.timing.estimator import Estimator
from xpusim.timing.serial import is_serial, serial_finish_us, serial_replay
from xpusim.timing.timeline import estimated, finish_us, replay

POLLED = replace(ROUND, dma=replace(ROUND.dma, device_tick_us=128.0))


def in_program_order(records, profile=ROUND):
    return sorted(replay(records, profile), key=lambda activity: activity.index)


def intervals(*records, profile=ROUND):
    return [(activity.start_us, activity.end_us) for activity in in_program_order(records, profile)]


def test_the_host_runs_ahead_of_an_in_order_stream():
    records = [launch(10), launch(20), Wait("xpu_wait", 0, SITE), launch(3)]
    assert intervals(*records) == [(1, 11), (11, 31), (2, 36), (37, 40)]


def test_a_blocking_copy_waits_for_its_stream_and_no_other():
    assert intervals(launch(100, stream=1), copy(9000), copy(9000, blocking=True), SpanEnd(1))[-1] == (27, 27)


def test_bookkeeping_takes_no_time():
    records = [launch(10), SpanBegin(1, "step"), Allocate(1, 0, "main", 4, 4096, SITE), Free(1, SITE), SpanEnd(1)]
    assert intervals(*records)[1:] == [(1, 1)] * 4


@pytest.mark.parametrize(
    ("first", "second", "second_start"),
    [
        (launch(10), launch(10, 1), 11),
        (launch(10), launch(10, 1, device=1), 2),
        (launch(10, clusters=2), launch(10, 1, clusters=2), 2),
        (launch(10, clusters=3), launch(10, 1, clusters=2), 11),
        (launch(10), launch(10, 1, work=gemm(1, 1, 1)), 2),
        (launch(10, work=gemm(1, 1, 1)), launch(10, 1, work=gemm(1, 1, 1)), 11),
        (launch(10, work=gemm(1, 1, 1), matrix_units=1), launch(10, 1, work=gemm(1, 1, 1), matrix_units=3), 2),
        (launch(10), copy(9000, stream=1), 2),
        (copy(9000), copy(9000, stream=1), 11),
        (copy(9000), copy(9000, "device_to_host", stream=1), 2),
    ],
)
def test_streams_overlap_only_where_the_units_allow(first, second, second_start):
    activity = in_program_order([first, second])[1]
    assert (activity.ready_us, activity.start_us) == (2, second_start)


@pytest.mark.parametrize("queue_depth", [1, 3, 64])
def test_one_stream_finishes_at_the_same_time_without_events(queue_depth):
    rng = random.Random(queue_depth)
    host = replace(ROUND.host, dispatch_us=7.3, queue_depth=queue_depth, onnx_in_step=True)
    profile = replace(POLLED, host=host)
    kinds = [launch(3), launch(4), launch(40), copy(777), copy(9001, blocking=True), Wait("xpu_wait", 0, SITE)]
    kinds += [replace(launch(9), frontend="onnx"), copy(5000, "device_to_device"), Advance(11.7), SpanEnd(1)]
    for length in range(60):
        records = rng.choices(kinds, [6, 6, 3, 3, 1, 1, 3, 1, 1, 1], k=length)
        steps = estimated(enumerate(records), Estimator(profile))
        assert serial_finish_us(steps, profile.host) == finish_us(replay(records, profile))


@pytest.mark.parametrize("queue_depth", [1, 3, 64])
@pytest.mark.parametrize(("dispatch_us", "least_timed"), [(7.31, 50), (3.0, 5), (0.0, 1)])
def test_one_stream_has_the_same_activities_without_events(queue_depth, dispatch_us, least_timed):
    rng = random.Random(queue_depth)
    host = replace(ROUND.host, dispatch_us=dispatch_us, framework_us=2.0, queue_depth=queue_depth, onnx_in_step=True)
    profile = replace(POLLED, host=host)
    kinds = [launch(3), launch(4), launch(40), copy(777), copy(9001, blocking=True), Wait("xpu_wait", 0, SITE)]
    kinds += [replace(launch(9), frontend="onnx"), copy(5000, "device_to_device"), Advance(2.0), SpanEnd(1)]
    assert is_serial(kinds)
    timed = 0
    for length in range(100):
        records = rng.choices(kinds, k=length // 3)
        if found := serial_replay(estimated(enumerate(records), Estimator(profile)), host):
            assert found == sorted(replay(records, profile), key=lambda activity: activity.index)
            timed += 1
    assert timed >= least_timed


def test_a_polled_copy_ends_on_the_next_tick_whenever_it_began():
    short, long = copy(10_000, "device_to_device"), copy(1_300_000, "device_to_device")
    found = intervals(short, launch(100), short, long, copy(1000), profile=POLLED)
    assert found == [(1, 128), (128, 228), (228, 256), (256, 512), (512, 514)]


@pytest.mark.parametrize(("frontend", "starts"), [("onnx", [3, 16, 29]), ("torch", [3, 13, 23]), ("", [1, 11, 21])])
def test_an_onnx_runtime_in_step_adds_its_time_to_the_devices(frontend, starts):
    profile = replace(ROUND, host=replace(ROUND.host, framework_us=2.0, onnx_in_step=True))
    found = intervals(*[replace(launch(10), frontend=frontend)] * 3, profile=profile)
    assert [start for start, _ in found] == starts


def test_a_runtime_in_step_waits_for_all_that_is_queued():
    profile = replace(ROUND, host=replace(ROUND.host, onnx_in_step=True))
    assert intervals(launch(10), launch(10), replace(launch(5), frontend="onnx"), profile=profile)[-1] == (22, 27)


def test_copies_queue_for_the_dma_engines():
    assert intervals(*(copy(90_000, "device_to_device", stream) for stream in range(3))) == [(1, 11), (2, 12), (11, 21)]


def test_a_small_launch_does_not_overtake_one_that_is_waiting():
    assert intervals(launch(10, clusters=2), launch(10, 1), launch(10, 2, clusters=1)) == [(1, 11), (11, 21), (21, 31)]


def test_an_event_wait_refers_to_the_latest_record_before_it():
    records = [
        *(launch(20), EventRecord(7, 0, SITE), EventWait(7, 1, SITE)),
        *(launch(50), EventRecord(7, 0, SITE), launch(3, 1, device=1), EventWait(7, None, SITE)),
    ]
    assert intervals(*records)[-2:] == [(21, 24), (6, 76)]


def streaming(time_us, stream, memory="main", **options):
    """A launch with no fixed cost on NO_FLOOR, which takes all of one memory's bandwidth and a single cluster."""
    size = time_us * (400_000 if memory == "l3" else 100_000)
    return replace(launch(3, stream, clusters=1, **options), operands=(Access("x", 1, size, "read", 0, memory),))


NO_FLOOR = replace(ROUND, kernel=replace(ROUND.kernel, launch_us=0.0, floor_us=0.0))


@pytest.mark.parametrize(
    ("records", "ends"),
    [
        # The first runs alone for 1 us, both run at half speed for 18 us, and the second does its last 11 us alone.
        ([streaming(10, 0), streaming(20, 1)], [20, 31]),
        ([streaming(10, 0, "l3"), streaming(20, 1, "l3")], [20, 31]),
        ([streaming(10, 0), streaming(20, 1, "l3")], [11, 22]),
        ([streaming(10, 0), streaming(20, 1, device=1)], [11, 22]),
        # 1,000 us of arithmetic needs a tenth of the bandwidth and gets it, so the other runs at nine tenths.
        ([streaming(100, 0, work=Work(vector_ops=10**7)), streaming(90, 1)], [1001, 102]),
    ],
)
def test_overlapping_launches_share_the_bandwidth_of_their_memory(records, ends):
    assert [end for _, end in intervals(*records, profile=NO_FLOOR)] == pytest.approx(ends)


def test_a_copy_takes_bandwidth_from_a_launch():
    size = 990_000
    sides = (Access("dst", 2, size, "write"), Access("src", 3, size, "read"))
    within = replace(copy(size, "device_to_device", 1), operands=sides)
    ends = [end for _, end in intervals(streaming(200, 0), within, profile=NO_FLOOR)]
    assert ends == pytest.approx([1 + 200 + 2 * size / 100_000, 102])


@pytest.mark.parametrize("seed", range(10))
def test_streams_that_saturate_the_memory_take_the_time_of_all_their_bytes(seed):
    rng = random.Random(seed)
    times = [rng.randint(5, 50) for _ in range(40)]
    records = [streaming(time_us, rng.randrange(4)) for time_us in times]
    assert finish_us(replay(records, NO_FLOOR)) == pytest.approx(1 + sum(times))


def test_a_run_that_ends_with_a_blocking_copy_ends_when_the_host_has_returned():
    assert finish_us(replay([copy(9000, blocking=True)], ROUND)) == 1 + 10 + 5


def test_a_full_stream_stalls_the_host():
    shallow = replace(ROUND, host=replace(ROUND.host, queue_depth=2))
    assert [activity.issued_us for activity in in_program_order([launch(10)] * 4, shallow)] == [1, 2, 12, 22]


def test_a_tgemm_that_the_device_lacks_warns_once():
    with pytest.warns(UserWarning, match="round cannot run fc with TGEMM bfloat16") as caught:
        intervals(*[launch(10, name="fc", work=gemm(1, 1, 1, "bfloat16"))] * 3)
    assert len(caught) == 1


def random_program(seed, device_of):
    rng = random.Random(seed)
    for _ in range(60):
        stream, event = rng.randrange(4), rng.randrange(3)
        kernel = launch(rng.randint(3, 30), stream, device_of(stream), clusters=rng.randint(1, 4))
        others = [
            EventRecord(event, stream, SITE),
            EventWait(event, rng.choice([stream, stream, None]), SITE),
            Wait("xpu_wait", stream, SITE),
        ]
        yield rng.choices([kernel, *others], weights=[6, 3, 3, 1])[0]


def end_times_without_contention(records):
    host, streams, events = 0, defaultdict(int), defaultdict(int)
    for record in records:
        if isinstance(record, Wait) or record.stream is None:
            host = max(host, streams[record.stream] if isinstance(record, Wait) else events[record.event]) + 5
            yield host
            continue
        host += 1
        end = max(host, streams[record.stream])
        if isinstance(record, Launch):
            end += 3 + record.operands[0].bytes // 100_000
        elif isinstance(record, EventRecord):
            events[record.event] = end
        else:
            end = max(end, events[record.event])
        streams[record.stream] = end
        yield end


@pytest.mark.parametrize("seed", range(20))
def test_streams_on_separate_devices_match_a_plain_recurrence(seed):
    records = list(random_program(seed, device_of=lambda stream: stream))
    assert [end for _, end in intervals(*records)] == list(end_times_without_contention(records))


@pytest.mark.parametrize("seed", range(20))
def test_competing_streams_finish_and_never_overbook_the_clusters(seed):
    records = list(random_program(seed, device_of=lambda stream: 0))
    activities = in_program_order(records)
    assert [activity.record for activity in activities] == records
    assert activities == in_program_order(records)
    kernels = [activity for activity in activities if isinstance(activity.record, Launch)]
    for kernel in kernels:
        assert sum(other.record.clusters for other in kernels if other.start_us <= kernel.start_us < other.end_us) <= 4


def test_memory_does_not_grow_with_the_run():
    def peak_bytes(steps):
        program = ((launch(9), EventRecord(step, 0, SITE), EventWait(step, step + 1, SITE)) for step in range(steps))
        tracemalloc.start()
        assert sum(1 for _ in replay(itertools.chain.from_iterable(program), ROUND)) == 3 * steps
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(3000) < 2 * peak_bytes(300)
