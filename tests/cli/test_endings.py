"""`xpusim run` has the last word, however its script ends."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support import command, write_script

pytestmark = pytest.mark.slow

DOUBLE_FREE = """
import ctypes, os, signal, sys
from xpusim import runtime
def double_free():
    pointer = runtime.xpu_malloc(8)[1]
    for _ in range(3):
        runtime.xpu_free(pointer)
"""
OUTPUTS = ("--findings", "found.json", "--trace", "run.jsonl")


def run(folder, body):
    return command("run", *OUTPUTS, write_script(folder, DOUBLE_FREE + body), cwd=folder, timeout=120)


def started(folder, body):
    """It is in a process group of its own, and has printed a line."""
    arguments = [sys.executable, "-m", "xpusim", "run", *OUTPUTS, write_script(folder, DOUBLE_FREE + body)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(arguments, cwd=folder, text=True, start_new_session=True, **pipes)
    assert process.stdout.readline() == "ready\n"
    return process


def found(folder, field="kind"):
    return [finding[field] for finding in json.loads((folder / "found.json").read_text())]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("double_free(); os._exit(0)", 1),
        ("double_free(); ctypes.CDLL(None)._exit(0)", 1),
        ("double_free(); os.execlp('true', 'true')", 1),
        ("os.environ.clear(); os.closerange(3, 999); double_free(); os._exit(0)", 1),
        ("os.wait() if os.fork() else (double_free(), os.kill(os.getpid(), signal.SIGKILL))", 1),
        ("double_free(); os.wait() if os.fork() else sys.exit()", 1),
        ("double_free(); os._exit(7)", 7),
        ("double_free(); os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
    ],
)
def test_an_error_counts_once_however_its_process_ends(tmp_path, body, status):
    result = run(tmp_path, body)
    assert (result.returncode, found(tmp_path)) == (status, ["double-free"]), result.stderr


def test_a_clean_script_may_end_abruptly(tmp_path):
    assert (run(tmp_path, "runtime.xpu_wait(); os._exit(0)").returncode, found(tmp_path)) == (0, [])


def test_repeats_are_counted(tmp_path):
    assert "child processes" not in run(tmp_path, "double_free()").stderr and found(tmp_path, "count") == [2]


@pytest.mark.parametrize(("calls", "said"), [("double_free()", "cut short"), ("pass", "not an xpusim trace")])
def test_a_killed_run_takes_its_script_along_and_leaves_no_earlier_output(tmp_path, calls, said):
    assert run(tmp_path, "runtime.xpu_wait()").returncode == 0
    with started(tmp_path, f"{calls}; print('ready', flush=True); signal.alarm(120); signal.pause()") as process:
        process.kill()
        process.communicate(timeout=60)  # It returns when no process has the pipes any more.
    assert not (tmp_path / "found.json").exists()
    assert said in command("report", tmp_path / "run.jsonl").stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_script_once(tmp_path, send):
    body = """
import select
signals, wakeup = os.pipe()  # It hears of a signal whichever thread takes it.
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
print("ready", flush=True)
while select.select([signals], [], [], 60)[0] and os.read(signals, 1)[0] == signal.SIGINT:
    print("interrupted", flush=True)
print("done", flush=True)
"""
    with started(tmp_path, body) as process:
        os.kill(process.pid, signal.SIGSTOP)  # So that a second copy cannot merge with the first.
        send(process.pid, signal.SIGINT)
        first = process.stdout.readline() if send is os.killpg else ""
        os.kill(process.pid, signal.SIGCONT)
        first = first or process.stdout.readline()
        process.terminate()
        assert (first + process.stdout.read(), process.wait(60)) == ("interrupted\ndone\n", 0)


@pytest.mark.parametrize("link", ["/dev/stdout", "link.json"])
def test_findings_reach_a_file_through_a_link(tmp_path, link):
    (tmp_path / "link.json").symlink_to("found.json")
    script = write_script(tmp_path, f"{DOUBLE_FREE}double_free()")
    with (tmp_path / "found.json").open("w") as file:
        arguments = [sys.executable, "-m", "xpusim", "run", "--findings", link, script]
        result = subprocess.run(arguments, cwd=tmp_path, stdout=file, timeout=120, check=False)
    assert (result.returncode, found(tmp_path)) == (1, ["double-free"])


def test_findings_that_cannot_be_replaced_are_refused_before_the_run(tmp_path):
    unremovable = "/proc/self/comm"  # Even for root.
    result = command("run", "--findings", unremovable, write_script(tmp_path, "print('ran')"), timeout=120)
    assert (result.returncode, result.stdout) == (2, "") and "cannot write the findings" in result.stderr
