import json
import os
import subprocess
import sys
import tempfile
import tracemalloc

import pytest
from msgspec.structs import replace

import xpusim
from tests.timing.samples import ROUND, SITE, copy, gemm, launch
from xpusim.analysis.summary import summary
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import Allocate, EventRecord, EventWait, Free, SpanBegin, SpanEnd, Wait
from xpusim.trace import spool
from xpusim.trace.file import MAX_LINE_BYTES, MAX_TRACE_BYTES, read_trace
from xpusim.trace.writer import TraceWriter, encode

END = b'{"type":"end"}\n'
EVERY_KIND = [
    Allocate(1, 0, "l3", 100, 4096, SITE),
    SpanBegin(1, 'a "step"\n卷积'),
    copy(100, blocking=True),
    launch(10, work=replace(gemm(2, 3, 4), dims={"n": 1, "ksize": (3, 3)}), matrix_units=2),
    EventRecord(5, 0, SITE),
    EventWait(5, None, SITE),
    Wait("xpu_wait", 0, SITE),
    SpanEnd(1),
    Free(1, SITE),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def early_spill(monkeypatch):
    monkeypatch.setattr(spool, "SPILL_BYTES", 300)


def write(path, records=EVERY_KIND):
    writer = TraceWriter(path, ROUND, 2)
    for record in records:
        writer.append(record)
    writer.close()
    return writer


def read(path):
    return list(read_trace(path).records())


def run_script(body, folder):
    imports = (
        "import os\n"
        "from xpusim.schema.profile_files import load_profile\n"
        "from xpusim.schema.records import SpanEnd\n"
        "from xpusim.trace.writer import TraceWriter\n"
    )
    command = [sys.executable, "-c", imports + body]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)


def test_every_kind_of_record_reads_back(path):
    write(path)
    header = read_trace(path).header
    assert (header.version, header.xpusim_version, header.device_count) == (2, xpusim.__version__, 2)
    assert header.profile == ROUND
    assert read(path) == EVERY_KIND
    assert [json.loads(line)["type"] for line in path.read_bytes().splitlines()[1:3]] == ["allocate", "span_begin"]


def test_a_killed_process_keeps_its_records(path):
    run_script(
        "w = TraceWriter('run.jsonl', load_profile('r200'), 1)\nw.append(SpanEnd(3))\nos._exit(0)",
        path.parent,
    )
    with pytest.warns(UserWarning, match=r"run\.jsonl is cut short"):
        assert read(path) == [SpanEnd(3)]


def test_records_after_an_end_mark_are_kept_and_need_an_end_of_their_own(path):
    writer = TraceWriter(path, ROUND, 2)
    for record in EVERY_KIND:
        writer.append(record)
        writer.mark_end()
        assert read(path) == list(writer.records())
    writer.close()
    path.write_bytes(path.read_bytes().removesuffix(END))
    with pytest.warns(UserWarning, match="is cut short"):
        assert read(path) == EVERY_KIND


def test_encoded_lines_may_be_repeated_and_joined(path):
    writer, lines = TraceWriter(path, ROUND, 2), b"".join(map(encode, EVERY_KIND))
    writer.append_line(lines)
    writer.append(SpanEnd(7))
    writer.append_line(lines)
    writer.close()
    assert list(writer.records()) == read(path) == [*EVERY_KIND, SpanEnd(7), *EVERY_KIND]


@pytest.mark.usefixtures("early_spill")
def test_records_outlive_the_file(path):
    writer = write(path)
    path.write_text("something else")
    assert list(writer.records()) == EVERY_KIND


@pytest.mark.usefixtures("early_spill")
def test_appending_does_not_disturb_a_reader():
    writer = TraceWriter(None, ROUND, 1)
    for record in EVERY_KIND:
        writer.append(record)
    for record in writer.records():
        writer.append(record)
    assert list(writer.records()) == EVERY_KIND * 2


@pytest.mark.usefixtures("early_spill")
def test_records_can_be_read_from_any_earlier_position():
    writer, positions = TraceWriter(None, ROUND, 1), []
    for record in EVERY_KIND * 3:
        positions.append(writer.position)
        writer.append(record)
    for index, position in enumerate([*positions, writer.position]):
        assert list(writer.records(position)) == (EVERY_KIND * 3)[index:]


def test_memory_stays_flat():
    tracemalloc.start()
    writer = write(None, [SpanBegin(1, "x" * 10_000)] * 2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
    assert sum(1 for _ in writer.records()) == 2000


def test_a_site_and_a_span_that_are_not_utf8_are_recorded(path):
    name = os.fsdecode(b"caf\xe9")
    with xpusim.simulate(trace=path), xpusim.span(name):
        exec(compile("import xpusim; xpusim.empty(1)", f"{name}.py", "exec"), {})
    begin, allocation, *_ = read(path)
    assert (begin.name, allocation.site) == ("caf?", "caf?.py:1")


@pytest.mark.parametrize("name", ["missing/run.jsonl", ".", "nul\0"])
def test_an_unwritable_path_is_refused(tmp_path, name):
    with pytest.raises(InvalidArgument, match="cannot write the trace"):
        TraceWriter(tmp_path / name, ROUND, 1)


def test_a_full_disk_warns_once_and_the_run_keeps_its_records(path):
    script = """
import resource, warnings
warnings.simplefilter("always")
writer = TraceWriter("run.jsonl", load_profile("r200"), 1)
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("run.jsonl") + 500,) * 2)
for span in range(500):
    writer.append(SpanEnd(span))
writer.close()
print(len(list(writer.records())))
"""
    result = run_script(script, path.parent)
    assert result.stdout == "500\n"
    assert result.stderr.count("run.jsonl is incomplete: File too large") == 1


@pytest.mark.usefixtures("early_spill")
def test_records_stay_in_memory_without_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.warns(UserWarning, match="records stay in memory") as caught:
        writer = write(None)
    assert (len(caught), list(writer.records())) == (1, EVERY_KIND)


@pytest.mark.parametrize(
    ("template", "parent_name", "child_name"),
    [("run.jsonl", "run.jsonl", "run.{}.jsonl"), ("run-%p.jsonl", "run-{}.jsonl", "run-{}.jsonl")],
)
def test_a_forked_child_continues_in_its_own_file(tmp_path, template, parent_name, child_name):
    script = f"""
import xpusim.trace.spool
xpusim.trace.spool.SPILL_BYTES = 100
writer = TraceWriter({template!r}, load_profile("r200"), 1)
def record(spans):
    for span in spans:
        writer.append(SpanEnd(span))
record(range(10))
os.chdir("..")
for spans in ([], range(100, 120)):
    if (child := os.fork()) == 0:
        writer.fork()
        record(spans)
        writer.close()
        os._exit([end.span for end in writer.records()] != [*range(10), *spans])
    assert os.waitpid(child, 0)[1] == 0
record(range(10, 30))
writer.close()
assert [end.span for end in writer.records()] == [*range(30)]
print(os.getpid(), child)
"""
    parent, child = run_script(script, tmp_path).stdout.split()
    assert {file.name: [end.span for end in read(file)] for file in tmp_path.iterdir()} == {
        parent_name.format(parent): [*range(30)],
        child_name.format(child): [*range(10), *range(100, 120)],
    }


@pytest.mark.parametrize("cut", [2, 10, 40])
def test_a_cut_off_trace_opens_up_to_its_last_whole_record(path, cut):
    write(path)
    path.write_bytes(path.read_bytes().removesuffix(END)[:-cut])
    with pytest.warns(UserWarning, match=r"run\.jsonl, line 10: the last record is cut off"):
        assert read(path) == EVERY_KIND[:-1]


def test_a_whole_last_record_with_a_bad_value_is_not_taken_for_a_cut_one(path):
    write(path)
    path.write_bytes(path.read_bytes().removesuffix(END) + b'{"type":"span_end","span":"one"}')
    with pytest.raises(InvalidArgument, match="line 11: bad record"):
        read(path)


def test_an_unknown_profile_key_names_the_release_that_wrote_it(path):
    write(path)
    header = json.loads(path.read_bytes().splitlines()[0])
    path.write_text(json.dumps(header | {"xpusim_version": "9.0", "profile": header["profile"] | {"watts": 150}}))
    with pytest.raises(InvalidArgument, match=r"bad profile from xpusim '9\.0', and this is .*: watts: unknown key"):
        read_trace(path)


def test_an_editors_changes_are_harmless(path):
    write(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    assert read(path) == EVERY_KIND


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b'"version":2', b'"version":3', "line 1: format version 3 is newer"),
        (b'"version":2', b'"version":"one"', "line 1: bad header: .*version"),
        (b"xpusim-trace", b"other", "line 1: not an xpusim trace"),
        (b'"clock_mhz":1000.0', b'"clock_mhz":0', "line 1: bad profile: clock_mhz"),
        (b'"clock_mhz":1000.0', b'"clock_mhz":NaN', "line 1: .*its header is damaged: JSON is malformed"),
        (b'"type":"wait"', b'"type":"nap"', "line 8: .*nap"),
        (b'"type":"wait"', b"oops", "line 8: .*malformed"),
        (b"xpu_wait", b"\xff", "line 8: bad record"),
        (b'"m":2', b'"m":0', r"line 5: .*>= 1 .*\.m`"),
        (b'"m":2', b'"m":' + b"9" * 400, r"line 5: .*<= .*\.m`"),
        (b'"matrix_units":2', b'"matrix_units":-2', "line 5: .*matrix_units"),
        (b'"bytes":100', b'"bytes":-1', "line 2: .*bytes"),
        (b'"reserved":4096', b'"reserved":99', "line 2: .*reserved must be at least 100"),
        (b'"stream":0', b'"stream":-1', "line 4: .*stream"),
        (b'"tgemm"', b'"macs":-1,"tgemm"', "line 5: .*macs and vector_ops must be from 0"),
        (b'"tgemm"', b'"vector_ops":' + b"9" * 400 + b',"tgemm"', "line 5: .*macs and vector_ops must be from 0"),
        (b'"device_count":2', b'"device_count":65', "line 1: bad header: .*device_count"),
        (b'"device":0', b'"device":2', "line 2: .*device must be at most 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_trace_is_refused_with_file_line_and_cause(path, old, new, expected):
    write(path)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InvalidArgument, match=rf"run\.jsonl, {expected}"):
        summary(read_trace(path).records(), ROUND)


@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n", b"[1]\n", b"op,m,n\n"])
def test_another_kind_of_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(InvalidArgument, match="line 1: not an xpusim trace"):
        read_trace(path)


def test_what_cannot_be_read_is_refused(path):
    with pytest.raises(InvalidArgument, match="No such file"):
        read_trace(path)
    with pytest.raises(InvalidArgument, match="not a regular file"):
        read_trace(path.parent)
    path.write_bytes(bytes(MAX_LINE_BYTES + 1))
    with pytest.raises(InvalidArgument, match="line 1: longer than the limit"):
        read_trace(path)
    os.truncate(path, MAX_TRACE_BYTES + 1)
    with pytest.raises(InvalidArgument, match="larger than the limit of 4 GiB"):
        read_trace(path)


def test_recording_imports_nothing_heavy(tmp_path):
    script = "import sys, xpusim.timing.cost\nprint({'numpy', 'numba', 'simpy', 'rich'} & set(sys.modules))"
    assert run_script(script, tmp_path).stdout == "set()\n"
