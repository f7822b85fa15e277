"""Reports on collectives, from one trace or several. An all-reduce of two ranks takes 15 us on ROUND."""

import csv
import io
import json
import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

import xpusim
from tests.support import command, ok
from tests.timing.programs import by, communicating_program, random_profile
from tests.timing.samples import ROUND, SITE, copy, launch, part
from xpusim import bkcl
from xpusim.analysis import merging
from xpusim.analysis.analyse import analyse
from xpusim.analysis.diff import operator_changes
from xpusim.analysis.merging import read_traces
from xpusim.analysis.render.chrome import chrome_events
from xpusim.analysis.render.html import render_html
from xpusim.analysis.render.tabular import csv_chunks
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.report import Communication, Delay
from xpusim.analysis.summary import summary
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import Access, Advance, Allocate, EventRecord, EventWait, SpanBegin, SpanEnd, Wait
from xpusim.trace.writer import TraceWriter

WAIT = Wait("xpu_wait", 0, SITE)


@pytest.fixture
def written(tmp_path):
    def write(name, *records, on=ROUND):
        writer = TraceWriter(tmp_path / name, on, 8)
        for record in records:
            writer.append(record)
        writer.close()
        return writer.path

    return write


def alone(rank, ranks=2, device=0, **fields):
    """A rank's part, as a process of its own records it."""
    return part(rank, ranks, device=device, parts_here=1, **fields)


@pytest.fixture
def two_ranks(written):
    """Rank 1 comes at 51 us, 40 us after rank 0. It uses its process's fourth card."""
    slow = [launch(50, 3, 3), alone(1, device=3, site="slow.py:2"), replace(WAIT, stream=3)]
    return [written("1.jsonl", *slow), written("0.jsonl", launch(10), alone(0), WAIT)]


def test_the_report_says_what_is_not_hidden_and_who_was_late(analysed):
    # Rank 0 is ready at 2 us, and computes on another stream from 4 to 34.
    report = analysed(launch(50, 1, 1), part(0), part(1, site="slow.py:2"), launch(30, 4))
    assert [use.communication for use in report.devices] == [
        Communication(rank=0, collectives=1, transfer_us=15, waiting_us=49, exposed_us=34),
        Communication(rank=1, collectives=1, transfer_us=15, waiting_us=0, exposed_us=15),
    ]
    assert report.delays == [Delay(device=1, site="slow.py:2", count=1, time_us=49, waiting={0: 49})]
    assert {idle.cause: idle.time_us for idle in report.devices[0].idle} == {
        "late rank": 19,
        "collective": 15,
        "dispatch": 2,
    }
    path = {step.name: step.time_us for step in report.critical_path}
    assert path == {"relu": 50, "bkcl_all_reduce": 15, "host dispatch": 1}
    assert report.warnings == []


@pytest.mark.parametrize("seed", range(8))
def test_the_critical_path_and_each_devices_time_add_up(analysed, seed):
    rng = random.Random(seed)
    report = analysed(*communicating_program(rng, 120, 1 + seed % 3, 3), recorded=random_profile(rng))
    assert sum(step.time_us for step in report.critical_path) == pytest.approx(report.elapsed_us)
    for use in report.devices:
        assert use.compute_us + sum(idle.time_us for idle in use.idle) == pytest.approx(report.elapsed_us)
    slices = [each for each in json.loads(b"".join(chrome_events(report)))["traceEvents"] if each["ph"] == "X"]
    row = [each for each in slices if (each["pid"], each["tid"]) == (0, 1)]
    assert row and all(first["ts"] + first["dur"] <= second["ts"] for first, second in pairwise(row))


def test_a_deadlock_and_a_mismatch_are_warned_of(analysed):
    (missing,) = analysed(part(0), WAIT).warnings
    assert "rank 0 calls bkcl_all_reduce on 40,000 bytes at model.py:7, and waits for a rank that cannot" in missing
    (mismatch,) = analysed(part(0), part(1, size=8)).warnings
    assert "ranks disagree" in mismatch and "rank 1 calls bkcl_all_reduce on 8 bytes" in mismatch


def test_every_output_shows_collectives(two_ranks, analysed):
    report = analyse(read_traces(two_ranks))
    text, page = render_text(report), render_html(report)
    assert "with 1 more: an estimated 71.00 us" in " ".join(text.split())
    assert "2 launches, 0 copies and 2 collective calls" in " ".join(text.split())
    assert "device 0 0 1 15.00 us 40.00 us 55.00 us 77.5%" in " ".join(text.split())
    assert "device 1 at slow.py:2 1 40.00 us 40.00 us 0" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 100
    assert "<td>55.00 us</td>" in page and "Who kept whom waiting" in page and "waiting for other ranks" in page
    rows = csv.DictReader(io.StringIO(b"".join(csv_chunks(report)).decode()))
    assert [row["kind"] for row in rows] == ["launch", "all_reduce"] * 2
    events = json.loads(b"".join(chrome_events(report)))["traceEvents"]
    drawn = [(each["pid"], each["ts"], each["dur"]) for each in events if each["name"] == "ncclKernel_all_reduce"]
    assert drawn == [(0, 11, 55), (1, 51, 15)]
    assert operator_changes(analysed(launch(10), launch(50)), report)[0] == ("bkcl_all_reduce", 0, 2, 0, 30)
    assert "bkcl_all_reduce" in summary([alone(0)], ROUND)


def test_small_collectives_in_a_row_are_worth_merging_unless_one_needs_the_last(analysed):
    def hints(buffer_of):
        def data(step, rank):
            return (Access("x", 10 * buffer_of(step) + rank, 400, "update"),)

        calls = [part(rank, size=400, sequence=step, operands=data(step, rank)) for step in range(4) for rank in (0, 1)]
        return [(hint.kind, hint.count, hint.saving_us) for hint in analysed(*calls).hints]

    assert hints(lambda step: step) == [("merge-collectives", 4, pytest.approx(3 * 5))]
    assert hints(lambda step: 0) == []


X, Y = Access("data", 1, 8, "update"), Access("data", 2, 8, "update")


@pytest.mark.parametrize(
    "operands, calls_saved",
    [
        ([X, Y, X, Y], 2),
        ([X, Y, replace(X, mode="read")], 1),
        ([replace(X, mode="read"), Y, X], 1),
        ([replace(X, mode="read"), Y, replace(X, mode="read")], 2),
        ([X, Y, replace(X, offset=8)], 2),
        ([replace(X, span=16), Y, replace(X, offset=8)], 1),
    ],
)
def test_no_collective_is_merged_with_any_earlier_one_that_it_depends_on(analysed, operands, calls_saved):
    parts = [part(0, parts_here=1, sequence=number, operands=(each,)) for number, each in enumerate(operands)]
    (hint,) = analysed(*parts).hints
    assert (hint.kind, hint.saving_us) == ("merge-collectives", pytest.approx(5 * calls_saved))


@pytest.mark.parametrize(
    "between",
    [[launch(50), WAIT], [copy(50_000, blocking=True)], [Advance(50.0)]],
    ids=["a wait", "a copy", "a sleep"],
)
def test_a_merged_collective_does_not_start_before_its_last_data_is_ready(analysed, between):
    # The first sum is hidden behind the work, so one call for both would end 10 us later than the second does.
    first, second = (alone(0, sequence=number, stream=4) for number in range(2))
    assert "merge-collectives" not in {hint.kind for hint in analysed(first, *between, second).hints}


def test_merging_counts_every_byte_whichever_rank_makes_a_call_on_the_line(analysed):
    def calls(rank, *sites):
        return [part(rank, sequence=number, site=site) for number, site in enumerate(sites)]

    report = analysed(*calls(0, SITE, "other.py:1", SITE), *calls(1, "other.py:2", SITE, "other.py:3"))
    # Rank 1 comes two dispatches sooner, and two of the three fixed costs go.
    assert [(hint.count, hint.saving_us) for hint in report.hints if hint.site == SITE] == [
        (3, pytest.approx(2 + 2 * 5))
    ]


def test_a_large_sum_of_floats_is_worth_narrowing(analysed):
    (hint,) = analysed(*(part(rank, size=400_000, dtype="float32") for rank in (0, 1))).hints
    assert (hint.kind, hint.count, hint.saving_us) == ("narrow-collectives", 1, 50)


def test_a_wait_that_guards_a_collectives_result_is_not_dropped(analysed):
    def hints(buffer):
        summed = alone(0, operands=(Access("y", buffer, 8, "write"),))
        return [
            (hint.kind, hint.site)
            for hint in analysed(summed, WAIT, launch(9, 4), Wait("xpu_wait", 0, "end.py:1")).hints
        ]

    assert (hints(buffer=1), hints(buffer=2)) == ([], [("drop-wait", SITE)])


def test_the_command_takes_the_traces_of_several_processes(two_ranks, written):
    result = command("report", *two_ranks, written("launcher.jsonl"), "--json")
    found = json.loads(result.stdout)
    assert (result.stderr, found["elapsed_us"], len(found["traces"])) == ("", 71, 3)
    devices = [(use["device"], use["communication"]["rank"], use["trace"]) for use in found["devices"]]
    assert devices == [(0, 0, str(two_ranks[1])), (1, 1, str(two_ranks[0]))]
    assert found["delays"] == [dict(device=1, site="slow.py:2", count=1, time_us=40, waiting={"0": 40})]
    assert [(each["collective"]["ready_us"], each["start_us"]) for each in found["collectives"]] == [(11, 51), (51, 51)]
    assert found["copies"] == []


def test_a_sweep_varies_the_links_of_several_traces(two_ranks):
    result = command("sweep", *two_ranks, "--set", "links.bandwidth_gbs=1,8", "--jobs", "1", "--json")
    assert [point["elapsed_us"] for point in json.loads(result.stdout)] == [61 + 40, 61 + 5]


def test_processes_share_no_thread_stream_event_buffer_or_span(written):
    def process(rank):
        work = by(1, launch(10 + 30 * rank, 8), EventRecord(1, 8, SITE), EventWait(1, 0, SITE), alone(rank))
        return (
            Allocate(1, 0, "main", 4, 4096, SITE),
            Advance(100.0 - 90 * rank),
            SpanBegin(1, "step"),
            *work,
            SpanEnd(1),
        )

    report = analyse(read_traces([written(f"{rank}.jsonl", *process(rank)) for rank in (0, 1)]))
    expected = [(0, 101, 111), (0, 111, 126), (1, 11, 51), (1, 111, 126)]
    assert [(each.device, each.start_us, each.end_us) for each in report.commands] == expected
    assert [(span.host, span.elapsed_us, span.launches) for span in report.span_instances] == [(0, 26, 1), (1, 116, 1)]
    assert [(use.device, use.peak) for use in report.memory] == [(0, 4096), (1, 4096)]


def test_a_communicator_within_one_process_is_its_own_whatever_its_name(written):
    local = [part(rank, communicator="local") for rank in (0, 1)]
    paths = [written(f"{node}.jsonl", *local, *(alone(2 * node + own, 4, own) for own in (0, 1))) for node in (0, 1)]
    report = analyse(read_traces(paths))
    assert ([use.communication.rank for use in report.devices], report.elapsed_us) == ([0, 1, 2, 3], 2 + 15 + 24)


def test_traces_that_are_absent_or_stop_early_hold_nobody_up(written):
    paths = [written("0.jsonl", alone(0, 4), alone(0, 4, sequence=1)), written("2.jsonl", alone(2, 4))]
    report = analyse(read_traces([*paths, written("other.jsonl", launch(5))]))
    assert report.elapsed_us == 1 + 2 * 24
    assert [use.communication and use.communication.rank for use in report.devices] == [0, 2, None]
    for warning, said in zip(report.warnings, ["has no collective", "lacks its part", "2 of 4 ranks"], strict=True):
        assert said in warning


@pytest.mark.parametrize("render", [render_text, render_html])
def test_the_communication_section_says_when_a_rank_is_missing(two_ranks, render):
    one, both = (render(analyse(read_traces(paths))) for paths in (two_ranks[:1], two_ranks))
    assert "lacks 1 of the 2 ranks" in one.partition("Communication")[2]
    assert "report lacks" not in both


def test_traces_that_are_no_one_run_are_refused(two_ranks, written, tmp_path, monkeypatch):
    def refusal(*paths):
        with pytest.raises(InvalidArgument) as caught:
            analyse(read_traces(paths))
        return str(caught.value)

    (tmp_path / "link").symlink_to(two_ranks[0])
    assert "they are the same file" in refusal(*two_ranks, tmp_path / "link")
    assert "both hold rank 1" in refusal(*two_ranks, written("again.jsonl", alone(1)))
    assert "from different runs" in refusal(two_ranks[0], written("other.jsonl", alone(0, communicator="other")))
    mixed = two_ranks[0], written("mine.jsonl", alone(0), on=replace(ROUND, name="mine"))
    assert "recorded on round and mine; choose a profile with --device" in refusal(*mixed)
    assert analyse(read_traces(mixed), ROUND).elapsed_us == 71
    assert "the limit is 1,024" in refusal(*two_ranks * 513)
    assert "rank and peer must be at most 1" in refusal(written("bad.jsonl", alone(2)))
    monkeypatch.setattr(merging, "MAX_TRACE_BYTES", two_ranks[0].stat().st_size + 1)
    assert "together the traces exceed the limit" in refusal(*two_ranks)


def _plays_alone(rank, delay):
    _, comm = bkcl.init_rank_alone(rank, 4)
    for _ in range(delay):
        xpusim.to_device([1.0]).numpy()
    ok(bkcl.bkcl_barrier(comm) or bkcl.bkcl_destroy_context(comm))


def _leaves_a_rank_idle(rank, delay):
    _, comms = bkcl.bkcl_comm_init_all(2)
    x = xpusim.to_device([1.0] * (1 + delay))
    ok(bkcl.bkcl_group_start() or bkcl.bkcl_send(comms[0], x, 1, 0, bkcl.BKCL_UINT8))
    ok(bkcl.bkcl_recv(comms[0], xpusim.empty(1), 1, 0, bkcl.BKCL_UINT8) or bkcl.bkcl_group_end())
    ok(bkcl.bkcl_destroy_context(comms[0]) or bkcl.bkcl_destroy_context(comms[1]))


@pytest.mark.parametrize(("program", "second_rank"), [(_plays_alone, 0), (_plays_alone, 1), (_leaves_a_rank_idle, 0)])
def test_communicators_that_no_process_can_share_never_meet(tmp_path, program, second_rank):
    paths = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    for path, rank, delay in zip(paths, (0, second_rank), (0, 3)):
        with xpusim.simulate(device_count=2, timing_only=True, trace=path):
            program(rank, delay)
    together = analyse(read_traces(paths))
    assert together.elapsed_us == max(analyse(read_traces([path])).elapsed_us for path in paths)
    assert together.delays == []
    assert ["no collective with another process" in warning for warning in together.warnings] == [True, True]


def test_a_trace_that_shares_nothing_does_not_part_the_others(written):
    own = written("own.jsonl", alone(0, communicator="alone-1"))
    report = analyse(read_traces([own, written("0.jsonl", launch(10), alone(0)), written("1.jsonl", alone(1))]))
    assert [(delay.device, delay.time_us) for delay in report.delays] == [(1, 10)]
