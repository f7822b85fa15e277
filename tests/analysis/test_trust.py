"""What a profile was checked on, and what each output says of it."""

import json

import pytest
from msgspec.structs import replace

from tests.timing.samples import ROUND, SITE, cluster_kernel, copy, gemm, launch, part
from xpusim.analysis.render.html import render_html
from xpusim.analysis.render.tabular import json_chunks
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.summary import summary
from xpusim.analysis.trust import trust_in
from xpusim.schema.checked import Checked
from xpusim.schema.records import Access, Launch
from xpusim.schema.work import Work
from xpusim.timing.measurements import Measurement
from xpusim.timing.trust import coverage, gap


def of_family(family, time_us):
    return launch(time_us, work=Work(family=family))


def product(m, n, k, tgemm="int8", family="product"):
    operands = Access("x", 1, m * k, "read"), Access("w", 2, k * n, "read"), Access("y", 3, m * n, "write")
    return Launch("fc", 0, 0, SITE, replace(gemm(m, n, k, tgemm), family=family), operands, 0, 0.0)


def measurement(*records, weights=()):
    return Measurement(lambda profile: 1.0, 1.0, records, weights)


MEASURED = [product(300, 300, 300), product(600, 600, 600), of_family("softmax", 13), copy(1000), copy(8000), launch(9)]
COVERED = coverage(ROUND, [*map(measurement, MEASURED)])
CHECK = Checked(on="<b>a card", measurements=6, mean_error=0.125, cross_validated=True, covered=COVERED)
CHECKED = replace(ROUND, checked=CHECK)


def test_coverage_is_the_range_of_each_kind():
    sizes = {"host_to_device": (1000, 8000), "product": (270_000, 1_080_000), "softmax": (1_000_000, 1_000_000)}
    assert (COVERED.tgemms, COVERED.bytes, COVERED.macs_per_byte) == (("int8",), sizes, {"product": (100, 200)})
    assert coverage(ROUND, [measurement(part(0))]).bytes == {"collective": (40_000, 40_000)}


SQUARE, STREAMING = product(2000, 2000, 2000), of_family("softmax", 100)
"""The matrix units take 16 ms over the first, and memory bounds the second."""


@pytest.mark.parametrize(
    "measurements, limits",
    [
        ([measurement(SQUARE), measurement(STREAMING)], ("matrix.int8", "memory")),
        ([measurement(SQUARE, STREAMING)], ("matrix.int8",)),
        ([measurement(SQUARE, *[STREAMING] * 1000)], ("memory",)),
        ([measurement(SQUARE, STREAMING, weights=(1, 1000))], ("memory",)),
        ([measurement(SQUARE, weights=(0,)), measurement()], ()),
    ],
)
def test_a_measurement_tests_only_the_limit_of_most_of_its_time(measurements, limits):
    assert coverage(ROUND, measurements).limits == limits


@pytest.mark.parametrize(
    "limits, outside",
    [
        (("memory",), {"work limited by the int8 matrix rate"}),
        (("memory", "matrix.int16"), {"work limited by the int8 matrix rate"}),
        (("matrix.int8",), {"work limited by main memory"}),
        (("memory", "matrix.int8"), set()),
    ],
)
def test_work_like_that_measured_lies_outside_if_its_limit_was_not_tested(analysed, limits, outside):
    covered = replace(coverage(ROUND, [measurement(SQUARE, STREAMING)]), limits=limits)
    on = replace(ROUND, checked=replace(CHECK, covered=covered))
    assert set(analysed(SQUARE, STREAMING, on=on).trust.outside) == outside


@pytest.mark.parametrize(
    "record, expected",
    [
        (copy(500), None),
        (copy(499), "size"),
        (copy(16_000), None),
        (copy(16_001), "size"),
        (copy(1000, "device_to_host"), "kind"),
        (part(0), "kind"),
        (product(400, 400, 400), None),
        (product(400, 400, 400, family=None), None),
        (product(400, 400, 400, family="attention"), "kind"),
        (product(400, 400, 400, "int16"), "tgemm"),
        (product(1, 800, 800), "shape"),
        (product(2000, 2000, 2000), "size"),
        (launch(9), "kind"),
        (cluster_kernel(dmas=1), "kind"),
    ],
)
def test_what_lies_inside(record, expected):
    assert gap(COVERED, record) == expected


def test_every_output_gives_the_error_and_the_share_outside(analysed):
    records = [of_family("softmax", 15)] * 2 + [of_family("softmax", 40), of_family("norm", 20), launch(10, name="own")]
    said = (
        "This profile was checked on <b>a card: its mean error over 6 measurements is 12.5% (cross-validated). "
        "Of this run's device time, 70.0% lies outside what was checked: softmax of other sizes (40.0%), "
        "norms (20.0%) and own (10.0%)."
    )
    report = analysed(*records, recorded=CHECKED)
    assert said in " ".join(render_text(report).split()) and said in " ".join(summary(records, CHECKED).split())
    assert "on &lt;b&gt;a card" in (page := render_html(report)) and "70.0% lies outside" in page
    assert json.loads(b"".join(json_chunks(report)))["trust"] == {
        "mean_error": 0.125,
        "outside_share": pytest.approx(0.7),
        "outside": pytest.approx({"softmax of other sizes": 0.4, "norms": 0.2, "own": 0.1}),
        "text": said,
    }


def test_a_replay_goes_by_the_check_of_the_device_that_it_is_on(analysed):
    elsewhere = analysed(copy(2000), recorded=CHECKED, on=ROUND).trust
    assert (elsewhere.mean_error, elsewhere.outside_share) == (None, 1) and "checked on nothing" in elsewhere.text
    here = analysed(copy(2000), on=replace(ROUND, checked=replace(CHECK, cross_validated=False))).trust
    assert here.outside_share == 0 and "not cross-validated" in here.text and "All of this run" in here.text
    assert "this run" not in analysed(on=CHECKED).trust.text


def test_many_kinds_and_odd_names_still_make_one_short_sentence(analysed):
    records = [launch(4 + number, name=f"\x1b{number}" * 50) for number in range(30)] + [launch(900, name="")]
    text = analysed(*records, on=CHECKED).trust.text
    assert text.isprintable() and len(text) < 350 and "100.0% lies outside what was checked, mainly unnamed" in text


@pytest.mark.parametrize(
    "outside, said",
    [
        ({"a": 1}, "Less than 0.1% of this run's device time lies outside what was checked."),
        ({"a": 500}, "5.0% lies outside what was checked: a."),
        ({"a": 28, "b": 2}, "0.3% lies outside what was checked, mainly a (0.3%)."),
        (dict.fromkeys("abcde", 4), "0.2% lies outside what was checked, spread over 5 kinds of command."),
    ],
)
def test_no_share_is_given_as_zero_or_twice(outside, said):
    assert trust_in(CHECK, outside | {"": 10_000 - sum(outside.values())}).text.endswith(said)


@pytest.mark.parametrize("after_us", [0, 10**7])
def test_copies_that_end_on_a_tick_get_a_hint_however_little_is_at_stake(analysed, after_us):
    polled = replace(ROUND, dma=replace(ROUND.dma, device_tick_us=1000.0))
    records = [copy(100_000, "device_to_device")] * 2 + [launch(after_us)] * bool(after_us)
    (hint,) = analysed(*records, on=polled).hints
    assert (hint.kind, hint.count) == ("polled-copy", 2) and "1.00 ms tick" in hint.advice
    assert hint.saving_us == pytest.approx(2000 - 23)
    assert analysed(*records).hints == analysed(copy(100, pinned=True), on=polled).hints == []
