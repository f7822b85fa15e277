"""Damaged profiles, layer lists and traces, through the commands that read them: a sound result or one line."""

import json
import math
import random
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from xpusim.analysis.sweep import replay_files
from xpusim.cli.commands import app
from xpusim.schema.errors import InvalidArgument
from xpusim.trace.file import read_trace

SAVED = Path(__file__).resolve().parents[1] / "traces"
TRACES = sorted(SAVED.glob("*.jsonl"))
PROFILE, TIMINGS = SAVED / "fitted.v1.toml", SAVED / "timings.v1.csv"
NUMBERS = [0, 1, 2, 3, -1, 64, 65536, 2**31 - 1, 2**42, 2**63, 2**96, -(2**96), "9" * 400, "9" * 5000]
NUMBERS += [0.0, 0.5, 1e-3, 1e3, 1e7, 1e-320, 1e308, "1e999", "nan", "inf", "-inf", "NaN"]
OTHERS = ["", '""', "null", "true", "[]", "{}", '"\\u001b[2J"', '"{0}<b>"', '"\\ud800"', "[" * 3000, '{"a":' * 3000]
VALUE = re.compile(rb'(?<=[:=,\[ ])(-?\d[\d.]*|"[^"\n]*"|[a-z]\w*)(?=[,}\]\n])')


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 3])):
        lines, values = content.splitlines(keepends=True), list(VALUE.finditer(content))
        if not values:
            break
        place, line, value = rng.randrange(len(content)), rng.randrange(len(lines)), rng.choice(values)
        kind = rng.choice(["byte", "cut", "drop line", "move line", "repeat line", "swap value", *["value"] * 6])
        if kind == "byte":
            content = content[:place] + bytes([content[place] ^ 1 << rng.randrange(8)]) + content[place + 1 :]
        elif kind == "cut":
            content = content[:place] + rng.choice([b"", content[place + rng.randrange(80) :]])
        elif kind.endswith("line"):
            chosen = lines[line] if kind == "repeat line" else lines.pop(line)
            lines.insert(rng.randint(0, len(lines)), b"" if kind == "drop line" else chosen)
            content = b"".join(lines)
        else:
            choices = NUMBERS if value[0][:1].isdigit() and rng.random() < 0.8 else OTHERS
            new = rng.choice(values)[0] if kind == "swap value" else str(rng.choice(choices)).encode()
            content = content[: value.start()] + new + content[value.end() :]
    return content


def output_of(*arguments):
    """None if the input is refused."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    if isinstance(result.exception, InvalidArgument):
        assert str(result.exception).isprintable() and len(str(result.exception)) < 600
        return None
    if result.exception:
        raise result.exception
    assert "\x1b" not in result.output
    return result.stdout


def check_report(trace, *flags):
    if (text := output_of("report", trace, "--json", *flags)) is None:
        return False
    report = json.loads(text)
    assert all(0 <= launch["start_us"] <= launch["end_us"] <= report["elapsed_us"] for launch in report["launches"])
    assert sum(part["time_us"] for part in report["critical_path"]) == pytest.approx(report["elapsed_us"])
    assert len(report["launches"]) >= trace.read_bytes().rpartition(b"\n")[0].count(b'"type":"launch"')
    assert output_of("report", trace, *flags)
    return True


def check_estimate(layers, *flags):
    if (text := output_of("estimate", layers, "--json", *flags)) is None:
        return False
    assert all(0 < row["time_us"] < math.inf for row in json.loads(text))
    assert output_of("estimate", layers, *flags)
    return True


def check_trace(path, rng):
    if opened := check_report(path, *rng.choice([[], ["--device", "k200"]])):
        assert output_of("report", path, "--csv") and output_of("diff", TRACES[0], path)
        assert output_of("report", path, "--chrome", path.with_suffix(".json")) == ""
        assert 0 <= replay_files([path], read_trace(path).header.profile).elapsed_us < math.inf
    return opened


def check_profile(path, rng):
    return check_report(rng.choice(TRACES), "--device", path) and check_estimate(TIMINGS, "--device", path)


def check_layers(path, rng):
    return check_estimate(path, "--device", rng.choice(["r200", "k200"]))


@pytest.mark.parametrize(
    ("sample", "check"),
    [(PROFILE, check_profile), (TIMINGS, check_layers), *((trace, check_trace) for trace in TRACES)],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_damaged_file_gives_a_sound_result_or_one_line(tmp_path, sample, check):
    path, opened = tmp_path / sample.name, set()
    for seed in range(40):
        rng = random.Random(seed)
        path.write_bytes(damaged(sample.read_bytes(), rng))
        opened.add(check(path, rng))
    assert opened == {True, False}
