import json
import random

import pytest

from tests.analysis.test_analysis import allocate
from tests.timing.programs import by, entangled_program, random_profile
from tests.timing.samples import SITE, launch
from xpusim.analysis.render.chrome import chrome_events
from xpusim.analysis.render.html.calls import Calls
from xpusim.analysis.render.html.charts import chart_data
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.report import HostUse
from xpusim.schema.records import Advance, Free, Join, SpanBegin, SpanEnd, Wait


def job(host, time_us, stream, device):
    """It takes 6 us more than its launch."""
    work = launch(time_us, stream, device, clusters=1), Wait("xpu_wait", stream, f"job.py:{host}")
    return by(host, SpanBegin(host, "job"), *work, SpanEnd(host))


def in_turns(*threads):
    return [record for turn in zip(*threads) for record in turn]


@pytest.fixture
def two_jobs(analysed):
    jobs = in_turns(job(1, 100, 0, 0), job(2, 40, 1, 1))
    return analysed(Advance(10.0), SpanBegin(0, "all"), *jobs, SpanEnd(0), Join(1), Advance(4.0))


def test_each_host_has_its_row(two_jobs):
    assert two_jobs.hosts == [
        HostUse(0, commands=0, start_us=0, end_us=120, dispatch_us=0, waiting_us=0, sleeping_us=14, following_us=106),
        HostUse(1, commands=1, start_us=10, end_us=116, dispatch_us=1, waiting_us=105, sleeping_us=0, following_us=0),
        HostUse(2, commands=1, start_us=10, end_us=56, dispatch_us=1, waiting_us=45, sleeping_us=0, following_us=0),
    ]
    assert "host 2" in render_text(two_jobs)
    lanes = chart_data(two_jobs, Calls(two_jobs, [], []))["lanes"]
    assert {"host 1 waits", "host 2 waits", "host 2 spans"} < {lane["name"] for lane in lanes}
    events = json.loads(b"".join(chrome_events(two_jobs)))["traceEvents"]
    rows = {(each["pid"], each["tid"]): each["args"]["name"] for each in events if each["name"] == "thread_name"}
    on_hosts = [each for each in events if each.get("cat") in ("cuda_runtime", "user_annotation")]
    assert sorted((rows[each["pid"], each["tid"]], each["dur"]) for each in on_hosts) == [
        *[("host 0 spans", 0), ("host 1 calls", 1), ("host 1 calls", 105), ("host 1 spans", 106)],
        *[("host 2 calls", 1), ("host 2 calls", 45), ("host 2 spans", 46)],
    ]


def test_one_host_gets_no_table(analysed):
    assert "Host threads" not in render_text(analysed(launch(9)))


def test_spans_count_each_launch_and_each_moment_once(two_jobs):
    assert [(span.name, span.depth, span.elapsed_us, span.launches) for span in two_jobs.span_instances] == [
        ("all", 0, 101, 2),
        ("job", 0, 106, 1),
        ("job", 0, 46, 1),
    ]
    total = two_jobs.spans["job"]
    assert (total.count, total.launches, total.elapsed_us, total.each_us) == (2, 2, 106, 76)


def test_the_first_host_as_one_of_the_workers_counts_only_its_own_job(analysed):
    report = analysed(*in_turns(job(0, 40, 0, 0), job(1, 100, 1, 1)))
    assert [(span.elapsed_us, span.launches) for span in report.span_instances] == [(46, 1), (106, 1)]


def test_the_critical_path_crosses_from_host_to_host(two_jobs):
    assert {part.name: part.time_us for part in two_jobs.critical_path} == {
        "relu": 100,
        "host sleeping or reading clocks": 14,
        "host returning from waits": 5,
        "host dispatch": 1,
    }


def test_a_device_idles_only_in_the_waits_of_its_own_hosts(two_jobs):
    assert [(idle.site, idle.time_us) for idle in two_jobs.devices[1].idle] == [("", 75), ("job.py:2", 5)]


def test_a_host_that_starts_with_an_allocation_starts_there(analysed):
    report = analysed(*by(1, allocate(1, 4096)), Advance(50.0), allocate(2, 4096), *by(1, launch(99), Free(1, SITE)))
    assert report.elapsed_us == 100
    assert (report.memory[0].used, report.memory[0].times_us) == ([4096, 8192, 4096], [0, 50, 100])


@pytest.mark.parametrize("seed", range(20))
def test_the_parts_of_a_run_with_several_hosts_add_up(analysed, seed):
    rng = random.Random(seed)
    report = analysed(*entangled_program(rng, 150, hosts=4, streams=4, devices=2), recorded=random_profile(rng))
    assert sum(part.time_us for part in report.critical_path) == pytest.approx(report.elapsed_us)
    for device in report.devices:
        assert device.compute_us + sum(idle.time_us for idle in device.idle) == pytest.approx(report.elapsed_us)
    for use in report.hosts:
        parts_us = use.dispatch_us + use.waiting_us + use.sleeping_us + use.following_us
        assert parts_us == pytest.approx(use.end_us - use.start_us)
