"""Traces that a release saved must open, whole, in every later one."""

from collections import Counter
from pathlib import Path

import pytest

from tests.support import command
from xpusim.schema.records import Copy, Launch
from xpusim.trace.analysis import analyse
from xpusim.trace.file import read_trace

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20
# What each example does, counted from its source: launches, bytes copied, peak main memory on device 0, and spans.
CONTENTS = {
    "two-streams": ({"fc": 4, "relu": 4}, 4 * MIB + 5 * MIB, 8 * MIB, {"step": 4}),
    "two-devices": ({"pooling_forward": 2}, 2 * 802816 + 2 * 200704 + 401408, (4 + 7 + 2) * MIB // 8, {}),
}


@pytest.mark.parametrize("path", sorted((ROOT / "traces").glob("*.jsonl")), ids=lambda path: path.name)
def test_a_saved_trace_opens_whole(path):
    launches, copied, peak, spans = CONTENTS[path.name.split(".")[0]]
    trace = read_trace(path)
    records, report = list(trace.records()), analyse(trace)
    assert len(records) == len(path.read_text().splitlines()) - 1
    assert Counter(record.name for record in records if isinstance(record, Launch)) == launches
    assert sum(record.bytes for record in records if isinstance(record, Copy)) == copied
    assert {(use.device, use.memory): use.peak for use in report.memory}[0, "main"] == peak
    assert {name: span.count for name, span in report.spans.items()} == spans
    assert report.warnings == []


@pytest.mark.parametrize(("name", "said"), [("two_streams", "mean is 3.000"), ("two_devices", "largest value is")])
def test_the_examples_run_clean(name, said):
    result = command("run", "--device", "k200", ROOT / "examples" / f"{name}.py")
    assert result.returncode == 0 and said in result.stdout and "Findings" not in result.stderr
