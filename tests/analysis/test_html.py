"""The report's page, in a real browser."""

import shutil

import pytest

import xpusim
from tests.support import command, ok
from xpusim import xdnn

NAME = "</script><img src=x onerror=\"document.title='run'\"><b>bold</b> & {{ 7 * 7 }}"
LAUNCHES = 5000


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def open_report(browser, folder, program):
    with xpusim.simulate(timing_only=True, trace=folder / "run.jsonl"):
        program()
    result = command("report", folder / "run.jsonl", "--html", folder / "report.html")
    assert result.returncode == 0, result.stderr
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))
    page.goto((folder / "report.html").as_uri())
    return page, trouble


def many_launches():
    ctx, x, y = xdnn.Context(), xpusim.empty(1 << 16), xpusim.empty(1 << 16)
    with xpusim.span(NAME):
        ok(xdnn.memset(ctx, x, 0, x.nbytes))
        ok(xdnn.fc(ctx, x, x, y, 256, 256, 256, False, False, None, None, None))
        for _ in range(LAUNCHES):
            ok(xdnn.relu(ctx, x, y, x.size))


def test_the_page_draws_zooms_and_keeps_names_as_text(browser, tmp_path):
    page, trouble = open_report(browser, tmp_path, many_launches)
    page.wait_for_selector("#memory .scatterlayer .trace")
    assert page.locator("#roofline .scatterlayer .point").count() == 2
    assert page.locator("#operators tr").nth(1).inner_text().split()[:2] == ["relu", "5,000"]
    assert page.locator("#spans td").first.inner_text() == NAME
    assert page.locator("#timeline .bartext").first.text_content() == NAME
    assert page.locator("img").count() == 0 and page.title().startswith("run.jsonl")

    hover = "document.getElementById('timeline').data.at(-1).hovertext"
    assert len(page.evaluate(hover)) < LAUNCHES / 5 and "zoom in" in page.evaluate(hover)[5]
    plot = page.locator("#timeline .nsewdrag").bounding_box()
    page.mouse.move(plot["x"] + 300, plot["y"] + 30)
    page.mouse.down()
    page.mouse.move(plot["x"] + 340, plot["y"] + 30, steps=4)
    page.mouse.up()
    page.wait_for_function(f"{hover}.every((text) => text.includes('len=65536'))")
    page.wait_for_timeout(500)  # Or the drag's click would count towards the double click.
    page.mouse.dblclick(plot["x"] + 100, plot["y"] + 30, delay=30)
    page.wait_for_function(f"{hover}[5].includes('zoom in')")
    assert trouble == []


def test_an_empty_trace_has_a_page(browser, tmp_path):
    page, trouble = open_report(browser, tmp_path, lambda: None)
    assert "no device work" in page.inner_text("#timeline") and trouble == []
