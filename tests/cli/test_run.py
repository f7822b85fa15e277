import json
import re
import sys

import pytest

from tests.support import command, python, write_script
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Copy
from xpusim.trace.file import read_trace

UPLOAD = """
import sys, numpy as np, xpusim
from xpusim import runtime
def upload(size=8):
    code, pointer = runtime.xpu_malloc(8)
    runtime.xpu_memcpy(pointer, np.zeros(8), size, runtime.XPU_HOST_TO_DEVICE)
    runtime.xpu_free(pointer)
"""


def run(tmp_path, body, *flags, arguments=()):
    return command("run", *flags, write_script(tmp_path, UPLOAD + body), *arguments, cwd=tmp_path)


def test_a_script_gets_its_arguments_and_the_summary_goes_to_stderr(tmp_path):
    body = "upload(); print(sys.argv[1:], __name__, runtime.xpu_device_count())"
    result = run(tmp_path, body, "--device", "k200", "--trace", "t.jsonl", arguments=["--device", "x"])
    assert (result.returncode, result.stdout) == (0, "['--device', 'x'] __main__ (0, 2)\n")
    assert "k200" in result.stderr and "xpu_memcpy" in result.stderr and "overrode" not in result.stderr
    assert Copy in map(type, read_trace(tmp_path / "t.jsonl").records())


@pytest.mark.parametrize(
    ("body", "flags", "status", "said"),
    [
        ("upload(9)", (), 1, "error: out-of-bounds in xpu_memcpy"),
        ("upload(9)", ("--checks", "warn"), 0, "warning: out-of-bounds"),
        ("upload(9); sys.exit(7)", (), 7, "out-of-bounds"),
        ("runtime.xpu_malloc(8)", (), 0, "warning: leak"),
        ("upload(); 1 / 0", (), 1, "ZeroDivisionError"),
        ("", (), 0, "no device calls"),
        ("", ("--checks", "loose"), 2, "checks is 'loose'"),
        ("", ("--device", "nope"), 2, "nope"),
        ("", ("--trace", "missing/t.jsonl"), 2, "cannot write the trace"),
    ],
)
def test_exit_status(tmp_path, body, flags, status, said):
    result = run(tmp_path, body, *flags)
    assert result.returncode == status and said in result.stderr
    assert "runpy" not in result.stderr and "typer" not in result.stderr


def test_every_simulation_is_reported_and_an_overridden_flag_is_named(tmp_path):
    body = "with xpusim.simulate(): upload()\nwith xpusim.simulate('p800'): upload()"
    first, second = run(tmp_path, body, "--device", "k200").stderr.split("Simulation 2 of 2")
    assert "k200" in first and "overrode" not in first
    assert "p800" in second and "overrode --device" in second


def test_a_missing_script_is_bad_usage(tmp_path):
    result = command("run", tmp_path / "absent.py")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def test_devices_lists_the_profiles_and_prints_one_that_loads(tmp_path):
    assert {"k200", "r200", "p800"} <= {line.split()[0] for line in command("devices").stdout.splitlines()}
    (tmp_path / "mine.toml").write_text(command("devices", "k200").stdout)
    assert load_profile(tmp_path / "mine.toml") == load_profile("k200")


def test_the_demo_checks_itself_and_prints_the_table(tmp_path):
    result = command("demo", cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("ok   ") == 4 and "conv2d_transpose_grad" in result.stdout
    assert "xpusim-demo.jsonl on r200" in (tmp_path / "xpusim-demo.html").read_text()
    assert Copy in map(type, read_trace(tmp_path / "xpusim-demo.jsonl").records())
    assert result.stdout.splitlines()[-1].startswith("Open ")


def test_faults_suppressions_and_findings_as_json(tmp_path):
    body = "print(runtime.xpu_malloc(8)[0], runtime.xpu_malloc(8)[0]); upload(9)"
    result = run(tmp_path, body, "--fault", "fail:xpu_malloc", "--suppress", "out-of-bounds", "--findings", "f.json")
    assert (result.returncode, result.stdout) == (0, "-705 0\n")
    assert [finding["kind"] for finding in json.loads((tmp_path / "f.json").read_text())] == ["leak"]


LATE_CLEAN_UP = """
import atexit
from concurrent.futures import ThreadPoolExecutor
held = []
atexit.register(lambda: print(runtime.xpu_free(held[0])))
held.append(runtime.xpu_malloc(8)[1])
class Owner:
    def __init__(self): self.pointer = runtime.xpu_malloc(8)[1]
    def __del__(self): runtime.xpu_free(self.pointer)
owner, forgotten = Owner(), runtime.xpu_malloc(77)
pool = ThreadPoolExecutor(1)
pool.submit(upload).result()
"""


@pytest.mark.parametrize("runner", [(), ("-m", "xpusim", "run")], ids=["python", "run"])
def test_clean_up_at_exit_is_part_of_the_run(tmp_path, runner):
    result = python(*runner, write_script(tmp_path, UPLOAD + LATE_CLEAN_UP), timeout=60)
    assert (result.returncode, result.stdout) == (0, "0\n")
    assert "error:" not in result.stderr and re.findall(r"buffer of (\d+) bytes", result.stderr) == ["77"]


def test_a_main_module_that_something_keeps_alive_still_ends_its_simulation(tmp_path):
    body = "tensor, forgotten = xpusim.empty(4), runtime.xpu_malloc(77)\nsys.kept = list(sys.modules.values())"
    result = python(write_script(tmp_path, UPLOAD + body))
    assert "Traceback" not in result.stderr and re.findall(r"buffer of (\d+) bytes", result.stderr) == ["77"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_error_in_a_child_process_fails_the_run(tmp_path, method):
    body = f"""
if __name__ == "__main__":
    import multiprocessing
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        pool.map(upload, [9])
"""
    result = run(tmp_path, body, "--findings", "f.json")
    assert result.returncode == 1, result.stderr
    assert [finding["kind"] for finding in json.loads((tmp_path / "f.json").read_text())] == ["out-of-bounds"]


def test_an_output_cannot_be_the_script_itself(tmp_path):
    assert run(tmp_path, "upload()", "--trace", "app.py").returncode == 2
    assert "upload()" in (tmp_path / "app.py").read_text()


@pytest.mark.parametrize(
    "flags",
    [("--trace", "app.py/t"), ("--trace", "loop"), ("--findings", "loop"), ("--trace", "t", "--findings", "./t")],
)
def test_a_bad_output_is_refused_before_the_script_starts(tmp_path, flags):
    (tmp_path / "loop").symlink_to("loop")
    result = run(tmp_path, "print('started'); upload()", *flags)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_the_demo_does_not_write_its_page_over_its_trace(tmp_path):
    result = command("demo", "--html", "both.jsonl", cwd=tmp_path)
    assert result.returncode == 2 and "it is the report itself" in result.stderr


def test_a_flag_after_the_script_is_pointed_out(tmp_path):
    result = run(tmp_path, "print(sys.argv[1:])", arguments=["--trace=t.jsonl"])
    assert result.stdout == "['--trace=t.jsonl']\n" and "--trace goes to" in result.stderr


def test_the_script_stays_the_main_module_to_its_end(tmp_path):
    body = "import atexit, pickle\nclass Result: pass\natexit.register(lambda: print(len(pickle.dumps(Result())) > 0))"
    assert run(tmp_path, body).stdout == "True\n"


def test_a_run_whose_work_is_in_children_names_their_traces(tmp_path):
    (tmp_path / "run.1.jsonl").write_text("from an earlier run")
    body = """
import multiprocessing
runtime.xpu_device_count()
child = multiprocessing.get_context("fork").Process(target=upload)
child.start(); child.join(); print(child.pid)
"""
    result = run(tmp_path, body, "--trace", "run.jsonl")
    assert "No launches or copies in this process" in result.stderr
    assert result.stderr.endswith(f"child processes wrote these traces: run.{int(result.stdout)}.jsonl\n")


def test_any_exception_of_a_script_shows_only_its_own_frames(tmp_path):
    result = run(tmp_path, "upload(); raise BaseException")
    assert result.returncode == 1 and result.stderr.count('File "') == 1 and "xpu_memcpy" in result.stderr


def test_an_uncaught_exception_goes_to_the_hook_that_the_script_set(tmp_path):
    result = run(tmp_path, "sys.excepthook = lambda kind, *_: print('caught', kind.__name__); 1 / 0")
    assert (result.returncode, result.stdout) == (1, "caught ZeroDivisionError\n")


def test_an_executable_with_no_device_calls_says_so_and_has_no_findings(tmp_path):
    (tmp_path / "f.json").write_text("from an earlier run")
    result = command("run", "--findings", "f.json", "true", cwd=tmp_path)
    assert result.returncode == 0 and "made no device calls" in result.stderr
    assert json.loads((tmp_path / "f.json").read_text()) == []


def test_a_missing_program_is_not_replaced_by_its_namesake_on_the_path(tmp_path):
    result = command("run", "./true", cwd=tmp_path)
    assert result.returncode == 2 and "no such file" in result.stderr


def test_findings_count_when_the_target_is_python_itself(tmp_path):
    result = command("run", sys.executable, write_script(tmp_path, UPLOAD + "upload(9)"))
    assert result.returncode == 1 and "name the script itself" in result.stderr


def test_no_line_of_the_help_is_cut_short():
    assert not re.search(r"\w\.\.\.$", command("--help").stdout, re.MULTILINE)
