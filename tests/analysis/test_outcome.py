"""A trace says how its run fared."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import xpusim
from tests.support import command, python, write_script
from xpusim import runtime
from xpusim.analysis.analyse import analyse
from xpusim.analysis.outcome import outcome_of
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.report import Outcome
from xpusim.schema.errors import InvalidArgument
from xpusim.trace import file
from xpusim.trace.file import read_trace

TRACES = Path(__file__).resolve().parents[2] / "traces"
FAILED = TRACES / "failed-run.v2.jsonl"
START = """import multiprocessing, os, signal, sys, xpusim
from xpusim import runtime
def misuse(times=3):
    pointer = runtime.xpu_malloc(8)[1]
    for _ in range(1 + times):
        runtime.xpu_free(pointer)
"""
# A job that a shell starts in the background begins with the signal ignored.
CTRL_C = "signal.signal(signal.SIGINT, signal.default_int_handler); signal.raise_signal(signal.SIGINT)"
IN_A_BLOCK = "with xpusim.simulate(): misuse()\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def misuse(times):
    pointer = runtime.xpu_malloc(8)[1]
    for _ in range(1 + times):
        runtime.xpu_free(pointer)
    runtime.xpu_wait()


def outcome(*paths):
    traces = [read_trace(path) for path in paths]
    return outcome_of(traces, [trace.notes() for trace in traces])


def counts(found):
    return [(finding.kind, finding.count) for finding in found.findings]


def run(path, body, is_supervised=False):
    script = write_script(path.parent, START + body)
    if is_supervised:
        return command("run", "--trace", path, script.name, cwd=path.parent)
    return python(script, env=os.environ | {"XPUSIM_TRACE": str(path)})


@pytest.mark.parametrize(
    ("body", "is_supervised", "said"),
    [
        ("misuse()", True, []),  # The status is 1, but the program did not choose it.
        ("misuse(); 1 / 0", True, ["exception at app.py:7: ZeroDivisionError: division by zero"]),
        ("misuse(); 1 / 0", False, ["app.py:7: ZeroDivisionError"]),
        ("with xpusim.simulate(): misuse(); 1 / 0", True, ["ZeroDivisionError"]),
        (IN_A_BLOCK + "assert False", False, ["app.py:8: AssertionError"]),
        ("misuse(); sys.exit('no data')", True, ["status 1: no data"]),
        (f"misuse(); {CTRL_C}", False, ["Ctrl-C"]),
        (f"misuse(); {CTRL_C}", True, ["Ctrl-C at app.py:7"]),
        ("misuse(); signal.raise_signal(signal.SIGTERM)", True, ["SIGTERM"]),
        ("misuse(); signal.raise_signal(signal.SIGKILL)", True, ["the signal SIGKILL", "cut short"]),
        ("misuse(); signal.raise_signal(signal.SIGKILL)", False, ["cut short"]),
        (IN_A_BLOCK + "os._exit(7)", True, ["status 7."]),
    ],
)
def test_each_ending_is_said_once_with_exact_counts(path, body, is_supervised, said):
    run(path, body, is_supervised)
    found = outcome(path)
    assert all(words in failure for words, failure in zip(said, found.failures, strict=True)), found
    assert counts(found) == [("double-free", 3)]


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (SystemExit(), None),
        (SystemExit(0), None),
        (SystemExit(-1), "exited with status 255."),
        (KeyboardInterrupt(), f"Ctrl-C at {__file__}:"),
        (ValueError("\x1b[2J\udc80" + "long " * 10_000), r"ValueError: \x1b[2J?long"),
    ],
    ids=range(5),
)
def test_what_leaves_a_block_is_noted(path, error, said):
    with pytest.raises(type(error)), xpusim.simulate(trace=path):
        raise error
    assert [said in text and len(text) < 2000 for text in outcome(path).failures] == [True] * bool(said)


@pytest.mark.parametrize("fail", [lambda: np.testing.assert_equal([1], [2]), lambda: json.loads("{")])
def test_an_exception_from_a_library_is_put_at_the_users_line_and_on_one_line(path, fail):
    with pytest.raises((AssertionError, ValueError)), xpusim.simulate(trace=path):
        fail()
    (failure,) = outcome(path).failures
    assert f"at {__file__}:{fail.__code__.co_firstlineno}: " in failure and "\\n" not in failure


def test_under_pytest_only_the_traces_of_tests_that_failed_say_so(path):
    tests = """import pytest, unittest
from xpusim import runtime
@pytest.fixture
def bad_start(xpu): raise ValueError("start")
@pytest.fixture
def bad_end(): yield; raise ValueError("end")
def test_passes(xpu): pass
def test_asserts(xpu): assert 1 == 2
def test_known(xpu): pytest.xfail()
@pytest.mark.xfail
def test_marked(xpu): assert 1 == 2
def test_start(bad_start): pass
def test_end(bad_end, xpu): pass
def test_leak(xpu): runtime.xpu_malloc(8)
@pytest.mark.usefixtures("xpu")
class TestCase(unittest.TestCase):
    def test_it(self): self.assertEqual(1, 2)
def test_interrupted(xpu): raise KeyboardInterrupt
"""
    script = write_script(path.parent, tests, "test_it.py")
    python("-m", "pytest", script, cwd=path.parent, env=os.environ | {"XPUSIM_TRACE": str(path)})
    assert (
        outcome(path) == outcome(path.with_name("run.3.jsonl")) == outcome(path.with_name("run.4.jsonl")) == Outcome()
    )
    for number, words in [
        (2, "test_it.py:8: AssertionError"),
        (5, "test_it.py:4: ValueError: start"),
        (6, "test_it.py:6: ValueError: end"),
        (7, "never freed"),
        (8, "test_it.py:17: AssertionError: 1 != 2"),
        (9, "Ctrl-C"),
    ]:
        (failure,) = outcome(path.with_name(f"run.{number}.jsonl")).failures
        assert words in failure


def test_a_file_that_has_changed_since_its_simulation_is_left_alone(path):
    run(path, IN_A_BLOCK + f"open({str(path)!r}, 'w').write('now it is something else\\n'); 1 / 0", is_supervised=True)
    assert path.read_text() == "now it is something else\n"


def test_repeats_add_no_line_and_suppressed_findings_stay_out_and_no_time_changes(tmp_path):
    reports, sizes = [], []
    for times, suppress in [(1, None), (1200, None), (1200, "double-free")]:
        with xpusim.simulate(trace=(path := tmp_path / f"{len(reports)}.jsonl"), suppress=suppress) as simulation:
            misuse(times)
        reports.append(analyse(read_trace(path)))
        sizes.append(path.stat().st_size)
        assert reports[-1].elapsed_us == simulation.elapsed_us == reports[0].elapsed_us > 0
    assert [counts(report.outcome) for report in reports] == [[("double-free", 1)], [("double-free", 1200)], []]
    assert sizes[0] == sizes[1] > sizes[2] and reports[2].outcome == Outcome()


def test_a_pipe_gets_the_final_count_at_its_end(path):
    received, sent = os.pipe()
    with xpusim.simulate(trace=f"/proc/self/fd/{sent}"):
        misuse(500)
    os.close(sent)
    with open(received, "rb") as pipe:
        path.write_bytes(pipe.read())
    assert (counts(outcome(path)), outcome(path).failures) == ([("double-free", 500)], ())
    assert path.read_text().count("run_finding") == 2


def test_workers_count_their_own_findings_and_the_traces_add_up(path):
    body = """
def work(times):
    misuse(times)
    assert times != 20
misuse(1)
try:
    1 / 0
except ZeroDivisionError:
    for times in (20, 300):
        worker = multiprocessing.get_context("fork").Process(target=work, args=(times,))
        worker.start()
        worker.join()
"""
    run(path, body)
    by_count = {outcome(each).findings[0].count: each for each in path.parent.glob("*.jsonl")}
    found = analyse([read_trace(each) for each in by_count.values()]).outcome
    assert sorted(by_count) == [1, 20, 300] and counts(found) == [("double-free", 321)]
    assert all(text.startswith(f"{by_count[20].name}: ") and "AssertionError" in text for text in found.failures)
    assert found.failures or sys.version_info >= (3, 12)


def test_a_failure_that_ranks_share_is_said_once(tmp_path):
    for name in "abc":
        (tmp_path / name).write_bytes(FAILED.read_bytes())
    (failure,) = outcome(*sorted(tmp_path.iterdir())).failures
    assert failure.startswith("a and 2 more: The program raised")


@pytest.mark.parametrize(("version", "cut", "is_said"), [(1, 1, False), (1, 5, True), (2, 1, False), (2, 15, True)])
def test_a_cut_off_file_is_a_failure(path, version, cut, is_said):
    path.write_bytes((TRACES / f"two-streams.v{version}.jsonl").read_bytes()[:-cut])
    assert ["cut short" in failure for failure in outcome(path).failures] == [True] * is_said


def test_notes_are_found_however_the_file_is_spaced_and_split(path, monkeypatch):
    expected = outcome(FAILED)
    path.write_text("".join(f"{json.dumps(json.loads(line))}\r\n\r\n" for line in FAILED.read_text().splitlines()))
    monkeypatch.setattr(file, "_BLOCK_BYTES", 37)
    assert outcome(path) == expected


def test_a_bad_note_is_refused_by_its_line(path):
    path.write_text(FAILED.read_text().replace('"count":3', '"count":-3'))
    with pytest.raises(InvalidArgument, match=r"line 8: bad record.*count"):
        analyse(read_trace(path))


def test_the_report_begins_with_the_outcome():
    top = render_text(analyse(read_trace(FAILED))).split("\n\n")[0]
    assert "did not end well" in top and "examples/failed_run.py:19: ValueError: relu left" in top
    assert top.index("failed_run.py:17: error: out-of-bounds in relu (3 times)") < top.index("warning: leak")
    data = json.loads(command("report", FAILED, "--json").stdout)["outcome"]
    assert len(data["failures"]) == 1 and [finding["count"] for finding in data["findings"]] == [3, 1]


@pytest.mark.parametrize(
    "arguments",
    [
        ("diff", TRACES / "two-streams.v2.jsonl", FAILED),
        ("sweep", FAILED, "--set", "matrix.units=4", "--jobs", "1"),
        ("report", FAILED, "--csv"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_other_outputs_warn(arguments):
    result = command(*arguments)
    failure, findings = result.stderr.splitlines()
    assert result.returncode == 0 and f"{FAILED} is of a run that failed" in failure and "1 error(s)" in findings
