import shutil

import pytest

from xpusim.analysis.render.html import render_html


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, or a page's text. No page may raise an error, log one, or ask for anything but itself."""
    context, trouble, path = browser.new_context(offline=True), [], tmp_path / "page.html"
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.set_default_timeout(10_000)
    context.on("weberror", lambda error: trouble.append(error.error))
    context.on("console", lambda message: trouble.append(message.text))
    context.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_page(report, width=1280):
        path.write_bytes((report if isinstance(report, str) else render_html(report)).encode())
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []
