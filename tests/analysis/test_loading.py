"""Records that share a form, against the reader that decodes every line."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import xpusim
from tests.timing.samples import launch, part
from xpusim import runtime, xdnn
from xpusim.analysis import merging
from xpusim.analysis.analyse import analyse
from xpusim.analysis.loading import load_records, load_table
from xpusim.analysis.table import RecordTable, buffers_in
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Access, Advance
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
    (table, notes), records = load_table(trace, warned.append), list(trace.records(expected_warnings.append))
    assert notes == load_records(trace, lambda warning: None)[1] == trace.notes()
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


@pytest.mark.parametrize("count", [3, 1000])
def test_they_share_it_wherever_the_last_line_is_cut_off(tmp_path, count):
    lines = "".join(LAUNCH % ("", f'"buffer":{number}') for number in range(count))
    for cut in range(0, len(LAUNCH) - 10, 1 if count < 10 else 50):
        assert len(assert_as_if_read_line_by_line(written(tmp_path, f"\n{lines}{lines[:cut]}")).distinct) == 1


def test_a_wrong_last_line_is_refused_even_with_no_line_break(tmp_path):
    with pytest.raises(InvalidArgument, match="line 2: bad record"):
        load_table(written(tmp_path, '{"type":"free"}'), pytest.fail)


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
        patch.setattr(
            merging, "load_table", lambda trace, warn: (RecordTable.whole([*trace.records(warn)]), trace.notes())
        )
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


def using(record, buffer, mode, host=0):
    return replace(record, operands=(Access("x", buffer, 1_000_000, mode),), host=host)


def test_threads_share_forms_and_still_follow_the_writer_of_what_they_read(analysed, tmp_path):
    write, read = launch(13), launch(13, stream=1, device=1)
    records = [Advance(0.0, host=1), Advance(100.0), using(write, 1, "write")]
    records += [using(read, 2, "read", host=1), using(read, 1, "read", host=1)]
    assert [command.issued_us for command in analysed(*records).commands] == [101, 1, 102]
    assert len(load_table(read_trace(tmp_path / "run.jsonl"), pytest.fail)[0].distinct) == 4


@pytest.mark.parametrize("buffers, can_merge", [((1, 2), True), ((1, 1), False)])
def test_collectives_merge_only_if_their_own_buffers_differ(analysed, buffers, can_merge):
    parts = [using(part(0, sequence=number, parts_here=1), buffer, "update") for number, buffer in enumerate(buffers)]
    assert ("merge-collectives" in {hint.kind for hint in analysed(*parts).hints}) == can_merge


def test_collectives_that_share_a_form_keep_their_own_times(analysed):
    first, second = analysed(*[part(0, parts_here=1)] * 2).commands
    assert (first.collective.ready_us, second.collective.ready_us) == (1, 16)
