"""What a C++ program's own timers show."""

import pytest

from tests.sdk.building import PROGRAMS, build, run, succeed
from tests.support import command
from xpusim.analysis.analyse import analyse
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Join, Launch
from xpusim.timing.timeline import replay
from xpusim.trace.file import read_trace

pytestmark = pytest.mark.slow

R200 = load_profile("r200")
READING_US, WAIT_US = 0.05, 50_000
SIMULATED = {"XPUSIM_CLOCK": "simulated", "XPUSIM_DEVICE_COUNT": 4}


@pytest.fixture(scope="module")
def timers_object(sdk):
    return build(sdk, PROGRAMS / "timers.cc", sdk.parent / "timers.o", "-c", "-fPIC")


@pytest.fixture(scope="module")
def timers(sdk, timers_object):
    return build(sdk, timers_object, sdk.parent / "timers", "-pthread")


def printed(result):
    assert result.returncode == 0, result.stderr
    return {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}


def test_a_benchmark_prints_the_estimate(timers, tmp_path):
    result = command("run", "--clock", "simulated", "--trace", tmp_path / "t.jsonl", timers, "benchmark")
    times, trace = printed(result), read_trace(tmp_path / "t.jsonl")
    relu_us = [each.estimate.time_us for each in replay(trace.records(), R200) if type(each.record) is Launch][1]
    by_hand = R200.host.dispatch_us + 20 * relu_us + R200.host.wait_us
    assert times["chrono"] == pytest.approx(by_hand + READING_US, abs=0.002)
    assert times["now_us"] == pytest.approx(by_hand + 4 * READING_US, abs=0.002)
    assert times["gettimeofday"] == pytest.approx(by_hand + 3 * READING_US, abs=1)
    assert times["no_wait"] == pytest.approx(R200.host.dispatch_us + READING_US, abs=0.002)
    assert times["whole"] == pytest.approx(analyse(trace).elapsed_us, rel=0.02)
    assert "own timers" not in result.stderr


def test_the_host_clock_is_real_and_the_summary_says_so(timers):
    result = command("run", timers, "benchmark")
    times, simulated = printed(result), printed(run(timers, "benchmark", **SIMULATED))
    assert times["no_wait"] <= times["real_no_wait"] and times["whole"] > times["real_chrono"]
    assert times["now_us"] == pytest.approx(simulated["now_us"] - 4 * READING_US)
    (note,) = (line for line in result.stderr.splitlines() if "own timers measured the emulator" in line)
    assert "--clock simulated" in note


def test_four_threads_with_a_card_each_take_as_long_as_one(timers, tmp_path):
    times = printed(run(timers, "threads", XPUSIM_TRACE=tmp_path / "t.jsonl", **SIMULATED))
    report, jobs = analyse(read_trace(tmp_path / "t.jsonl")), 4 + 1 + 4 + 8
    assert times["one"] > sum(operator.time_us for operator in report.operators) / jobs > 0
    assert [times["first"], times["four"], times["nested"] / 2] == pytest.approx([times["one"]] * 3, abs=READING_US)
    trace = read_trace(tmp_path / "t.jsonl")
    assert report.elapsed_us == pytest.approx(5 * times["one"], abs=1)
    assert sum(type(record) is Join for record in trace.records()) == 4 + 1 + 4 + 9


def test_sleeps_and_timed_waits_last_their_length_on_both_clocks(timers):
    times = printed(run(timers, "waits", **SIMULATED))
    shown = {name: time for name, time in times.items() if not name.startswith("real_")}
    assert len(shown) == 12 and shown == pytest.approx(dict.fromkeys(shown, WAIT_US), abs=1)
    assert [name for name in shown if times[f"real_{name}"] < WAIT_US - 1] == []


def test_the_clock_needs_no_device_call(timers):
    times = printed(run(timers, "no_calls", **SIMULATED))
    assert times["spin"] == pytest.approx(WAIT_US, abs=4 * READING_US)
    assert times["sleep"] == 1e6 + READING_US and times["time"] == 1e6
    assert times["interrupted"] <= times["real_interrupted"] and times["answered"] < 1


def test_a_forked_child_keeps_the_clock(timers):
    times = printed(run(timers, "forks", **SIMULATED))
    assert times["child"] == pytest.approx(times["parent"], abs=0.002)


@pytest.mark.parametrize("options", [["-fsanitize=address"], ["-Wl,--no-as-needed", "-lxpurt"]])
def test_other_libraries_may_come_first(sdk, timers, timers_object, tmp_path, options):
    program = build(sdk, timers_object, tmp_path / "app", "-pthread", *options)
    times, usual = (printed(run(each, "benchmark", **SIMULATED)) for each in (program, timers))
    assert times["chrono"] == pytest.approx(usual["chrono"], abs=0.002)


def test_a_program_that_links_the_sdk_only_through_a_library_is_told_to_preload_it(sdk, timers_object, tmp_path):
    library = build(sdk, timers_object, tmp_path / "libtimers.so", "-shared", "-pthread")
    (tmp_path / "main.c").write_text('int run(const char*); int main(void) { return run("benchmark"); }')
    succeed("gcc", tmp_path / "main.c", library, "-o", tmp_path / "app")
    assert "LD_PRELOAD" in succeed(tmp_path / "app", **SIMULATED).stderr
    result = run(tmp_path / "app", LD_PRELOAD="libxpurt.so", LD_LIBRARY_PATH=sdk / "lib64", **SIMULATED)
    assert result.stderr == "" and printed(result)["no_wait"] == pytest.approx(R200.host.dispatch_us + READING_US)


def test_a_bad_clock_is_refused(runtime_program):
    result = run(runtime_program, XPUSIM_CLOCK="fast")
    assert result.returncode and "XPUSIM_CLOCK is 'fast'; it must be one of host, simulated" in result.stderr
