"""The page's timeline, under a real browser's mouse."""

import pytest

from tests.analysis.page.support import STEP, STEP_US, call, inside, point, shown, tooltip
from tests.timing.samples import launch
from xpusim.analysis.render.html import charts, lanes, render_html
from xpusim.schema.records import SpanBegin, SpanEnd, Wait

STREAM, MEMORY = "device 0, stream 0", "device 0, main memory"


def drag(page, start_us, end_us):
    start, end = point(page, STREAM, start_us), point(page, STREAM, end_us)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def turn_wheel_with_ctrl(page, pixels):
    before = page.get_attribute("#range", "data-to")
    page.keyboard.down("Control")
    page.mouse.wheel(0, pixels)
    page.wait_for_selector(f"#range:not([data-to='{before}'])")
    page.keyboard.up("Control")


def test_the_peak_is_marked_under_the_launch_that_makes_it(analysed, opened):
    page = opened(analysed(*STEP))
    assert page.inner_text(".peak") == "peak 409.60 kB"
    page.click(".peak-memory [data-moment]")
    start, end = shown(page)
    assert (start + end) / 2 == pytest.approx(301) and end - start < 20
    assert page.locator(".peak-line").bounding_box()["x"] == pytest.approx(point(page, STREAM, 301)[0], abs=1)
    assert tooltip(page, MEMORY, 299).startswith("245.76 kB") and tooltip(page, MEMORY, 303).startswith("409.60 kB")
    assert tooltip(page, STREAM, 303).startswith("fc_grad")


def test_a_drag_pans_and_stops_at_the_ends_of_the_run(analysed, opened):
    page = opened(analysed(*STEP))
    page.keyboard.down("Shift")
    drag(page, 100, 300)
    page.keyboard.up("Shift")
    assert shown(page) == pytest.approx((100, 300), abs=1)
    drag(page, 250, 200)
    assert shown(page) == pytest.approx((150, 350), abs=1)
    drag(page, 160, 340)
    assert shown(page) == pytest.approx((0, 200), abs=1) and page.is_hidden("#pinned")


def test_the_wheel_scrolls_the_page_and_with_ctrl_zooms_within_the_run(analysed, opened):
    page = opened(analysed(*STEP))
    page.mouse.move(*point(page, STREAM, 200))
    turn_wheel_with_ctrl(page, -120)
    assert shown(page) == pytest.approx((100, 100 + STEP_US / 2), abs=1)
    turn_wheel_with_ctrl(page, 1200)
    assert shown(page) == (0, STEP_US) and page.evaluate("scrollY") == 0
    page.mouse.wheel(0, 200)
    page.wait_for_function("() => scrollY > 0")
    assert shown(page) == (0, STEP_US)


def test_a_spans_label_stays_in_sight_inside_it(analysed, opened):
    page = opened(analysed(*STEP))
    page.mouse.dblclick(*point(page, STREAM, 125))
    assert shown(page) == pytest.approx((98.5, 153.5))
    label, plot = page.locator(".labels span:text-is('Net')").bounding_box(), page.locator("#axis").bounding_box()
    assert (label["x"], label["width"]) == pytest.approx((plot["x"], plot["width"]), abs=1)
    assert {"fc_grad", "sgd", "a span", "a backward pass", "a wait"} < set(page.locator(".legend li").all_inner_texts())


def test_spans_that_overlap_have_lanes_and_tooltips_of_their_own(analysed, opened):
    first, second = inside("first", "", launch(100)), inside("second", "", launch(80, stream=1, device=1))
    page = opened(analysed(*first, *second))
    assert [tooltip(page, "spans", 50, lane).split()[0] for lane in (0, 1)] == ["first", "second"]


def test_a_long_run_joins_its_bars_so_that_the_page_stays_small(analysed, opened, monkeypatch):
    monkeypatch.setattr(lanes, "MAX_BARS", 1000)
    short, long = (analysed(*[launch(10)] * count, call(1000, "last", "a.py:1")) for count in (1500, 6000))
    assert len(render_html(long)) < 1.1 * len(render_html(short))
    page = opened(long)
    assert "neighbouring bars are joined" in page.inner_text("#timeline")
    assert "bars in that time" in tooltip(page, STREAM, 30_000)
    assert tooltip(page, STREAM, 60_600).startswith("last")


def test_more_span_names_than_have_room_leave_spans_and_waits_recognisable(analysed, opened, monkeypatch):
    monkeypatch.setattr(charts, "_MOST_NAMES", 5)
    steps = [record for step in range(10) for record in inside(f"step {step}", "", launch(100))]
    page = opened(analysed(*steps, Wait("xpu_wait", 0, "a.py:1")))
    names = [
        tooltip(page, lane, at).splitlines()[0] for lane, at in [("spans", 50), ("spans", 950), ("host waits", 500)]
    ]
    assert names == ["step 0", "a span", "xpu_wait"]


def test_lanes_beyond_the_limit_are_left_out_with_a_note(analysed, opened):
    page = opened(analysed(*(SpanBegin(depth, "deep") for depth in range(70)), launch(10), SpanEnd(0)))
    assert page.locator(".labels").count() == lanes.MAX_LANES and "The 7 lanes" in page.inner_text("#timeline")
