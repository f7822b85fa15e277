"""Traces and profiles that a release saved must open, whole, in every later one."""

import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import get_args

import msgspec
import msgspec.inspect
import pytest

from tests.support import command
from xpusim.analysis.analyse import analyse
from xpusim.analysis.report import Outcome
from xpusim.frontends.layers import read_layers
from xpusim.schema.profile import FamilyCosts, Profile
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Access, Collective, CollectiveKind, Copy, Direction, Launch, Record
from xpusim.schema.work import ClusterWork, CoreWork, FileWork, Product, Work
from xpusim.timing.evidence import default_parameters
from xpusim.timing.measurements import layer_measurements
from xpusim.timing.parameters import unfitted
from xpusim.trace.file import FORMAT_VERSION, Header, read_trace
from xpusim.trace.notes import Note

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20
# What each example does, counted from its source: launches, bytes copied, peak main memory on device 0, and spans.
CONTENTS = {
    "two-streams": ({"fc": 4, "relu": 4}, 4 * MIB + 5 * MIB, 8 * MIB, {"step": 4}),
    "two-devices": ({"pooling_forward": 2}, 2 * 802816 + 2 * 200704 + 401408, (4 + 7 + 2) * MIB // 8, {}),
    "own-operators": (
        dict.fromkeys(["vector_add", "add_gram_matrix", "conv2d", "slice", "cluster_sums"], 1),
        288 + 16384 + 4,
        5 * 32768,
        {},
    ),
    "two-threads": ({"add": 2}, MIB, MIB // 4, {"all": 1, "job": 2}),
    "two-ranks": ({"add": 1}, MIB // 2 + 32, 3 * MIB // 8, {}),
    "failed-run": ({"add": 3}, 3 * 4096, 2 * 32768, {"step": 3}),
    "early-exit": ({"fc": 1, "ones": 1}, 3 * 1024, 32768, {}),
    "torch-rank": (
        {"findmax": 1, "fc_fusion": 2, "softmax": 1, "softmax_grad": 1},
        4 * (64 + 2) * 64,
        6 * 32768,
        {name + suffix: 1 for name in ("Sequential", "0", "1") for suffix in ("", " (backward)")},
    ),
}
FAILED = {"failed-run", "early-exit"}
SAVED = sorted((ROOT / "traces").glob("*.jsonl"))


def holds(opened, saved):
    """Whether every saved value is there under its name. A later release may have more fields."""
    if isinstance(opened, msgspec.Struct) and opened.__struct_config__.array_like:
        opened = msgspec.structs.astuple(opened)[: len(saved)]
    elif isinstance(opened, msgspec.Struct):
        config = opened.__struct_config__
        opened = msgspec.structs.asdict(opened) | {config.tag_field: config.tag}
    if isinstance(saved, dict):
        return all(key in opened and holds(opened[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return len(opened) == len(saved) and all(map(holds, opened, saved))
    return opened == saved


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_saved_trace_opens_whole(path):
    name, version = path.stem.split(".v")
    launches, copied, peak, spans = CONTENTS[name]
    trace = read_trace(path)
    records, report = list(trace.records()), analyse(trace)
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert trace.header.version == int(version)
    assert version == "1" or lines.pop() == {"type": "end"}
    notes = [line for line in lines if line.get("type") in ("run_finding", "run_failure")]
    assert holds([trace.header, *records], [line for line in lines if line.get("type") != "end" and line not in notes])
    assert holds(trace.notes(), notes) and (report.outcome != Outcome()) == (name in FAILED)
    assert all(record.site.startswith("examples/") for record in records if hasattr(record, "site"))
    assert Counter(record.name for record in records if isinstance(record, Launch)) == launches
    assert sum(record.bytes for record in records if isinstance(record, Copy)) == copied
    assert {(use.device, use.memory): use.peak for use in report.memory}[0, "main"] == peak
    assert {name: span.count for name, span in report.spans.items()} == spans
    assert report.warnings == []


def test_every_version_has_samples_and_the_latest_has_every_kind_of_record():
    traces = [read_trace(path) for path in SAVED]
    assert {trace.header.version for trace in traces} == {*range(1, FORMAT_VERSION + 1)}
    latest = [trace for trace in traces if trace.header.version == FORMAT_VERSION]
    records = [record for trace in latest for record in trace.records()]
    assert {*map(type, records)} == {*get_args(Record)}
    assert {each.kind for each in records if isinstance(each, Collective)} == {*get_args(CollectiveKind)}
    assert {each.direction for each in records if isinstance(each, Copy)} == {*get_args(Direction)}


def fields_of(kind):
    """The path of every field under a type, as in `work.products.m`."""
    if isinstance(kind, msgspec.inspect.StructType):
        for field in () if kind.array_like else kind.fields:
            yield field.name
            yield from (f"{field.name}.{path}" for path in fields_of(field.type))
    elif isinstance(kind, msgspec.inspect.UnionType):
        for each in kind.types:
            yield from fields_of(each)
    elif hasattr(kind, "item_type"):
        yield from fields_of(kind.item_type)


def keys_of(saved):
    for key, value in saved.items() if isinstance(saved, dict) else ():
        yield key
        for item in value if isinstance(value, list) else [value]:
            yield from (f"{key}.{path}" for path in keys_of(item))


@pytest.mark.parametrize("kind", get_args(Record | Note), ids=lambda kind: kind.__name__)
def test_the_latest_samples_have_every_field(kind):
    paths = (ROOT / "traces").glob(f"*.v{FORMAT_VERSION}.jsonl")
    lines = [json.loads(line) for path in paths for line in path.read_text().splitlines()[1:]]
    saved = {key for line in lines if line["type"] == kind.__struct_config__.tag for key in keys_of(line)}
    shared = set() if kind is Launch else {"host", *(f"operands.{name}" for name in Access.__struct_fields__)}
    assert {*fields_of(msgspec.inspect.type_info(kind))} - shared <= saved


def test_the_latest_sample_profiles_open_whole_and_have_every_key():
    saved = {path: tomllib.loads(path.read_text()) for path in (ROOT / "traces").glob("*.v2.toml")}
    assert all(holds(load_profile(path), table) for path, table in saved.items())
    assert {*fields_of(msgspec.inspect.type_info(Profile))} <= {key for each in saved.values() for key in keys_of(each)}


def test_a_saved_profile_keeps_its_families_and_reads_its_layers():
    path = ROOT / "traces" / "fitted.v2.toml"
    profile, saved = load_profile(path), tomllib.loads(path.read_text())
    assert {*saved["families"]["softmax"]} == {*FamilyCosts.__struct_fields__}
    layers = read_layers(ROOT / "traces" / "timings.v2.csv", profile, measured=True)
    assert [layer.measured_us for layer in layers] == [4.5, 33.25, 42, 1650.5, 2.5, 8.25, 21, 710, 96, 55.5, 90]


def test_saved_threads_keep_their_sleeps_joins_and_spans():
    report = analyse(read_trace(ROOT / "traces" / "two-threads.v2.jsonl"))
    main, first, second = report.hosts
    assert [(use.commands, use.sleeping_us) for use in report.hosts] == [(0, 0), (3, 1000), (3, 2000)]
    # The two do the same work side by side, so only their sleeps differ, and the main thread joins both.
    assert second.end_us - first.end_us == pytest.approx(1000)
    assert main.following_us == second.end_us == report.elapsed_us
    spans = sorted((span.host, span.name, span.launches) for span in report.span_instances)
    assert spans == [(0, "all", 2), (1, "job", 1), (2, "job", 1)]


@pytest.mark.parametrize(("version", "is_warned_of"), [(1, False), (2, True)])
def test_only_version_2_shows_that_its_last_line_is_lost(tmp_path, version, is_warned_of):
    lines = (ROOT / "traces" / f"two-streams.v{version}.jsonl").read_text().splitlines(keepends=True)
    (path := tmp_path / "cut.jsonl").write_text("".join(lines[:-1]))
    assert ["cut short" in warning for warning in analyse(read_trace(path)).warnings] == [True] * is_warned_of


def test_the_manual_has_every_record_and_field():
    page = (ROOT / "docs" / "trace-format.md").read_text()
    rows = dict(re.findall(r"^\| (.+?) \| (.+) \|$", page, re.MULTILINE))
    parts = {Access: "operand", Work: "`work`", ClusterWork: "`cluster`", CoreWork: "`slowest`, `total`"}
    parts |= {Product: "product", FileWork: "source"}
    parts |= {kind: f"`{kind.__struct_config__.tag}`" for kind in get_args(Record | Note)}
    for kind, row in parts.items():
        fields = {field.name + "?" * (not field.required) for field in msgspec.structs.fields(kind)}
        assert fields - {*re.findall(r"`(.+?)`", rows[row])} <= {"host?"}, row
    assert "`host?`" in page and all(f"`{name}`" in rows for name in Header.__struct_fields__)


def test_a_field_that_is_left_out_keeps_its_meaning():
    counts = "scalar_ops vector_instructions dmas dma_bytes dma_waits barriers overlapped_scalar_ops"
    idle = dict.fromkeys([*counts.split(), "overlapped_vector_instructions"], 0)
    cluster = dict(clusters=1, cores=1, busy_cores=0, local_bytes=0, shared_bytes=0, slowest={}, total={})
    call = dict(name="a", device=0, stream=0, site="", operands=[])
    launch = dict(call, type="launch", work={}, cycles=1, bandwidth_gbs=1)
    no_work = dict(dims={}, dtypes=[], tgemm=None, products=[], vector_ops=0, scanned=[], macs=0, cluster=None)
    for kind, saved, meant in [
        (Record, launch, dict(matrix_units=None, clusters=None, work=no_work, host=0)),
        (Record, dict(launch, work={"cluster": cluster}), {"work": {"cluster": {"slowest": idle}}}),
        (Record, dict(call, type="copy", direction="peer", bytes=1, blocking=True), dict(pinned=False)),
        (Access, dict(name="x", buffer=1, bytes=1, mode="read"), dict(offset=0, memory="main", span=None)),
        (Product, dict(m=1, n=1, k=1, left="x", right="w", result="y"), dict(count=1, taps=1, gathered=False)),
    ]:
        assert holds(msgspec.convert(saved, kind), meant)


def test_a_saved_fitted_profile_opens_whole_and_can_be_fitted_again():
    path = ROOT / "traces" / "fitted.v1.toml"
    profile = load_profile(path)
    assert holds(profile, tomllib.loads(path.read_text()))
    assert unfitted(profile).memory.efficiency == 1.0
    layers = read_layers(ROOT / "traces" / "timings.v1.csv", profile, measured=True)
    assert [layer.measured_us for layer in layers] == [21.5, 33.25, 142, 1650.5, 52.75, 48.5, 96, 310.25]
    keys = default_parameters(profile, layer_measurements(layers))
    assert keys == ["kernel.floor_us", "memory.efficiency", "matrix.efficiency"]


@pytest.mark.parametrize(
    ("name", "device", "said"),
    [
        ("two_streams", "k200", "mean is 3.000"),
        ("two_devices", "k200", "largest value is"),
        ("own_operators", "r200", "the sum is"),
        ("two_threads", "k200", "the sums are 131072 and 262144"),
        ("two_ranks", "k200", "the ranks got 5 and 5"),
        pytest.param("torch_rank", "p800", "the step takes", marks=pytest.mark.slow),
    ],
)
def test_the_examples_run_clean(name, device, said):
    result = command("run", "--device", device, ROOT / "examples" / f"{name}.py")
    assert result.returncode == 0 and said in result.stdout and "Findings" not in result.stderr
