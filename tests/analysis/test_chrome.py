"""The Chrome export, held to the rules by which HolisticTraceAnalysis 0.5.0 reads a trace."""

import json
import re
from pathlib import Path

import pytest

from tests.support import command
from tests.timing.samples import SITE, launch, part
from xpusim.analysis.analyse import analyse
from xpusim.analysis.render.chrome import chrome_events
from xpusim.analysis.render.ranks import timelines_by_rank
from xpusim.cli.chrome import write_chrome
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import SpanBegin, SpanEnd, Wait
from xpusim.trace.file import read_trace

TRACES = Path(__file__).resolve().parents[2] / "traces"


def sample(name):
    return analyse(read_trace(TRACES / f"{name}.jsonl"), hints=False)


def text_of(report, rank=None):
    return b"".join(chrome_events(report, rank)).decode()


def files_of(report):
    return [text_of(timeline, rank) for rank, timeline in timelines_by_rank(report)]


def rank_of(text):
    """The tool does not parse the file for this."""
    return int(re.search(r'"rank":\s+(\d+)', text)[1])


def slices(text, *categories):
    return [event for event in json.loads(text)["traceEvents"] if event.get("cat") in categories]


def linked(text):
    """The device's events that have a stream above 0, and a launching call with the same positive id."""
    calls = [event for event in slices(text, "cuda_runtime") if "stream" not in event["args"]]
    ids = [call["args"]["correlation"] for call in calls if call["name"] in ("cudaLaunchKernel", "cudaMemcpyAsync")]
    events = slices(text, "kernel", "gpu_memcpy")
    assert len(set(ids)) == len(ids) == len(events) and min(ids) > 0
    return [event for event in events if event["args"]["stream"] > 0 and event["args"]["correlation"] in ids]


def kind_of(name):
    if name.startswith("nccl") and "Kernel" in name:
        return "communication"
    if name.startswith(("Memcpy", "Memset", "dma")):
        return "memory"
    return "other" if "Memcpy" in name or "Sync" in name else "computation"


@pytest.mark.parametrize(
    ("name", "counts"),
    [("two-streams.v1", [14]), ("two-devices.v2", [5, 2]), ("two-threads.v2", [3, 3]), ("two-ranks.v2", [5, 6])],
)
def test_every_command_is_linked_in_the_file_of_its_own_rank(name, counts):
    report = sample(name)
    assert len(linked(text_of(report))) == sum(counts)
    files = files_of(report)
    assert [(rank_of(text), len(linked(text))) for text in files] == list(enumerate(counts))
    assert [{event["pid"] for event in linked(text)} for text in files] == [{each} for each in range(len(counts))]


def test_a_file_has_the_rank_of_its_collectives_and_not_its_device_number(analysed):
    report = analysed(part(5, 8, device=0, parts_here=2), part(2, 8, device=1, parts_here=2))
    events = {rank_of(text): linked(text)[0] for text in files_of(report)}
    assert {rank: (each["pid"], each["args"]["Rank"]) for rank, each in events.items()} == {5: (0, 5), 2: (1, 2)}
    assert kind_of(events[5]["name"]) == "communication" and events[5]["args"]["Group size"] == 8
    assert rank_of(text_of(analysed(part(5, 8, device=0, parts_here=1)))) == 5


@pytest.mark.parametrize("other", [launch(5, 1, 1), part(3, 4, device=1, parts_here=1, communicator="other")])
def test_devices_without_ranks_of_their_own_go_by_their_numbers(analysed, other):
    assert list(map(rank_of, files_of(analysed(part(3, 4, device=0, parts_here=1), other)))) == [0, 1]


def test_a_rank_has_its_own_waits_and_the_spans_around_its_work(analysed):
    for text in files_of(sample("two-threads.v2")):
        assert sorted(span["name"] for span in slices(text, "user_annotation")) == ["all", "job"]
    report = analysed(launch(5), launch(5, 7, 1), Wait("first", 0, SITE), Wait("second", 7, SITE))
    assert [slices(text, "cuda_runtime")[-1]["args"]["call"] for text in files_of(report)] == ["first", "second"]


def test_a_users_kernel_counts_as_computation_whatever_its_name(analysed):
    names = ["dma_sum", "SyncBatchNorm", "myMemcpy", "Memset2", "ncclMyKernel", "ProfilerStep", "add_dma"]
    text = text_of(analysed(*(launch(5, name=name) for name in names)))
    shown = [event["name"] for event in linked(text)]
    assert set(map(kind_of, shown)) == {"computation"} and shown[-2:] == ["PROFILERSTEP", "add_dma"]
    assert [call["args"]["call"] for call in slices(text, "cuda_runtime")] == names


@pytest.mark.parametrize(
    ("name", "shown"),
    [("ProfilerStep#3", "ProfilerStep#3"), ("ProfilerStep", "PROFILERSTEP"), ("Event Sync", "Event SYNC")],
)
def test_only_a_numbered_step_is_a_mark_for_the_tool(analysed, name, shown):
    (span,) = slices(text_of(analysed(SpanBegin(1, name), launch(5), SpanEnd(1))), "user_annotation")
    assert (span["name"], span["args"]["span"]) == (shown, name)


def test_a_folder_gets_a_file_for_each_rank_and_a_warning_of_strangers(tmp_path):
    (tmp_path / "rank-2.json").write_text("{}")
    result = command("report", TRACES / "two-ranks.v2.jsonl", "--chrome", tmp_path)
    assert result.returncode == 0 and "rank-2.json is not of this export" in result.stderr
    assert [rank_of((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1)] == [0, 1]


def test_nothing_is_written_over_a_trace_or_for_no_work(tmp_path, analysed):
    (folder := tmp_path / "ranks").mkdir()
    (trace := folder / "rank-1.json").write_text("a trace")
    with pytest.raises(InvalidArgument, match="the trace itself"):
        write_chrome(folder, sample("two-ranks.v2"), [trace])
    with pytest.raises(InvalidArgument, match="no device has any work"):
        write_chrome(folder, analysed(), [trace])
    assert [path.read_text() for path in folder.iterdir()] == ["a trace"]
