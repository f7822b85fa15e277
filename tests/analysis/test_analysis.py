import random

import pytest
from msgspec.structs import replace

import xpusim
from tests.support import malloc, ok
from tests.timing.samples import ROUND, SITE, copy, gemm, launch
from tests.timing.test_timeline import random_program
from xpusim import runtime
from xpusim.analysis.analyse import analyse
from xpusim.analysis.portability import first_misfit
from xpusim.analysis.render.diff import diff_text
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.spans import MAX_OPEN_SPANS
from xpusim.schema.allocator import PageAllocator
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Allocate, EventRecord, EventWait, Free, SpanBegin, SpanEnd, Wait
from xpusim.schema.work import Work
from xpusim.trace.file import read_trace

WAIT = Wait("xpu_wait", 0, "model.py:9")


def allocate(buffer, size, memory="main", site=SITE):
    return Allocate(buffer, 0, memory, size, size, site)


def spanned(name, *records):
    number = hash(name)
    return [SpanBegin(number, name), *records, SpanEnd(number)]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([*spanned("a", launch(100)), *spanned("b", launch(20), launch(30))], {"a": 101, "b": 50}),
        ([launch(100), *spanned("a", launch(20), WAIT)], {"a": 25}),
        ([launch(100), *spanned("a", WAIT, launch(20))], {"a": 26}),
        ([launch(100), *spanned("a")], {"a": 0}),
        ([launch(100), *spanned("a", launch(20, 1, device=1))], {"a": 20}),
        ([launch(100), *spanned("a", launch(20, 1, device=1), launch(30))], {"a": 50}),
        ([*spanned("a", launch(10)), launch(100), *spanned("a", launch(20))], {"a": 31}),
        (spanned("a", launch(10), *spanned("b", launch(20))), {"a": 31, "b": 20}),
        ([launch(10), SpanEnd(5), SpanBegin(1, "unclosed"), launch(20), WAIT], {"unclosed": 25}),
    ],
)
def test_a_span_covers_its_own_work_and_not_what_was_queued_before(analysed, records, expected):
    assert {name: span.elapsed_us for name, span in analysed(*records).spans.items()} == pytest.approx(expected)


def test_too_many_open_spans_are_refused(analysed):
    with pytest.raises(InvalidArgument, match="spans are open at once"):
        analysed(*(SpanBegin(number, "a") for number in range(MAX_OPEN_SPANS + 1)))


def test_idle_time_overlap_and_the_critical_path_of_a_small_run(analysed):
    # The copy runs from 1 to 21, the launches from 2 to 12 and 27 to 57, and the waits return at 26 and 62.
    report = analysed(copy(19_000, stream=4), launch(10), Wait("xpu_wait", 4, SITE), launch(30, name="gelu"), WAIT)
    (device,) = report.devices
    assert (report.elapsed_us, device.compute_us, device.copy_us, device.overlap_us) == (62, 40, 20, 10)
    assert {(idle.cause, idle.site): idle.time_us for idle in device.idle} == {
        ("copy", ""): 10,
        ("host wait", SITE): 5,
        ("host wait", WAIT.site): 5,
        ("dispatch", ""): 2,
    }
    assert device.utilisation == pytest.approx(
        {"busy": 50 / 62, "matrix units": 0, "clusters": 40 / 62, "main bandwidth": 34 / 62, "L3 bandwidth": 0}
    )
    assert [(part.name, part.time_us) for part in report.critical_path] == [
        ("gelu", 30),
        ("xpu_memcpy (to device)", 20),
        ("host returning from waits", 10),
        ("host dispatch", 2),
    ]
    assert [command.critical for command in report.commands] == [True, False, True]


def test_a_device_that_waits_for_another_idles_on_the_event(analysed):
    report = analysed(launch(50), EventRecord(1, 0, SITE), EventWait(1, 1, SITE), launch(10, 1, device=1))
    assert [(idle.cause, idle.time_us) for idle in report.devices[1].idle] == [("event", 48), ("dispatch", 3)]
    assert all(command.critical for command in report.commands)


@pytest.mark.parametrize("seed", range(30))
def test_the_critical_path_and_the_idle_causes_add_up_to_the_elapsed_time(analysed, seed):
    rng = random.Random(seed)
    records = list(random_program(seed, device_of=lambda stream: stream % 2))
    for _ in range(8):
        extra = rng.choice([copy(9000, stream=rng.choice([0, 2]), blocking=rng.random() < 0.5), SpanEnd(1)])
        records.insert(rng.randint(0, len(records)), extra)
    report = analysed(*records, on=replace(ROUND, host=replace(ROUND.host, queue_depth=rng.choice([1, 2, 64]))))
    assert sum(part.time_us for part in report.critical_path) == pytest.approx(report.elapsed_us)
    for device in report.devices:
        assert device.compute_us + sum(idle.time_us for idle in device.idle) == pytest.approx(report.elapsed_us)


def test_the_roofline_follows_from_the_profile(analysed):
    product = launch(1003, name="fc", work=gemm(1000, 800, 1600, "int16"))
    vector = launch(13, work=Work(vector_ops=1000))
    fc, relu = (operator.roofline for operator in analysed(product, vector).operators)
    # 4 arrays of 16 x 8 at half rate and 1 GHz; 20 cores at 2 operations a cycle; 100 GB/s.
    assert (fc.unit, fc.ops_per_byte, fc.peak_gops, fc.roof_gops) == ("matrix", 25.6, 512, 512)
    assert fc.achieved_gops == pytest.approx(512, rel=0.01)
    assert (relu.ops_per_byte, relu.peak_gops, relu.roof_gops) == pytest.approx((0.001, 40, 0.1))
    assert relu.achieved_gops == pytest.approx(1 / 13)


def test_the_peak_names_the_buffers_that_make_it(analysed):
    first = [allocate(1, 4096), allocate(2, 10), Free(1, SITE)]
    report = analysed(*first, launch(9), allocate(3, 5000, site="big.py:1"), Free(2, SITE), allocate(4, 1, "l3"))
    main, l3 = report.memory
    assert (main.used, main.times_us) == ([4096, 8192, 4096, 12288, 8192], [0, 0, 0, 10, 10])
    assert (main.peak, main.peak_us, l3.peak, l3.capacity) == (12288, 10, 4096, 1 << 20)
    assert [(buffer.site, buffer.reserved) for buffer in main.peak_buffers] == [("big.py:1", 8192), (SITE, 4096)]


@pytest.mark.parametrize("seed", range(20))
def test_a_buffer_fits_exactly_when_the_devices_allocator_finds_room(seed):
    rng, pool = random.Random(seed), replace(ROUND.l3, regions=(1 << 17, 1 << 16))
    allocator, live, records = PageAllocator(pool.regions, pool.page_bytes), [], []
    while True:
        if live and rng.random() < 0.45:
            record, place = live.pop(rng.randrange(len(live)))
            allocator.release(place, record.bytes)
            records.append(Free(record.buffer, SITE))
            continue
        records.append(record := allocate(len(records), rng.randint(1, 30_000), "l3"))
        if (place := allocator.allocate(record.bytes)) is None:
            break
        live.append((record, place))
    assert first_misfit(records, "l3", pool) is record


BIG = replace(
    ROUND,
    name="big",
    api=replace(ROUND.api, max_elements=2**40),
    memory=replace(ROUND.memory, regions=(1 << 40,)),
    l3=replace(ROUND.l3, regions=(1 << 30,)),
)


@pytest.mark.parametrize(
    ("record", "warning"),
    [
        (allocate(1, 2 << 30), f"round has no room in main memory for the 2.15 GB allocated at {SITE}"),
        (allocate(1, 2 << 20, "l3"), "round has no room in L3"),
        (launch(9, name="fc", work=gemm(1, 1, 1, "float16")), "round cannot run fc with TGEMM float16"),
        (launch(9, clusters=5), "round has 4 clusters, and relu at model.py:7 asks for 5"),
        (launch(9, work=gemm(1, 1, 1), matrix_units=6), "round has 4 matrix units"),
        (launch(100_003, work=Work(dtypes=("float32",))), "x of relu at model.py:7 has at least 2500000000"),
    ],
)
def test_replay_warns_of_what_the_other_device_could_not_run(analysed, record, warning):
    (only,) = analysed(record, recorded=BIG, on=ROUND).warnings
    assert warning in only


def test_what_just_fits_the_other_device_gets_no_warning(analysed):
    records = allocate(1, 1 << 30), launch(80_003, work=Work(dtypes=("float32",)), clusters=4)
    assert analysed(*records, recorded=BIG, on=ROUND).warnings == []


@pytest.mark.parametrize(("kind", "fits"), [(runtime.XPU_MEM_MAIN, False), (runtime.XPU_MEM_MAIN_KL2_HUGE, True)])
def test_huge_memory_crosses_regions_in_a_replay_too(tmp_path, kind, fits):
    with xpusim.simulate("p800", trace=tmp_path / "run.jsonl"):
        ok(runtime.xpu_free(malloc(5 << 30, kind)))
    assert (analyse(read_trace(tmp_path / "run.jsonl"), load_profile("r200")).warnings == []) == fits


def test_an_empty_trace_has_a_report(analysed):
    assert "0 launches" in render_text(analysed())


def test_the_text_fits_a_terminal_and_keeps_names_as_text(analysed):
    name = "\x1b[2J[bold]" + "long" * 60
    kernel = replace(launch(900, name=name, work=Work(vector_ops=9, scanned=("x",))), site=name + "\n")
    text = render_text(analysed(allocate(1, 9, site=name), *spanned(name, kernel, replace(WAIT, site=name))))
    assert max(map(len, text.splitlines())) <= 100
    assert "\x1b" not in text and r"\x1b[2J[bold]" in text
    assert "estimates from the profile round" in text


def test_a_changed_copy_of_a_profile_claims_no_accuracy(analysed):
    fitted = replace(ROUND, calibration=replace(ROUND.calibration, unfitted={"kernel.floor_us": 1.0}))
    report = analysed(launch(5), on=fitted)
    for text in (render_text(report), diff_text(report, report)):
        assert text.count("checked on nothing") == 1 and "calibrated" not in text and "fitted" not in text
