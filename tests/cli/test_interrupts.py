"""Ctrl-C at awkward moments. Each program sends it to itself, so that it lands at the same place in every run."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support import python, write_script

TRACE = Path(__file__).resolve().parents[2] / "traces/two-streams.v1.jsonl"
MAIN = """
import os, signal, sys
import xpusim.cli

signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts with it ignored.

def interrupt_at(event, word):
    def hook(name, arguments):
        if name == event and word in str(arguments[0]) and not sent:
            sent.append(True)
            os.killpg(0, signal.SIGINT)
    sent = []
    sys.addaudithook(hook)
{}
if __name__ == "__main__":
    xpusim.cli.main()
"""


def interrupted(folder, setup, *arguments):
    main = write_script(folder, MAIN.format(setup), "main.py")
    result = python(main, *arguments, cwd=folder, start_new_session=True, timeout=120)
    assert result.returncode == 128 + signal.SIGINT and "Traceback" not in result.stderr, result.stderr
    return result


def test_while_the_command_loads(tmp_path):
    assert interrupted(tmp_path, "interrupt_at('import', 'typer')", "devices").stdout == ""


def test_while_a_sweeps_workers_start(tmp_path):
    in_a_worker = "if __name__ != '__main__': os.killpg(0, signal.SIGINT)"
    interrupted(tmp_path, in_a_worker, "sweep", TRACE, "--set", "matrix.units=1,2", "--jobs", "1")


@pytest.mark.parametrize(
    ("setup", "arguments"),
    [
        ("interrupt_at('os.rename', '.part')", ["report", TRACE, "--html", "page.html"]),
        ("interrupt_at('import', 'xpusim.cli.demo.workload')", ["demo", "--html", "page.html"]),
    ],
)
def test_earlier_outputs_stay_whole(tmp_path, setup, arguments):
    earlier = [write_script(tmp_path, "earlier", name) for name in ("page.html", "page.jsonl")]
    interrupted(tmp_path, setup, *arguments)
    assert sorted(os.listdir(tmp_path)) == ["main.py", "page.html", "page.jsonl"]
    assert [path.read_text() for path in earlier] == ["earlier"] * 2


def test_while_llvm_generates_code(tmp_path):
    """The next Python to run is a callback from LLVM, whose exceptions are dropped."""
    script = """
        import signal, numba, xpusim
        from llvmlite.binding import ExecutionEngine

        def find_module(engine, pointer, original=ExecutionEngine._find_module_ptr):
            ExecutionEngine._find_module_ptr = original
            signal.raise_signal(signal.SIGINT)

        xpusim.runtime.xpu_malloc(8)
        ExecutionEngine._find_module_ptr = find_module
        print(numba.njit(lambda: "went on")())
    """
    result = interrupted(tmp_path, "", "run", "--findings", "found.json", write_script(tmp_path, script))
    assert result.stdout == "" and "interrupted" in result.stderr and "Estimated" not in result.stderr
    assert [finding["kind"] for finding in json.loads((tmp_path / "found.json").read_text())] == ["leak"]


def test_a_second_one_leaves_a_long_kernel(tmp_path):
    script = """
        import os, signal, sys, threading, time, numba, numpy as np, xpusim
        from xpusim.kernels.base.threads import run_parallel

        @numba.njit("void(i8, i8, i8[:])", nogil=True)
        def endless(part, parts, started):
            started[0] = 1
            while np.random.random() < 2:
                pass

        def press_twice():
            while not started[0]:
                time.sleep(0.01)
            for _ in range(2):
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.2)

        started = np.zeros(1, np.int64)
        xpusim.runtime.xpu_free(1)
        threading.Thread(target=press_twice).start()
        run_parallel(endless, 1, started)
    """
    result = interrupted(tmp_path, "", "run", "--findings", "found.json", write_script(tmp_path, script))
    assert "press Ctrl-C again" in result.stderr and len(json.loads((tmp_path / "found.json").read_text())) == 1


def test_while_a_model_loads(tmp_path):
    (tmp_path / "model.onnx").touch()
    interrupted(tmp_path, "interrupt_at('import', 'onnx')", "run", "model.onnx", "--findings", "found.json")
    assert json.loads((tmp_path / "found.json").read_text()) == []
