"""What a front end's commands cost the host. On FRAMED, one of them takes it 1 + 9 us, and a program's own 1 us."""

import json

import pytest
from msgspec.structs import replace

from tests.timing.samples import ROUND, SITE, copy, launch, part
from xpusim.analysis.render.chrome import chrome_events
from xpusim.analysis.timed_run import elapsed_us
from xpusim.schema.records import EventRecord, Wait

FRAMED = replace(ROUND, host=replace(ROUND.host, framework_us=9.0))
WAIT = Wait("xpu_wait", 0, SITE)


def framed(record):
    return replace(record, frontend="torch")


@pytest.mark.parametrize("record, device_us", [(launch(4), 4), (copy(3000), 4), (part(0, parts_here=1), 15)])
def test_only_a_front_ends_command_pays_for_the_framework(analysed, record, device_us):
    for command, dispatch_us in ((record, 1), (framed(record), 10)):
        assert elapsed_us([command], FRAMED) == pytest.approx(dispatch_us + device_us)
        assert analysed(command, on=FRAMED).elapsed_us == pytest.approx(dispatch_us + device_us)


def test_every_view_of_a_host_bound_run_agrees(analysed):
    report = analysed(launch(4), EventRecord(1, 0, SITE), *[framed(launch(4))] * 3, WAIT, on=FRAMED)
    assert report.elapsed_us == 2 + 30 + 4 + 5
    assert report.hosts[0].dispatch_us == 32
    path = {step.name: step.time_us for step in report.critical_path}
    assert path == {"host dispatch": 5, "host in the framework": 27, "relu": 4, "host returning from waits": 5}
    assert {idle.cause: idle.time_us for idle in report.devices[0].idle} == {"dispatch": 20, "host wait": 5}
    events = json.loads(b"".join(chrome_events(report)))["traceEvents"]
    calls = [(event["ts"], event["dur"]) for event in events if event["name"] == "cudaLaunchKernel"]
    assert calls == [(0, 1), (2, 10), (12, 10), (22, 10)]
    (hint,) = report.hints
    assert (hint.kind, hint.count, hint.saving_us) == ("host-bound", 3, 41 - (1 + 16 + 5))
    assert "9.00 us" in hint.advice and "larger batch" in hint.advice


def test_a_run_that_keeps_the_device_busy_gets_no_hint_about_the_host(analysed):
    assert analysed(*[framed(launch(40))] * 3, WAIT, on=FRAMED).hints == []


def test_a_full_stream_holds_the_host_until_there_is_room_and_no_longer(analysed):
    shallow = replace(FRAMED, host=replace(FRAMED.host, queue_depth=1))
    (stall,) = analysed(*[framed(launch(40))] * 2, on=shallow).host_waits
    assert (stall.start_us, stall.end_us) == (10, 50)
