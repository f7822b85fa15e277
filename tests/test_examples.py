"""The cluster examples. Each checks its own result against NumPy, and fails if they differ."""

import os
import re
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support import command, python
from xpusim.analysis.analyse import analyse
from xpusim.trace.file import read_trace

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parent.parent
KERNEL_HINTS = {"merge-dmas", "spread", "double-buffer", "vectorise"}


@pytest.mark.parametrize(("name", "kernel"), [("vector_add", "vector_add"), ("reduction", "cluster_sums")])
def test_an_example_runs_clean(name, kernel):
    result = command("run", ROOT / "examples" / f"{name}.py")
    assert result.returncode == 0 and "Findings" not in result.stderr, result.stderr
    assert kernel in result.stdout


@pytest.fixture(scope="module", params=["depthwise_porting.py", "xpu/port.py"])
def port(request):
    """The depthwise example, in each language."""
    if request.param.startswith("xpu/"):
        request.getfixturevalue("clang")
    return request.param


@pytest.fixture(scope="module")
def traces(port, tmp_path_factory):
    return tmp_path_factory.mktemp("depthwise")


@pytest.fixture(scope="module")
def depthwise(port, traces):
    environment = os.environ | {"XPUSIM_TRACE": str(traces / "run.jsonl")}
    result = python(ROOT / "examples" / port, env=environment)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def steps(depthwise):
    """The number, kernel, time and bound of each, as printed."""
    return [line.split() for line in depthwise.stdout.splitlines() if line[:1].isdigit()]


def test_only_the_gpu_style_kernel_has_a_finding(depthwise):
    assert re.findall(r": (?:error|warning): (\S+ in \w+)", depthwise.stderr) == ["address-space in gpu_style"]
    assert "the wait returns -714" in depthwise.stdout and "agrees with NumPy on 100 shapes" in depthwise.stdout


def test_each_depthwise_step_is_clearly_faster_than_the_last(steps):
    times = [float(time) for _, _, time, _ in steps]
    assert len(times) == 4 and all(after < 0.8 * before for before, after in pairwise(times))


def test_the_manual_has_the_printed_steps(port, steps):
    page = (ROOT / "docs" / "porting.md").read_text()
    rows = re.findall(r"^\| (\d) \| `(\w+)` \|[^|]+\| ([\d.]+) \| `(\w+)` \|", page, re.MULTILINE)
    assert [(step, kernel, bound) for step, kernel, _, bound in steps] == [(*row[:2], row[3]) for row in rows]
    if port.startswith("xpu/"):  # The Python kernels count slightly different scalar operations.
        assert [step[2] for step in steps] == [row[2] for row in rows]


@pytest.mark.parametrize(
    ("step", "leading"), [(1, ["merge-dmas"]), (2, ["vectorise"]), (3, ["double-buffer"]), (4, [])]
)
def test_a_steps_best_hint_leads_to_the_next(depthwise, traces, step, leading):
    hints = analyse(read_trace(traces / f"run.{step + 1}.jsonl")).hints
    assert [hint.kind for hint in hints if hint.kind in KERNEL_HINTS][:1] == leading
