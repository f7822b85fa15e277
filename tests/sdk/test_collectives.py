"""BKCL from C and C++. The programs check their own values."""

import json
import re
import sys

import pytest

from tests.sdk.building import PROGRAMS, build, run, succeed
from xpusim import bkcl
from xpusim.device_api.native import prototypes
from xpusim.trace.file import read_trace

THREADS = PROGRAMS / "ranks.cc"


@pytest.fixture(scope="module")
def threads(sdk):
    return build(sdk, THREADS, sdk.parent / "ranks", "-g", "-pthread", "-lbkcl")


@pytest.fixture(scope="module")
def processes(sdk):
    return build(sdk, PROGRAMS / "rank_processes.c", sdk.parent / "rank_processes", "-g", "-pthread", "-lbkcl")


@pytest.fixture(autouse=True)
def three_devices(monkeypatch):
    monkeypatch.setenv("XPUSIM_DEVICE_COUNT", "3")


def test_every_function_is_declared_and_called():
    public = {name for name in bkcl.__all__ if name.startswith("bkcl_")}
    assert public == set(prototypes.BKCL) == set(re.findall(r"bkcl_\w+", THREADS.read_text()))


def test_builds_find_it_where_the_vendor_has_it(sdk):
    for path in ("xccl/include/bkcl.h", "xccl/include/xpu/bkcl.h", "xccl/so/libbkcl.so", "lib64/libbkcl.so"):
        assert (sdk / path).is_file()


@pytest.mark.parametrize("scenario", ["threads", "one_thread"])
def test_ranks_of_one_process_get_the_right_values(threads, scenario):
    assert succeed(threads, scenario).stderr == ""


def test_bad_arguments_are_refused_by_name(threads):
    said = succeed(threads, "bad_arguments").stderr
    for cause in ("id must point", "did not come from", "comm is null", "comms must", "devices must", "count is -1"):
        assert cause in said


def test_a_deadlock_gives_each_ranks_line(threads, tmp_path):
    assert run(threads, "deadlock", XPUSIM_FINDINGS=tmp_path / "found.json", BKCL_TIMEOUT=60).returncode == 1
    findings = json.loads((tmp_path / "found.json").read_text())
    assert {finding["kind"] for finding in findings} == {"deadlock"}
    message, lines = findings[0]["message"], THREADS.read_text().splitlines()
    assert "every rank is blocked" in message
    for rank in range(3):
        (line,) = (number for number, text in enumerate(lines, 1) if text.endswith(f"// rank {rank}"))
        assert re.search(rf"rank {rank} waits in bkcl_recv[^\n]*ranks\.cc:{line} ", message)


def test_real_waiting_takes_no_simulated_time_and_only_the_programs_threads_are_hosts(threads, tmp_path):
    trace = tmp_path / "trace.jsonl"
    result = succeed(sys.executable, "-m", "xpusim", "run", "--clock", "simulated", "--trace", trace, threads, "timed")
    seconds = [float(line) for line in result.stdout.splitlines()[:3]]
    assert len(seconds) == 3 and all(0 < each < 0.01 for each in seconds)
    assert {getattr(record, "host", 0) for record in read_trace(trace).records()} == {0, 1, 2, 3}


def test_a_process_that_exits_first_still_serves_the_others(processes, tmp_path):
    assert succeed(processes, "exit", cwd=tmp_path).stdout == "0 0 0 "


@pytest.mark.parametrize(("ending", "clock"), [("_exit", "host"), ("pthread_exit", "simulated")])
def test_a_process_may_end_in_other_ways(processes, tmp_path, ending, clock):
    assert succeed(processes, ending, "inherited", cwd=tmp_path, XPUSIM_CLOCK=clock).stdout == "0 0 0 "


@pytest.mark.parametrize(("ending", "statuses"), [("kill_first", "-9 7 7 "), ("kill_last", "7 7 -9 ")])
def test_a_killed_process_fails_the_others(processes, tmp_path, ending, statuses):
    result = succeed(processes, ending, "inherited", cwd=tmp_path)
    assert result.stdout == statuses and "was killed" in result.stderr
