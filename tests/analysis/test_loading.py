"""Records that share a form, against the reader that decodes every line."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import xpusim
from xpusim import runtime, xdnn
from xpusim.analysis import merging
from xpusim.analysis.analyse import analyse
from xpusim.analysis.loading import load_table
from xpusim.analysis.table import RecordTable, buffers_in
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile_files import load_profile
from xpusim.trace.file import read_trace

SAMPLES = sorted((Path(__file__).parents[2] / "traces").glob("*.jsonl"))
HEADER = next(path for path in SAMPLES if path.name == "two-streams.v2.jsonl").read_text().splitlines()[0]
LAUNCH = (
    '{"type":"launch","name":"k","device":0,"stream":0,"site":"a.py:1","work":{"dims":{%s}},"cycles":1,'
    '"bandwidth_gbs":1.0,"operands":[{"name":"x",%s,"bytes":4,"mode":"read"},'
    '{"name":"y","buffer":9,"bytes":4,"mode":"write"}]}\n'
)
END = '{"type":"end"}\n'
COUNT = 1 << 18


def written(tmp_path, text):
    (tmp_path / "t.jsonl").write_text(f"{HEADER}\n{text}")
    return read_trace(tmp_path / "t.jsonl")


def blank(record):
    if hasattr(record, "operands"):
        return replace(record, operands=tuple(map(blank, record.operands)))
    return replace(record, buffer=0) if hasattr(record, "buffer") else record


def assert_as_if_read_line_by_line(trace):
    warned, expected_warnings = [], []
    table, records = load_table(trace, warned.append), list(trace.records(expected_warnings.append))
    assert list(map(blank, table.forms)) == list(map(blank, records))
    assert [list(table.buffers_of(index)) for index in range(len(records))] == list(map(buffers_in, records))
    assert warned == expected_warnings
    return table


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_sample_keeps_its_records(path):
    assert_as_if_read_line_by_line(read_trace(path))


def test_calls_that_differ_only_in_buffers_share_a_form(tmp_path):
    text = "".join(LAUNCH % ("", f'"buffer":{number}') for number in range(10, 1010))
    table = assert_as_if_read_line_by_line(written(tmp_path, text + END))
    assert len(table.distinct) == 1
    assert table.using([12, 700, 5]) == [2, 690]


@pytest.mark.parametrize("ending", [END, END.strip(), "\r\n" + END + "\n", "", '{"type":"fr'])
@pytest.mark.parametrize("dims", ["", '"buffer":3', '"my_buffer":3', r'"a\"buffer":3'])
@pytest.mark.parametrize("buffer", ['"buffer":0', '"buffer": -1', '"buffer" : 7', f'"buffer":{2**70}'])
def test_any_spelling_of_a_line_gives_its_own_record(tmp_path, ending, dims, buffer):
    assert_as_if_read_line_by_line(written(tmp_path, LAUNCH % ("", '"buffer":5') + LAUNCH % (dims, buffer) + ending))


@pytest.mark.parametrize("number", ["007", "1.5", "-", '"1"'])
def test_a_bad_buffer_is_refused_with_its_line(tmp_path, number):
    trace = written(tmp_path, LAUNCH % ("", '"buffer":5') + LAUNCH % ("", f'"buffer":{number}') + END)
    with pytest.raises(InvalidArgument, match="line 3: bad record"):
        load_table(trace, pytest.fail)


def loop_on_new_buffers(path):
    with xpusim.simulate("r200", timing_only=True, checks="off", trace=path):
        ctx, x = xdnn.Context(), xpusim.empty(COUNT, np.float32)
        for _ in range(6):
            with xpusim.span("step"):
                y = xpusim.empty(COUNT, np.float32)
                xdnn.add(ctx, x, x, y, COUNT)
                runtime.xpu_wait()
                x = y
    return read_trace(path)


def reported_from_whole_records(monkeypatch, trace, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(merging, "load_table", lambda trace, warn: RecordTable.whole(list(trace.records(warn))))
        return analyse(trace, *arguments, **options)


@pytest.mark.parametrize("span", [None, "step"])
def test_no_part_of_a_report_reads_a_blank_buffer(tmp_path, monkeypatch, span):
    trace = loop_on_new_buffers(tmp_path / "t.jsonl")
    report = analyse(trace, span=span)
    assert {"l3", "drop-wait"} <= {hint.kind for hint in report.hints}
    assert report == reported_from_whole_records(monkeypatch, trace, span=span)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_sample_has_the_report_of_its_whole_records(monkeypatch, path):
    trace, other = read_trace(path), load_profile("k200")
    assert analyse(trace, other) == reported_from_whole_records(monkeypatch, trace, other)
