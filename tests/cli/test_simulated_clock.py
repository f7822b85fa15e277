"""What a Python program's own timers show."""

import json
import os
import textwrap

import pytest

from tests.support import command, python, write_script
from xpusim.analysis.analyse import analyse
from xpusim.schema.profile_files import load_profile
from xpusim.trace.file import read_trace

pytestmark = pytest.mark.slow

HOST = load_profile("r200").host
READING_US, WAIT_US = 0.05, 50_000
PRELUDE = """
from time import perf_counter
import asyncio, json, queue, subprocess, threading, time, timeit
import xpusim
from xpusim import runtime, xdnn

COUNT, shown, real = 1 << 20, {}, {}

def measure(name, action):
    real_start, start = time.clock_gettime(time.CLOCK_MONOTONIC), time.perf_counter_ns()
    action()
    shown[name] = (time.perf_counter_ns() - start) / 1000
    real[name] = (time.clock_gettime(time.CLOCK_MONOTONIC) - real_start) * 1e6

def prepare(card=0):
    runtime.xpu_set_device(card)
    ctx, x = xdnn.Context(), xpusim.empty(COUNT, "float32")
    assert xdnn.constant(ctx, x, COUNT, 1.0) == runtime.xpu_wait() == 0
    def work():
        for _ in range(20):
            assert xdnn.relu(ctx, x, x, COUNT) == 0
        runtime.xpu_wait()
    return work
"""


def run(tmp_path, body, *flags, launcher=("-m", "xpusim", "run", "--clock", "simulated"), **variables):
    script = write_script(tmp_path, f"{PRELUDE}{textwrap.dedent(body)}\nprint(json.dumps([shown, real]))")
    result = python(*launcher, *flags, script, cwd=tmp_path, env=os.environ | variables, timeout=240)
    assert result.returncode == 0, result.stderr
    return *json.loads(result.stdout), result.stderr


@pytest.mark.parametrize("how", [{}, {"launcher": (), "XPUSIM_CLOCK": "simulated"}], ids=["flag", "variable"])
def test_a_benchmark_prints_the_estimate(tmp_path, how):
    body = """
        work = prepare()
        for clock in (perf_counter, time.time, time.monotonic, time.perf_counter_ns, time.time_ns, time.monotonic_ns):
            start = clock()
            work()
            shown[clock.__name__] = (clock() - start) * (1e-3 if clock.__name__.endswith("_ns") else 1e6)
        shown["timeit"] = timeit.timeit(work, number=3) / 3 * 1e6
        real["relu"] = xpusim.current_simulation().launches[-1].time_us
    """
    shown, real, said = run(tmp_path, body, **how)
    by_hand = HOST.dispatch_us + 20 * real["relu"] + HOST.wait_us
    assert shown.pop("time") == pytest.approx(by_hand, abs=0.5)  # A float holds the date to a quarter of a microsecond.
    assert len(shown) == 6 and shown == pytest.approx(dict.fromkeys(shown, by_hand), abs=2 * READING_US)
    assert "own timers" not in said


@pytest.mark.parametrize(("flags", "variable"), [((), ""), (("--clock", "host"), "simulated")])
def test_the_host_clock_is_real_and_the_summary_says_so(tmp_path, flags, variable):
    body = "prepare(); measure('own_code', lambda: subprocess.run(['sleep', '0.05']))"
    shown, _, said = run(tmp_path, body, *flags, launcher=("-m", "xpusim", "run"), XPUSIM_CLOCK=variable)
    (note,) = (line for line in said.splitlines() if "own timers measured the emulator" in line)
    assert shown["own_code"] >= WAIT_US and "--clock simulated" in note


def test_four_threads_with_a_card_each_take_as_long_as_one(tmp_path):
    body = """
        def drive(cards):
            go = threading.Event()  # The first thread is joined before the others really begin.
            def job(card):
                card and go.wait()
                prepare(card)()
            threads = [threading.Thread(target=job, args=(card,)) for card in range(cards)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
                go.set()
        def nested():
            thread = threading.Thread(target=lambda: (drive(4), drive(4)))
            thread.start(), thread.join()
        measure("first", lambda: drive(4))
        measure("one", lambda: drive(1))
        measure("four", lambda: drive(4))
        measure("nested", nested)
    """
    shown, _, _ = run(tmp_path, body, "--device-count", 4, "--trace", "t.jsonl")
    report, jobs = analyse(read_trace(tmp_path / "t.jsonl")), 4 + 1 + 4 + 8
    assert shown["one"] > sum(operator.time_us for operator in report.operators) / jobs > 0
    assert [shown["first"], shown["four"], shown["nested"] / 2] == pytest.approx([shown["one"]] * 3, abs=READING_US)
    assert report.elapsed_us == pytest.approx(5 * shown["one"], abs=1)


def test_sleeps_and_timed_waits_last_their_length_on_both_clocks(tmp_path):
    body = """
        import contextlib
        def runs_out(wait):
            with contextlib.suppress(queue.Empty, subprocess.TimeoutExpired):
                wait()
        def in_a_thread(action):
            thread = threading.Thread(target=action)
            thread.start(), thread.join()
        def until_a_deadline():
            deadline = time.monotonic() + 0.05
            while time.monotonic() < deadline:
                threading.Event().wait(0.01)
        async def two_sleeps():
            await asyncio.gather(asyncio.sleep(0.05), asyncio.sleep(0.05))
        prepare()()
        measure("sleep", lambda: time.sleep(0.05))
        measure("sleeping_thread", lambda: in_a_thread(lambda: time.sleep(0.05)))
        measure("event", lambda: threading.Event().wait(0.05))
        measure("deadline", until_a_deadline)
        measure("queue", lambda: runs_out(lambda: queue.Queue().get(timeout=0.05)))
        measure("subprocess", lambda: runs_out(lambda: subprocess.run(["sleep", "100"], timeout=0.05)))
        measure("asyncio", lambda: asyncio.run(two_sleeps()))
    """
    shown, real, _ = run(tmp_path, body)
    assert len(shown) == 7 and shown == pytest.approx(dict.fromkeys(shown, WAIT_US), abs=1)
    assert min(real.values()) >= WAIT_US


def test_a_spin_on_the_clock_ends_and_starts_no_simulation(tmp_path):
    body = """
        def spin():
            end, real["readings"] = time.monotonic() + 0.05, 0
            while time.monotonic() < end:
                real["readings"] += 1
        measure("spin", spin)
    """
    shown, real, said = run(tmp_path, body)
    assert WAIT_US < shown["spin"] < WAIT_US + 20 and real["readings"] < 20_000
    assert "made no device calls" in said


def test_the_clock_runs_on_through_blocks(tmp_path):
    body = """
        def block(inside=lambda: None):
            with xpusim.simulate() as sim:
                prepare()()
                inside()
                prepare()()
            real["estimate"] = sim.elapsed_us
        measure("first", block)
        measure("second", block)
        measure("nested", lambda: block(block))
    """
    shown, real, _ = run(tmp_path, body)
    estimate = real["estimate"]
    assert shown == pytest.approx({"first": estimate, "second": estimate, "nested": 2 * estimate}, abs=2 * READING_US)


def test_only_the_sleeps_of_a_thread_that_calls_count_in_the_estimate(tmp_path):
    body = """
        def elapsed(name, action):
            with xpusim.simulate() as sim:
                thread = threading.Thread(target=lambda: (time.sleep(0.05), action(), done.set()))
                done = threading.Event()
                thread.start(), done.wait()
            shown[name] = sim.elapsed_us
        elapsed("idle", lambda: None)
        elapsed("calling", runtime.xpu_wait)
    """
    assert run(tmp_path, body)[0] == {"idle": 0, "calling": WAIT_US + HOST.wait_us}


def test_a_clock_function_still_serves_as_a_class_attribute_and_pickles(tmp_path):
    body = """
        import pickle
        class Stopwatch:
            read = time.perf_counter
        measure("reading", Stopwatch().read)
        assert pickle.loads(pickle.dumps(time.sleep)) is time.sleep
    """
    assert run(tmp_path, body)[0]["reading"] == pytest.approx(2 * READING_US)


def test_a_bad_clock_is_refused(tmp_path):
    script, bad = write_script(tmp_path, "import xpusim; xpusim.simulate()"), os.environ | {"XPUSIM_CLOCK": "fast"}
    by_flag, by_variable = command("run", "--clock", "fast", script), command("run", script, env=bad)
    assert (by_flag.returncode, by_flag.stderr) == (2, "xpusim: clock is 'fast'; it must be one of host, simulated\n")
    assert by_variable.returncode == 2 and "XPUSIM_CLOCK is 'fast'" in by_variable.stderr
    assert "InvalidArgument: XPUSIM_CLOCK is 'fast'" in python(script, env=bad).stderr


def test_a_thread_that_only_drops_a_tensor_and_sleeps_adds_nothing(tmp_path):
    body = """
    tensors, done = [xpusim.empty(4)], threading.Event()
    threading.Thread(target=lambda: (tensors.clear(), time.sleep(0.01), done.set())).start()
    done.wait()
    sim = xpusim.current_simulation()
    shown.update(elapsed=sim.elapsed_us, allocations=sim.memory_stats().allocations)
    """
    assert run(tmp_path, body)[0] == {"elapsed": 0, "allocations": 0}
