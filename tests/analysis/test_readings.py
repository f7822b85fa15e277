import copy
import pickle
import random
import tracemalloc

import msgspec
import pytest

from tests.timing.programs import by, communicating_program, entangled_program, random_profile
from tests.timing.samples import ROUND, SITE, launch
from tests.timing.test_timeline import in_program_order
from xpusim.analysis.readings import Readings
from xpusim.analysis.snapshots import SnapshotList
from xpusim.schema.records import Launch, Wait
from xpusim.timing.agenda import Agenda
from xpusim.timing.estimator import Estimator
from xpusim.timing.timeline import finish_us
from xpusim.trace.writer import TraceWriter


def new_run(profile=ROUND):
    trace = TraceWriter(None, profile, 4)
    return trace, Readings(trace, profile)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("hosts", "streams", "devices"), [(1, 1, 1), (1, 3, 1), (1, 3, 2), (3, 1, 1), (3, 3, 1), (4, 4, 3), (4, 4, 4)]
)
def test_reading_often_gives_the_times_of_one_whole_replay(hosts, streams, devices, seed):
    rng = random.Random(f"{hosts} {streams} {devices} {seed}")
    check_readings(rng, random_profile(rng), list(entangled_program(rng, 600, hosts, streams, devices)), hosts)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("hosts", "devices"), [(1, 1), (1, 3), (3, 3)])
def test_so_it_does_with_collectives(hosts, devices, seed):
    rng = random.Random(f"{hosts} {devices} {seed}")
    check_readings(rng, random_profile(rng), list(communicating_program(rng, 300, hosts, devices)), hosts)


def check_readings(rng, profile, records, hosts):
    trace, readings = new_run(profile)
    questions = [lambda: readings.now_us(rng.randrange(hosts)), readings.elapsed_us, readings.launches]
    asked, often = rng.sample(questions, rng.randint(1, 3)), rng.choice([0.03, 0.3, 1])
    checked = {*rng.sample(range(len(records)), 5), len(records) - 1}
    for index, record in enumerate(records):
        trace.append(record)
        if rng.random() < often:
            rng.choice(asked)()
        if index in checked:
            whole = in_program_order(records[: index + 1], profile)
            clocks = {0: 0.0} | {each.record.host: each.returned_us for each in whole}
            assert {host: readings.now_us(host) for host in clocks} == clocks
            assert readings.elapsed_us() == finish_us(whole)
            launches = [(each.start_us, each.end_us) for each in whole if isinstance(each.record, Launch)]
            assert [(each.start_us, each.end_us) for each in readings.launches()] == launches


def one_stream(step):
    return [launch(9)]


def two_streams_and_a_wait(step):
    return [launch(9, clusters=2), launch(7, 1, clusters=2), Wait("xpu_wait", 0, SITE)]


def hosts_that_drift_apart(step):
    card = step % 4
    return by(card + 1, launch(3 + 50 * card, card, card), Wait("xpu_wait", card, SITE))


def hosts_that_share_a_card(step):
    return by(step % 2 + 1, launch(9, step % 2), Wait("xpu_wait", step % 2, SITE))


@pytest.mark.parametrize(
    "program", [one_stream, two_streams_and_a_wait, hosts_that_drift_apart, hosts_that_share_a_card]
)
def test_a_reading_does_only_the_work_of_what_is_new(monkeypatch, program):
    done = []
    for owner, name in ((Agenda, "step"), (Estimator, "estimate"), (SnapshotList, "__setitem__")):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments, method=method: done.append(1) or method(*arguments))
    trace, readings = new_run()
    for step in range(1000):
        for record in program(step):
            trace.append(record)
        readings.now_us(record.host), readings.elapsed_us(), readings.launches()
    assert 1000 < len(done) < 30 * 1000


def test_reading_the_clock_of_one_host_keeps_memory_flat():
    def held_bytes(steps):
        trace, readings = new_run()
        for step in range(steps):
            trace.append(launch(9, step % 2))
        tracemalloc.start()
        readings.now_us(0)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held

    assert held_bytes(5000) < 2 * held_bytes(500)


def test_an_interrupted_reading_leaves_the_next_one_right(monkeypatch):
    trace, readings = new_run()
    trace.append(launch(10))
    assert readings.elapsed_us() == 11
    trace.append(launch(20, 1))

    def interrupt(agenda):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Agenda, "step", interrupt)
        readings.elapsed_us()
    assert readings.elapsed_us() == 31


def numbers(count):
    original = SnapshotList()
    for number in range(count):
        original.append(number)
    return original


def test_a_snapshot_that_is_held_never_changes():
    original = numbers(2)
    held, iterator = original.snapshot(), iter(original.snapshot())
    original[0] = 7
    original.append(2)
    assert [original.snapshot() for _ in range(5)] == [[7, 1, 2]] * 5
    assert held == list(iterator) == [0, 1]


@pytest.mark.parametrize(
    "change",
    [
        *("x.pop(0)", "x.clear()", "x.reverse()", "x.sort(reverse=True)", "x.remove(1)", "x.insert(0, 9)"),
        *("x.append(9)", "x.extend([9])", "x += [9]", "x *= 0", "x[1] = 9", "del x[:2]"),
    ],
)
def test_changing_a_snapshot_changes_no_later_one(change):
    original = numbers(3)
    ours, plain = {"x": original.snapshot()}, {"x": [0, 1, 2]}
    exec(change, {}, ours), exec(change, {}, plain)
    assert ours.pop("x") == plain["x"]
    assert original.snapshot() == [0, 1, 2]


def test_a_snapshot_that_was_let_go_is_not_copied_again():
    original = numbers(100_000)
    for _ in range(3):
        held = original.snapshot()
    tracemalloc.start()
    for number in range(10):
        original[99_999] = number
        held = original.snapshot()
        assert held[-1] == number
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_a_snapshot_serves_wherever_a_list_does():
    snapshot = numbers(2).snapshot()
    assert isinstance(snapshot, list) and repr(snapshot) == "[0, 1]" and msgspec.json.encode(snapshot) == b"[0,1]"
    for made in (pickle.loads(pickle.dumps(snapshot)), copy.deepcopy(snapshot), snapshot[:], snapshot + snapshot[2:]):
        assert type(made) is list and made == [0, 1]
