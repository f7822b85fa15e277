"""Several processes that are given one trace path."""

import os
import pty
import shlex
import subprocess
import sys

import pytest

from tests.support import python, write_script
from xpusim.schema.records import SpanBegin
from xpusim.trace.file import read_trace

pytestmark = pytest.mark.slow

JOB = """
import multiprocessing, os, subprocess, sys

def job(name, barrier=None, trace=None):
    import xpusim
    if trace:
        xpusim.simulate(trace=trace)
    with xpusim.span(name):
        if barrier:
            barrier.wait(60)

def in_child(method, *arguments):
    child = multiprocessing.get_context(method).Process(target=job, args=arguments)
    child.start()
    return child

def in_subprocess(name):
    subprocess.run([sys.executable, "-c", f"import app; app.job({name!r})"], check=True)

if __name__ == "__main__":
"""
METHODS = ["fork", "spawn", "forkserver"]
TRACED = {"XPUSIM_TRACE": "run.jsonl"}


def run(folder, main, variables=TRACED):
    script = write_script(folder, JOB + "".join(f"    {line}\n" for line in main.splitlines()))
    result = python(script, cwd=folder, env=os.environ | variables, timeout=120)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    return result


def spans(path):
    """It fails unless the file is whole."""
    return [record.name for record in read_trace(path).records(pytest.fail) if isinstance(record, SpanBegin)]


def spans_by_file(folder):
    return sorted(map(spans, folder.glob("run*.jsonl")))


@pytest.mark.parametrize("method", METHODS)
def test_children_at_once_and_in_turn_of_a_parent_that_never_simulates(tmp_path, method):
    main = f"""barrier = multiprocessing.get_context("{method}").Barrier(2)
for child in [in_child("{method}", name, barrier) for name in "ab"]: child.join()
in_child("{method}", "c").join()"""
    assert run(tmp_path, main).stderr == ""
    assert spans_by_file(tmp_path) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("method", METHODS)
def test_children_of_a_parent_that_sets_the_variable_itself(tmp_path, method):
    run(tmp_path, f"os.environ.update({TRACED})\nfor name in 'ab': in_child('{method}', name).join()", {})
    assert spans_by_file(tmp_path) == [["a"], ["b"]]


@pytest.mark.parametrize("method", METHODS)
def test_children_that_go_on_with_a_simulation_from_before_their_start(tmp_path, method):
    script = JOB.replace("if __name__", "job('import')\nif __name__") + f"    in_child('{method}', 'child').join()"
    python(write_script(tmp_path, script), cwd=tmp_path, env=os.environ | TRACED, check=True, timeout=120)
    assert spans(tmp_path / "run.jsonl") == ["import"] and ["import", "child"] in spans_by_file(tmp_path)


def test_plain_forks_in_turn(tmp_path):
    main = f"os.environ.update({TRACED})\nfor name in 'ab':\n    os.wait() if os.fork() else sys.exit(job(name))"
    run(tmp_path, main, {})
    assert spans_by_file(tmp_path) == [["a"], ["b"]]


def test_subprocesses_in_turn_and_then_their_parent(tmp_path):
    run(tmp_path, "in_subprocess('a'), in_subprocess('b'), job('parent')")
    assert spans_by_file(tmp_path) == [["a"], ["b"], ["parent"]]


def test_workers_that_name_one_file_themselves_are_told(tmp_path):
    result = run(tmp_path, "for name in 'ab': in_child('spawn', name, None, 'run.jsonl').join()", {})
    assert spans_by_file(tmp_path) == [["a"], ["b"]]
    assert result.stderr.count("another process has the trace run.jsonl") == 1


def test_an_unrelated_process_leaves_a_file_that_is_being_written(tmp_path):
    result = run(tmp_path, f"job('a', trace='run.jsonl'), os.environ.update({TRACED}), in_subprocess('b')", {})
    assert spans(tmp_path / "run.jsonl") == ["a"] and spans_by_file(tmp_path) == [["a"], ["b"]]
    assert "another process has the trace" in result.stderr


def test_the_workers_of_pytest(tmp_path):
    pytest.importorskip("xdist")
    source = "".join(f"def test_{name}(xpu):\n    with xpusim.span('{name}'): pass\n" for name in "abcd")
    tests = write_script(tmp_path, f"import xpusim\n{source}", "test_user.py")
    python("-m", "pytest", "-n", "2", tests, cwd=tmp_path, env=os.environ | TRACED, check=True, timeout=120)
    assert spans_by_file(tmp_path) == [["a"], ["b"], ["c"], ["d"]]


@pytest.mark.parametrize("main", ["job({!r})", "in_subprocess({!r})"], ids=["itself", "through a launcher"])
def test_another_run_overwrites_the_file(tmp_path, main):
    for name in ("a long first name", "b"):
        run(tmp_path, main.format(name))
    assert spans(tmp_path / "run.jsonl") == ["b"] and spans_by_file(tmp_path) == [["b"]]


def test_each_command_of_an_interactive_shell_is_a_run(tmp_path):
    write_script(tmp_path, JOB + "    job(sys.argv[1])")
    commands = "".join(f"{shlex.quote(sys.executable)} app.py {name}; " for name in "ab") + "true"
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        shell = ["setsid", "--ctty", "--wait", "bash", "--norc", "-i", "-c", commands]
        subprocess.run(shell, stdin=terminal, stderr=terminal, cwd=tmp_path, env=os.environ | TRACED, timeout=120)
    assert spans_by_file(tmp_path) == [["b"]]
