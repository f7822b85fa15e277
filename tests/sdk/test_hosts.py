"""The libraries inside a process that is the program's own: its threads, signals, children and Python."""

import json
import signal
import sys

import pytest

from tests.sdk.building import PROGRAMS, build, run, site, succeed
from tests.support import write_script
from xpusim.schema.records import Launch
from xpusim.trace.file import read_trace

pytestmark = pytest.mark.slow


def test_each_thread_has_its_own_device(scenarios, tmp_path):
    assert succeed(scenarios, "threads", XPUSIM_DEVICE_COUNT=2, XPUSIM_TRACE=tmp_path / "trace.jsonl").stderr == ""
    devices = [record.device for record in read_trace(tmp_path / "trace.jsonl").records() if isinstance(record, Launch)]
    assert sorted(devices) == [0] * 40 + [1] * 40


def test_a_forked_child_goes_on_with_outputs_of_its_own(scenarios, tmp_path):
    succeed(scenarios, "forks", cwd=tmp_path, XPUSIM_FINDINGS="found.json", XPUSIM_TRACE="trace.jsonl")
    (childs,) = tmp_path.glob("found.*.json")
    assert json.loads(childs.read_text())[0]["kind"] == "out-of-bounds"
    assert json.loads((tmp_path / "found.json").read_text()) == []
    assert len(list(tmp_path.glob("trace*.jsonl"))) == 2


def test_ctrl_c_ends_the_program_as_usual(scenarios):
    result = run("env", "--default-signal=INT", scenarios, "allocate_twice", "interrupt")
    assert (result.returncode, result.stderr) == (-signal.SIGINT, "")


def test_a_main_that_ends_in_pthread_exit_ends_the_run(scenarios, tmp_path):
    """The cache is cold, since compiling loads more libraries."""
    variables = dict(XPUSIM_THREADS=3, XPUSIM_SUMMARY=1, XPUSIM_CACHE_DIR=tmp_path)
    assert "add" in succeed(scenarios, "floating_point", "pthread_exit", **variables).stderr


def test_a_thread_that_outlives_main_still_calls(scenarios):
    result = run(scenarios, "outlive_main", "pthread_exit", XPUSIM_THREADS=3)
    assert result.returncode == 1 and f"{site('overrun', 'overrun')}: error" in result.stderr


@pytest.fixture(scope="module")
def usual_results(scenarios):
    return succeed(scenarios, "floating_point", XPUSIM_THREADS=1).stdout


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("setting", ["trap", "round_up", "round_down", "flush_denormals"])
def test_the_programs_floating_point_settings_change_no_result(scenarios, usual_results, setting, threads):
    assert succeed(scenarios, setting, "floating_point", XPUSIM_THREADS=threads).stdout == usual_results


def test_the_program_keeps_its_signal_handler_locale_and_variables(scenarios, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    succeed(scenarios, "keeps_its_process", LC_ALL="C.UTF-8")


def test_a_sanitizer_finds_no_leak_of_pythons(sdk, scenarios_object, tmp_path):
    program = build(sdk, scenarios_object, tmp_path / "app", "-fsanitize=address", "-pthread")
    assert succeed(program, "rectify").stderr == ""


def test_a_sanitizer_finds_no_leak_on_the_kernel_pools_threads(sdk, tmp_path):
    program = build(sdk, PROGRAMS / "pool.cc", tmp_path / "app", "-fsanitize=address")
    assert succeed(program, XPUSIM_THREADS=4).stderr == ""


@pytest.mark.parametrize("cold", [False, True])
def test_a_static_destructor_runs_an_operator(scenarios, tmp_path, cold):
    """With a warm cache LLVM is loaded before exit() begins; with a cold one it also has to compile after that."""
    cache = {"XPUSIM_CACHE_DIR": tmp_path} if cold else {}
    result = succeed(scenarios, "misuse", "rectify_at_the_end", XPUSIM_KEEP_EXIT_STATUS=1, **cache)
    assert result.stdout == "ended\n"


def test_the_first_call_may_come_from_a_static_destructor(scenarios):
    result = run(scenarios, "overrun_at_the_end", XPUSIM_SUMMARY=1)
    assert (result.returncode, result.stdout) == (1, "ended\n") and "Findings: 1 error(s), 0 w" in result.stderr


@pytest.fixture(scope="module")
def in_python(sdk, scenarios_object, tmp_path_factory):
    library = build(sdk, scenarios_object, sdk.parent / "libscenarios.so", "-shared", "-pthread")

    def run_script(source):
        script = write_script(tmp_path_factory.mktemp("host"), source)
        return succeed(sys.executable, script, library)

    return run_script


def test_a_running_python_shares_its_simulation(in_python):
    result = in_python("""
        import ctypes, sys
        import numpy as np, xpusim

        library = ctypes.CDLL(sys.argv[1])
        with xpusim.simulate(device_count=2) as sim:
            x = xpusim.to_device(np.float32([-1, 2]))
            assert library.rectify_in_place(ctypes.c_void_p(x.ptr), 2) == 0
            assert x.numpy().tolist() == [0, 2]
            assert library.rectify_in_place(ctypes.c_void_p(x.ptr), 3) == 1
            library.threads()
        assert len(sim.launches) == 81
        print(*(finding.location for finding in sim.findings))
    """)
    assert result.stdout.endswith(" (rectify_in_place)\n")


def test_a_running_python_keeps_its_exception_and_its_ctrl_c(in_python):
    result = in_python("""
        import ctypes, signal, sys

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            ctypes.PyDLL(sys.argv[1]).free_while_raising(ctypes.pythonapi.PyErr_SetNone, ctypes.py_object(EOFError))
        except EOFError:
            print("raised", flush=True)
        try:
            ctypes.CDLL(sys.argv[1]).free_when_interrupted()
            for _ in range(1000):
                pass
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert (result.stdout, result.stderr) == ("raised\nfreed: 0\ninterrupted\n", "")


def test_after_python_has_ended_only_clean_up_succeeds(in_python):
    assert in_python("import ctypes, sys; ctypes.CDLL(sys.argv[1]).clean_up_after_python()").stdout == "ended\n"
