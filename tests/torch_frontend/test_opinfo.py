"""PyTorch's own database of operators and samples, with no fallback."""

import json
from pathlib import Path

import pytest

from tests.support import python

LEAST_PASSING = 430


def test_no_entry_is_wrong_and_most_run_on_the_device():
    pytest.importorskip("expecttest", reason='needs pip install "xpusim[test]"')
    run = python("-m", "tests.torch_frontend.opinfo", cwd=Path(__file__).resolve().parents[2])
    assert run.returncode == 0, run.stderr
    entries = [json.loads(line) for line in run.stdout.splitlines()]
    assert {name: reason for name, outcome, reason in entries if outcome == "wrong"} == {}
    assert sum(outcome == "passes" for _, outcome, _ in entries) >= LEAST_PASSING
