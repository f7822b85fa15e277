import csv
import io
import json
import os

import msgspec
import numpy as np
import pytest

import xpusim
from tests.support import command, ok
from xpusim import xdnn


def record(path, device="r200"):
    with xpusim.simulate(device, timing_only=True, trace=path) as sim:
        x, y = xpusim.to_device(np.ones((256, 256), np.float32)), xpusim.empty((256, 256), np.float32)
        with xpusim.span("layer"):
            ok(xdnn.fc(xdnn.Context(), x, x, y, 256, 256, 256, False, False, None, None, None))
            ok(xdnn.relu(xdnn.Context(), y, y, 256 * 256))
    return sim


@pytest.fixture
def trace(tmp_path):
    record(tmp_path / "run.jsonl")
    return tmp_path / "run.jsonl"


def test_the_json_equals_what_a_run_on_that_device_reports(tmp_path):
    sims = {device: record(tmp_path / device, device) for device in ("r200", "k200")}
    for device, flags in (("r200", ()), ("k200", ("--device", "k200"))):
        result = command("report", tmp_path / "r200", "--json", *flags)
        found, sim = json.loads(result.stdout), sims[device]
        assert (result.stderr, found["elapsed_us"]) == ("", sim.elapsed_us)
        assert found["launches"] == json.loads(msgspec.json.encode(sim.launches))
        assert found["spans"]["layer"]["elapsed_us"] >= sum(launch.time_us for launch in sim.launches)


def test_the_text_has_every_section(trace):
    text = command("report", trace).stdout
    for part in ("estimates", "by operator", "by span", "Roofline", "utilisation", "Critical path", "peaks", "Hints"):
        assert part in text


def test_the_csv_has_a_row_for_each_command_and_no_formula(trace):
    trace.write_text(trace.read_text().replace('"relu"', r'"=1+1,\"\n"'))
    rows = list(csv.DictReader(io.StringIO(command("report", trace, "--csv").stdout)))
    assert [(row["name"], row["kind"]) for row in rows] == [
        ("xpu_memcpy", "host_to_device"),
        ("fc", "launch"),
        ("'=1+1,\"\\n", "launch"),
    ]
    assert float(rows[1]["term_scan_us"]) > 0 and int(rows[1]["macs"]) == 256**3


def test_a_cut_off_trace_opens_with_one_warning(trace):
    text = trace.read_text()
    trace.write_text(text[: text.index('"relu"')])
    result = command("report", trace, "--json")
    assert [launch["name"] for launch in json.loads(result.stdout)["launches"]] == ["fc"]
    (warning,) = result.stderr.splitlines()
    assert result.returncode == 0 and f"{trace}, line" in warning and "cut off" in warning


@pytest.mark.parametrize(
    ("old", "new", "flags", "said"),
    [
        ('"version":2', '"version":3', (), "run.jsonl, line 1: format version 3 is newer"),
        ('"format"', '"kind"', (), "run.jsonl, line 1: not an xpusim trace"),
        ('"reserved"', '"r"', ("--html", "page.html"), "run.jsonl, line 2: bad record"),
        ("", "", ("--json", "--csv"), "choose one"),
        ("", "", ("--device", "nothing"), "nothing"),
        ("", "", ("--chrome", "run.jsonl"), "the trace itself"),
        ("", "", ("--html", "no/page.html"), "cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(trace, old, new, flags, said):
    trace.write_text(text := trace.read_text().replace(old, new))
    result = command("report", trace, *flags, cwd=trace.parent)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "") and said in line
    assert list(trace.parent.iterdir()) == [trace] and trace.read_text() == text


def test_a_trace_with_no_end_mark_gets_a_warning_unless_its_version_has_none(trace):
    trace.write_text(text := trace.read_text().removesuffix('{"type":"end"}\n'))
    result = command("report", trace)
    (warning,) = result.stderr.splitlines()
    assert result.returncode == 0 and "cut short" in warning and "relu" in result.stdout
    trace.write_text(text.replace('"version":2', '"version":1'))
    assert command("report", trace).stderr == ""


@pytest.mark.parametrize("arguments", [["report"], ["diff", "run.jsonl"]])
def test_names_that_stdout_cannot_encode_are_escaped(trace, arguments):
    trace.write_text(trace.read_text().replace('"relu"', '"卷积"'), encoding="utf-8")
    result = command(*arguments, trace, cwd=trace.parent, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, "") and r"\u5377\u79ef" in result.stdout
