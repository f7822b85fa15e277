"""What a C++ program's run reports, and how it ends."""

import json
import re
import signal

import pytest

from tests.sdk.building import run, site, succeed
from tests.support import command
from xpusim.analysis.analyse import analyse
from xpusim.trace.file import read_trace


def traced_calls(path, is_cut_short=False):
    warnings = []
    names = [getattr(record, "name", None) for record in read_trace(path).records(warnings.append)]
    assert bool(warnings) == is_cut_short
    return names


def test_xpusim_run_gives_findings_summary_trace_and_status(scenarios, tmp_path):
    trace, findings = tmp_path / "a trace.jsonl", tmp_path / "findings.json"
    result = command("run", "--device", "k200", "--trace", trace, "--findings", findings, scenarios, "overrun")
    assert result.returncode == 1
    assert f"{site('overrun', 'overrun')}: error: out-of-bounds in relu, argument x" in result.stderr
    assert "| " in result.stderr and "Findings: 1 error(s), 0 warning(s)" in result.stderr
    assert "no device calls" not in result.stderr
    (finding,) = json.loads(findings.read_text())
    assert (finding["location"], finding["count"]) == (site("overrun", "overrun"), 3)
    assert "scenarios.cc" in finding["message"]
    assert read_trace(trace).header.profile.name == "k200" and traced_calls(trace).count("relu") == 1


@pytest.mark.parametrize(
    ("then", "is_supervised", "said"),
    [
        ([], True, []),
        (["exit_7"], False, ["exited with status 7."]),
        (["abort"], False, ["cut short"]),
        (["abort"], True, ["the signal SIGABRT", "cut short"]),
    ],
)
def test_the_trace_has_the_findings_and_the_ending(scenarios, tmp_path, then, is_supervised, said):
    path = tmp_path / "run.jsonl"
    if is_supervised:
        command("run", "--timing-only", "--trace", path, scenarios, "overrun", *then)
    else:
        run(scenarios, "overrun", *then, XPUSIM_TIMING_ONLY=1, XPUSIM_TRACE=path)
    outcome = analyse(read_trace(path), hints=False).outcome
    assert all(words in failure for words, failure in zip(said, outcome.failures, strict=True))
    assert [(each.site, each.count) for each in outcome.findings] == [(site("overrun", "overrun"), 3)]


def test_variables_do_the_same_for_a_plain_run(scenarios, tmp_path):
    outputs = dict(XPUSIM_SUMMARY=1, XPUSIM_FINDINGS="found.json", XPUSIM_TRACE="trace.jsonl")
    (folder := tmp_path / "start").mkdir()
    result = run(scenarios, "overrun", "change_directory", "allocate_twice", cwd=folder, **outputs)
    assert result.returncode == 1 and result.stdout == "0\n"
    assert re.search(r"^\W*relu\b.*\d", result.stderr, re.MULTILINE) and "Findings: 1 error(s)" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["start"]
    assert [each["kind"] for each in json.loads((folder / "found.json").read_text())] == ["out-of-bounds"]
    assert "relu" in traced_calls(folder / "trace.jsonl")


def test_a_clean_run_is_silent_and_ignores_the_programs_python_variables(scenarios):
    result = succeed(scenarios, "rectify", XPUSIM_SUMMARY="off", PYTHONHOME="/nowhere", PYTHONVERBOSE=1)
    assert result.stderr == result.stdout == ""


@pytest.mark.parametrize(
    ("then", "variables", "status"),
    [([], {"XPUSIM_KEEP_EXIT_STATUS": 1}, 0), ([], {"XPUSIM_KEEP_EXIT_STATUS": "no"}, 1), (["exit_7"], {}, 7)],
)
def test_the_exit_status_after_an_error(scenarios, then, variables, status):
    assert run(scenarios, "overrun", *then, XPUSIM_TIMING_ONLY=1, **variables).returncode == status


@pytest.mark.parametrize(
    ("steps", "kind"), [(["double_free_in_child"], "double-free"), (["overrun", "_exit_0"], "out-of-bounds")]
)
def test_xpusim_run_fails_on_an_error_in_a_process_that_skips_its_clean_up(scenarios, tmp_path, steps, kind):
    result = command("run", "--timing-only", "--findings", tmp_path / "found.json", scenarios, *steps)
    assert result.returncode == 1, result.stderr
    assert [finding["kind"] for finding in json.loads((tmp_path / "found.json").read_text())] == [kind]


def test_faults_are_injected_by_flag_and_by_variable(scenarios):
    fault, where = "fail:xpu_malloc:nth=2", site("second allocation", "allocate_twice")
    flagged = command("run", "--fault", fault, scenarios, "allocate_twice")
    assert f"fired 1 time(s), first at {where}" in flagged.stderr
    for result in (flagged, run(scenarios, "allocate_twice", XPUSIM_FAULTS=fault)):
        assert (result.returncode, result.stdout) == (0, "-705\n")
        assert f"xpusim: {where}: xpu_malloc: this failure was injected" in result.stderr


def test_each_misuse_gets_a_code_and_an_explanation(scenarios, tmp_path):
    result = run(scenarios, "misuse", XPUSIM_FINDINGS=tmp_path / "found.json")
    assert result.returncode == 1, result.stderr
    found = [finding["kind"] for finding in json.loads((tmp_path / "found.json").read_text())]
    assert found == ["host-pointer", "invalid-handle", "double-free", "race", "leak"]
    said = [line for line in result.stderr.splitlines() if line.startswith("xpusim: ")]
    assert said[0] == f"xpusim: {site('empty', 'misuse')}: relu: len is 0; it must be positive"
    assert len(said) == 3 and "ctx is null" in said[1] and "T cannot be that type" in said[2]


@pytest.mark.parametrize(("strip", "function"), [("--strip-debug", r" \(overrun\)"), ("--strip-all", "")])
def test_without_debug_information_a_site_is_an_offset(scenarios, tmp_path, strip, function):
    succeed("strip", strip, "-o", tmp_path / "app", scenarios)
    result = run(tmp_path / "app", "overrun", XPUSIM_TIMING_ONLY=1)
    assert result.returncode == 1
    assert re.match(rf"app\+0x[0-9a-f]+{function}: error: out-of-bounds", result.stderr)


def test_without_addr2line_a_site_is_an_offset(scenarios):
    result = run(scenarios, "allocate_twice", XPUSIM_FAULTS="fail:xpu_malloc:nth=2", PATH="")
    assert re.match(r"xpusim: the scenarios\+0x[0-9a-f]+: xpu_malloc", result.stderr)


def test_a_host_dereference_crashes_names_the_allocation_and_keeps_the_trace(scenarios, tmp_path):
    result = command("run", "--trace", tmp_path / "trace.jsonl", scenarios, "dereference")
    assert result.returncode == 128 + signal.SIGSEGV
    assert f"the host dereferenced a device pointer at {site('dereference', 'dereference')}" in result.stderr
    assert f"the 16-byte buffer was allocated at {site('allocation', 'float* upload<float>')}" in result.stderr
    assert "xpu_memcpy" in traced_calls(tmp_path / "trace.jsonl", is_cut_short=True)


def test_a_dereference_of_a_freed_pointer_says_so(scenarios):
    result = run(scenarios, "dereference_freed")
    assert result.returncode == -signal.SIGSEGV and "freed at" in result.stderr


def test_other_crashes_are_left_alone(scenarios):
    result = run(scenarios, "allocate_twice", "dereference_null")
    assert (result.returncode, result.stderr) == (-signal.SIGSEGV, "")


def test_the_findings_and_the_trace_survive_an_abort(scenarios, tmp_path):
    outputs = dict(XPUSIM_FINDINGS=tmp_path / "found.json", XPUSIM_TRACE=tmp_path / "trace.jsonl")
    assert run(scenarios, "overrun", "abort", XPUSIM_TIMING_ONLY=1, **outputs).returncode == -signal.SIGABRT
    assert json.loads((tmp_path / "found.json").read_text())[0]["kind"] == "out-of-bounds"
    assert "relu" in traced_calls(tmp_path / "trace.jsonl", is_cut_short=True)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("XPUSIM_DEVICE", "r999"),
        ("XPUSIM_CHECKS", "loud"),
        ("XPUSIM_FAULTS", "explode"),
        ("XPUSIM_TRACE", "/nowhere/trace.jsonl"),
        ("XPUSIM_FINDINGS", "/nowhere/found.json"),
        ("XPUSIM_SUMMARY", "maybe"),
    ],
)
def test_a_bad_variable_gets_one_line_and_status_2(runtime_program, variable, value):
    result = run(runtime_program, XPUSIM_DEVICE_COUNT=2, **{"XPUSIM_CHECKS": "off", variable: value})
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and line.startswith("xpusim: ") and value in line


def test_a_crash_does_not_leave_an_earlier_runs_findings(scenarios, tmp_path):
    (tmp_path / "found.json").write_text("from an earlier run")
    result = command("run", "--findings", tmp_path / "found.json", scenarios, "allocate_twice", "dereference_null")
    assert result.returncode == 128 + signal.SIGSEGV and json.loads((tmp_path / "found.json").read_text()) == []
