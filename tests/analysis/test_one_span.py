"""Reports on one span alone. On ROUND a call takes the host 1 us, and a wait 5 us after its work."""

import csv
import io
import json
import random

import pytest

from tests.analysis.test_analysis import allocate
from tests.analysis.test_hosts import in_turns, job
from tests.support import command
from tests.timing.programs import by, communicating_program, random_profile
from tests.timing.samples import ROUND, SITE, copy, launch, part
from xpusim.analysis.analyse import analyse
from xpusim.analysis.merging import read_traces
from xpusim.analysis.render.chrome import chrome_events
from xpusim.analysis.render.html import render_html
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.report import Delay, Idle, PathPart
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import Free, SpanBegin, SpanEnd, Wait
from xpusim.trace.writer import TraceWriter

WAIT = Wait("xpu_wait", 0, SITE)
PAGE = 4096


def inside(name, *records, span=1):
    return [SpanBegin(span, name), *records, SpanEnd(span)]


def load_and_decode(pinned=False):
    """The copy of the weights takes 1,001 us, and that of each token 21. They are on one line."""
    token = inside("decode", copy(20_000, pinned=pinned), launch(10, name="fc"), WAIT)
    return [*inside("load", copy(1_000_000), WAIT), *token, launch(300, name="sample"), WAIT, *token]


def test_every_figure_is_of_the_spans_own_work(analysed):
    report = analysed(*load_and_decode(), span="decode")
    assert (report.only_span, report.elapsed_us, report.warnings) == ("decode", 74, [])
    assert [(each.name, each.start_us, each.end_us) for each in report.commands] == [
        *[("xpu_memcpy", 1, 22), ("fc", 22, 32)],
        *[("xpu_memcpy", 38, 59), ("fc", 59, 69)],
    ]
    assert [(each.calls, each.time_us) for each in report.operators] == [(2, 42), (2, 20)]
    assert [(each.start_us, each.end_us) for each in report.host_waits] == [(2, 37), (39, 74)]
    assert [(each.name, each.start_us, each.end_us) for each in report.span_instances] == [
        ("decode", 0, 37),
        ("decode", 37, 74),
    ]
    assert report.critical_path == [
        PathPart("xpu_memcpy (to device)", False, 2, 42),
        PathPart("fc", False, 2, 20),
        PathPart("host returning from waits", True, 2, 10),
        PathPart("host dispatch", True, 2, 2),
    ]
    (device,) = report.devices
    assert device.idle == [Idle("copy", "", 42), Idle("host wait", SITE, 10), Idle("dispatch", "", 2)]
    assert device.utilisation["busy"] == 62 / 74
    assert "span decode alone: an estimated 74" in " ".join(render_text(report).split())


def test_a_hint_changes_the_spans_calls_and_saves_of_its_time(analysed):
    (pin,) = (hint for hint in analysed(*load_and_decode(), span="decode").hints if hint.kind == "pinned")
    assert (pin.count, pin.saving_us) == (2, 20)
    assert analysed(*load_and_decode(pinned=True)).spans["decode"].elapsed_us == 74 - 20


def test_a_wait_outside_the_span_is_not_dropped(analysed):
    step = launch(10), WAIT
    (hint,) = analysed(*step, *inside("step", *step, *step), *step, span="step").hints
    # Of 32 us, the dispatch of the first launch and the two launches are left.
    assert (hint.kind, hint.count, hint.saving_us) == ("drop-wait", 2, 11)


def test_time_in_which_only_earlier_work_runs_is_left_out(analysed):
    report = analysed(launch(100), *inside("late", launch(10, name="fc")), launch(50), span="late")
    assert [(each.issued_us, each.dispatch_us, each.start_us, each.end_us) for each in report.commands] == [
        (0, 0, 0, 10)
    ]
    assert (report.elapsed_us, report.critical_path) == (10, [PathPart("fc", False, 1, 10)])


def test_the_peak_is_within_the_span_and_has_the_buffers_from_before(analysed):
    before = allocate(1, 2 * PAGE), allocate(2, 50 * PAGE), Free(2, SITE), launch(10), WAIT
    step = inside("step", launch(10), WAIT, allocate(3, PAGE), Free(3, SITE))
    after = allocate(4, 90 * PAGE), allocate(5, PAGE, "l3"), *inside("idle", span=2)
    (use,) = analysed(*before, *step, *after, span="step").memory
    assert (use.times_us, use.used) == ([0, 16, 16], [2 * PAGE, 3 * PAGE, 2 * PAGE])
    assert (use.peak, use.peak_us, [each.buffer for each in use.peak_buffers]) == (3 * PAGE, 16, [1, 3])
    assert [use.peak for use in analysed(*before, *step, *after, span="idle").memory] == [92 * PAGE, PAGE]


def test_only_the_spans_that_lie_within_are_listed(analysed):
    nested = inside("all", *inside("step", *inside("layer", launch(10), span=3), span=2), *inside("layer", span=3))
    report = analysed(*nested, span="step")
    assert {name: total.count for name, total in report.spans.items()} == {"step": 1, "layer": 1}


def test_a_threads_span_leaves_out_other_threads_but_the_first_ones_holds_them(analysed):
    other = by(2, launch(40, 1, 1, name="other"))
    records = inside("all", *job(1, 100, 0, 0)[:2], *other, *job(1, 100, 0, 0)[2:], span=9)
    assert [each.name for each in analysed(*records, span="job").commands] == ["relu"]
    assert [each.name for each in analysed(*records, span="all").commands] == ["relu", "other"]
    both = analysed(*in_turns(job(1, 100, 0, 0), job(2, 40, 1, 1)), span="job")
    assert (both.elapsed_us, [use.compute_us for use in both.devices]) == (106, [100, 40])


def test_other_work_that_holds_the_span_up_is_named_as_such(analysed):
    report = analysed(*by(2, launch(40, 1, name="other")), *job(1, 100, 0, 0), span="job")
    assert {part.name: part.time_us for part in report.critical_path}["work from outside the span"] == 40


def test_overlapping_passes_are_warned_of(analysed):
    passes = [record for device in (0, 1) for record in inside("step", launch(100, device, device))]
    report = analysed(*passes, span="step")
    assert (report.elapsed_us, sum(part.time_us for part in report.critical_path)) == (201, 102)
    assert "passes of step overlap" in report.warnings[0]


def test_ranks(tmp_path):
    for rank in (0, 1):
        first, second = (part(rank, device=0, parts_here=1, sequence=n, site=f"step.py:{n}") for n in (0, 1))
        load = allocate(1, 9 * PAGE), launch(500 - 400 * rank), first, WAIT, Free(1, SITE)
        step = inside("step", allocate(2, (1 + rank) * PAGE), launch(10 + 40 * rank), second, WAIT)
        writer = TraceWriter(tmp_path / f"{rank}.jsonl", ROUND, 1)
        for record in (*load, *step, allocate(3, 20 * PAGE)):
            writer.append(record)
        writer.close()
    report = analyse(read_traces(sorted(tmp_path.iterdir())), span="step")
    assert report.elapsed_us == 1 + 50 + 15 + 5
    assert report.delays == [Delay(1, "step.py:1", 1, 40, {0: 40})]
    assert [(use.communication.collectives, use.communication.waiting_us) for use in report.devices] == [
        (1, 40),
        (1, 0),
    ]
    assert [use.peak for use in report.memory] == [PAGE, 2 * PAGE]


def with_spans(rng, records):
    """Each host now and then enters or leaves the span "step", and may never leave."""
    is_inside = {}
    for record in records:
        if rng.random() < 0.2:
            host = record.host
            is_inside[host] = not is_inside.get(host)
            yield SpanBegin(1000 + host, "step", host=host) if is_inside[host] else SpanEnd(1000 + host, host=host)
        yield record


@pytest.mark.parametrize("seed", range(30))
def test_the_figures_of_random_programs_agree_with_the_full_report(analysed, seed):
    rng = random.Random(seed)
    program = communicating_program(rng, 60, rng.randint(1, 3), 2)
    records, profile = list(with_spans(rng, program)), random_profile(rng)
    full, report = analysed(*records, recorded=profile), analysed(*records, recorded=profile, span="step")
    assert report.elapsed_us == full.spans["step"].elapsed_us == report.spans["step"].elapsed_us
    lengths = {each.index: each.end_us - each.start_us for each in full.commands}
    assert [each.end_us - each.start_us for each in report.commands] == pytest.approx(
        [lengths[each.index] for each in report.commands]
    )
    path_us = sum(part.time_us for part in report.critical_path)
    if not any("overlap" in warning for warning in report.warnings):
        assert path_us == pytest.approx(report.elapsed_us)
    for use in report.devices:
        assert use.compute_us + sum(idle.time_us for idle in use.idle) == pytest.approx(path_us)
    for use in report.hosts:
        parts = use.dispatch_us, use.waiting_us, use.sleeping_us, use.following_us
        assert sum(parts) == pytest.approx(use.end_us - use.start_us)
    assert render_text(report) and json.loads(b"".join(chrome_events(report)))


def test_a_span_with_no_work_has_every_output(analysed):
    report = analysed(launch(10), *inside("empty"), span="empty")
    assert (report.elapsed_us, report.commands, report.critical_path, report.hints) == (0, [], [], [])
    assert "No launches" in render_text(report) and "empty" in render_html(report)


def test_an_unknown_name_is_refused_with_the_closest_first(analysed):
    spans = [record for name in (*map(str, range(30)), "decode", "\x1b" * 999) for record in inside(name)]
    with pytest.raises(InvalidArgument, match=r"no span 'Decod'; the run has 'decode', '0', .*'8' and 22 more$"):
        analysed(*spans, span="Decod")
    with pytest.raises(InvalidArgument, match="the run has none"):
        analysed(launch(10), span="decode")


def test_the_command(analysed):
    trace = analysed(*load_and_decode()).trace
    rows = csv.DictReader(io.StringIO(command("report", trace, "--span", "decode", "--csv").stdout))
    assert [row["name"] for row in rows] == ["xpu_memcpy", "fc"] * 2
    refused = command("report", trace, "--span", "lode")
    assert (refused.returncode, refused.stderr) == (
        2,
        "xpusim: there is no span 'lode'; the run has 'load', 'decode'\n",
    )
