"""What the report's page says, in a real browser."""

import re

import pytest
from msgspec.structs import replace

from tests.analysis.page.support import STEP, call, inside, pages, rows, shown, tooltip
from tests.analysis.test_kernel_lines import with_lines
from tests.analysis.test_outcome import FAILED, TRACES
from tests.timing.samples import cluster_kernel, copy, gemm, launch
from xpusim.analysis.analyse import analyse
from xpusim.analysis.render import wording
from xpusim.analysis.render.html import render_diff_html, render_html
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.report import Outcome, RunFinding
from xpusim.schema.records import Wait
from xpusim.schema.work import LineWork
from xpusim.timing.cost import Terms
from xpusim.trace.file import read_trace

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><b>bold</b> & {{ 7 * 7 }}"


def test_the_page_has_no_outside_destination(analysed, opened):
    report = analysed(*STEP)
    for text in render_html(report), render_diff_html(report, report):
        assert not re.search(r"https?:|url\(|fetch\(", text)
        page = opened(text)
        assert page.locator("a, form, iframe, [src], [href]:not([href='data:,'])").count() == 0
        assert page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content").startswith(
            "default-src 'none'"
        )


def test_the_peaks_groups_add_up_to_it(analysed, opened):
    assert rows(opened(analysed(*STEP)), ".peak-memory") == [
        ["net.py:3", "245.76 kB", "60.0%", "51"],
        ["2 Linear", "204.80 kB", "50.0%", "50"],
        ["0 Conv2d", "40.96 kB", "10.0%", "1"],
        ["train.py:9", "163.84 kB", "40.0%", "1"],
        ["at the peak", "409.60 kB", "100.0%", "52"],
    ]


def test_lines_that_have_no_room_still_count_towards_the_peak(analysed, opened):
    page = opened(analysed(*(pages(line, 1, f"a.py:{line}") for line in range(50))))
    page.click(".peak-memory .unfold")
    *lines, rest, total = rows(page, ".peak-memory")
    assert len(lines) == 40 and rest == ["10 more lines", "40.96 kB", "20.0%", "10"] and total[1] == "204.80 kB"


def test_layers_are_a_tree_with_types_shares_and_both_passes(analysed, opened):
    page = opened(analysed(*STEP))
    assert [row[:5] for row in rows(page, "#layers")] == [
        ["Net", "700.00 us", "87.5%", "300.00 us", "400.00 us"],
        ["2 Linear", "600.00 us", "75.0%", "200.00 us", "400.00 us"],
        ["0 Conv2d", "100.00 us", "12.5%", "100.00 us", "0.00 us"],
        ["outside any layer", "100.00 us", "12.5%"],
    ]
    page.click("#layers tr:has-text('Conv2d') [data-pin]")
    assert page.inner_text("#pinned b") == "conv2d_fusion"
    page.click("#layers .toggle")
    assert [row[0] for row in rows(page, "#layers")] == ["Net", "outside any layer"]


def test_an_operator_leads_to_its_calls_which_can_be_pinned_and_copied(analysed, opened):
    page = opened(analysed(*STEP))
    page.click("#operators td:text-is('fc')")
    assert [row[:2] for row in rows(page, "#operators")[1:4]] == [
        ["fc", "200.00 us"],
        ["m=64 net.py:5 in layer 2", "150.00 us"],
        ["m=8 net.py:4 in layer 2", "50.00 us"],
    ]
    page.click("#operators button:text-is('m=8')")
    assert sum(shown(page)) / 2 == pytest.approx(200) and shown(page)[1] == pytest.approx(400)
    page.click("#copy")
    page.wait_for_selector("#copy:text-is('Copied')")
    copied = page.evaluate("navigator.clipboard.readText()").splitlines()
    assert copied[:2] == ["fc", "Time: 50.00 us, from 101.0 us"]
    assert {"Layer: 2: Linear", "Line: net.py:4", "Shape: m=8"} <= set(copied)
    page.keyboard.press("Escape")
    assert page.is_hidden("#pinned")


def test_terms_idle_causes_and_hints_are_in_plain_words(analysed, opened):
    assert set(wording.TERMS) == set(Terms.__struct_fields__)
    scanning = launch(100, work=replace(gemm(64, 64, 64), scanned=("x",)))
    report = analysed(copy(99_000), scanning, Wait("xpu_wait", 0, "a.py:2"))
    page, terminal = opened(report), " ".join(render_text(report).split())
    details = tooltip(page, "device 0, stream 0", 150)
    assert "an extra pass to find each operand's max" in details and not re.search(r"\b(scan|ramp|floor)", details)
    causes = [row[0] for row in rows(page, ".device .scrolls:first-of-type")]
    assert causes == [
        "only a copy was running",
        "the host was in a wait at a.py:2",
        "the host had not issued the next call",
    ]
    hints = [" ".join(text.split()) for text in page.locator("#hints li").all_inner_texts()]
    assert any(hint.startswith("Save 49.50 us") for hint in hints)
    assert all(text in terminal for text in causes + hints)


def test_a_failed_program_says_so_first_and_lists_its_findings(opened):
    page = opened(analyse(read_trace(FAILED)))
    said = page.inner_text("h1 + .outcome.failed")
    assert "did not finish properly" in said and "ValueError" in said and "times may be too short" in said
    assert [text.splitlines()[0] for text in page.locator(".outcome li").all_inner_texts()] == [
        "error: out-of-bounds in relu at examples/failed_run.py:17, 3 times",
        "warning: leak in create_context at examples/failed_run.py:11",
    ]


def test_a_kernel_opens_to_its_lines(analysed, opened):
    kernel = cluster_kernel(1, 1, scalar_ops=97_000)
    page = opened(analysed(with_lines(kernel, LineWork(1, scalar_ops=27_000), LineWork(2, scalar_ops=70_000))))
    assert rows(page, "#cluster-kernels .tree")[1:] == [
        ["k.xpu:2", "70.00 us", "70.0%"],
        ["k.xpu:1", "27.00 us", "27.0%"],
    ]
    assert "at k.xpu:2" in page.inner_text("#hints li") and "1 launch " in " ".join(page.inner_text(".figures").split())


def test_a_page_of_one_span_says_that_it_is_not_the_whole_run(analysed, opened):
    page = opened(analysed(*STEP, span="2"))
    assert "only the span “2”" in page.title() and page.is_visible("#one-span")
    assert (page.inner_text("#range"), shown(page)) == ("The whole span", (0, 200))
    assert [row[0] for row in rows(page, "#operators")] == ["fc"]


def test_users_text_stays_text(analysed, opened):
    records = inside(MARKUP, MARKUP + "!", pages(1, 1, MARKUP), call(100, MARKUP, MARKUP, **{MARKUP: 1}))
    outcome = Outcome((MARKUP,), (RunFinding(MARKUP, "error", MARKUP, MARKUP, MARKUP, 1),))
    report = replace(analysed(*records, span=MARKUP), outcome=outcome, trace="<img src=x>\udcff.jsonl")
    page, comparison = opened(report), opened(render_diff_html(report, report))
    assert tooltip(page, "device 0, stream 0", 50).count(MARKUP) == 5
    assert page.locator(".labels span").last.inner_text() == MARKUP
    for each in page, comparison:
        assert rows(each, "#operators")[0][0] == MARKUP and each.inner_text(".outcome").count(MARKUP) == 4
        assert each.locator("img, b:text-is('bold')").count() == 0 and each.title().startswith(r"<img src=x>\udcff")


@pytest.mark.parametrize("width", [390, 640])
def test_a_narrow_window_keeps_names_and_tooltips_whole(analysed, opened, width):
    page = opened(analysed(*STEP), width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    one_line = page.locator("#operators td:text-is('fc')").bounding_box()["height"]
    assert page.locator("#operators td:text-is('conv2d_fusion')").bounding_box()["height"] == pytest.approx(
        one_line, abs=1
    )
    assert one_line < 35 and page.locator("#zoom-in").bounding_box()["height"] < 35
    for time_us in 20, 400, 790:
        tooltip(page, "device 0, stream 0", time_us)
        box = page.locator("#tooltip").bounding_box()
        assert 0 <= box["x"] <= width - box["width"] and 0 <= box["y"] <= 800 - box["height"]
        assert page.eval_on_selector("#tooltip", "tip => tip.scrollWidth <= tip.clientWidth")


def test_an_empty_trace_has_a_page(analysed, opened):
    page = opened(analysed())
    assert "no device work" in page.inner_text("#timeline") and page.locator(".outcome").count() == 0


@pytest.mark.parametrize("name", ["two-streams.v1", "own-operators.v1", "two-ranks.v2", "two-threads.v2"])
def test_a_saved_trace_has_a_page_whose_links_all_work(opened, name):
    report = analyse(read_trace(TRACES / f"{name}.jsonl"))
    page = opened(report)
    assert page.inner_text("#trust") == report.trust.text
    pin_each = "links => links.map(link => (link.click(), document.querySelector('#pinned b').textContent))"
    assert set(page.locator("[data-pin]").evaluate_all(pin_each)) == {operator.name for operator in report.operators}


def test_a_comparison_leads_with_the_largest_change(analysed, opened):
    slower = [*STEP, *inside("3", "ReLU", call(393, "relu", "net.py:6")), Wait("xpu_wait", 0, "train.py:11")]
    before = analysed(*STEP)
    page = opened(render_diff_html(before, analysed(*slower)), 390)
    assert page.inner_text("#verdict").split() == ["+399.00", "us", "+49.5%", "B", "is", "slower"]
    assert rows(page, "#operators")[0] == ["relu", "+393.00 us", "new", "0.00 us", "393.00 us", "0", "1"]
    assert rows(page, "#spans")[0][0] == "3: ReLU" and before.trust.text in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_run_that_failed_early_is_not_called_faster(analysed, opened):
    page = opened(render_diff_html(analysed(*STEP), analyse(read_trace(FAILED))))
    assert "program of B did not finish" in page.inner_text(".outcome") and "not comparable" in page.inner_text(
        "#verdict"
    )
