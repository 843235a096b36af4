import shutil

import pytest
from playwright.sync_api import sync_playwright

# Whatever the browser itself would look up finds nothing.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
WIDTHS = {"phone": 390, "laptop": 1280}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """It opens a report away from its folder, and leaves screenshots at both widths in the test's folder."""
    page = browser.new_page(offline=True, has_touch=True)
    faults = []
    requests = set()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: requests.add(request.url))

    def show(folder):
        page.goto(shutil.copyfile(folder / "report.html", tmp_path / "alone.html").as_uri())
        for name, width in WIDTHS.items():
            page.set_viewport_size({"width": width, "height": 900})
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield show
    page.close()
    assert not faults
    assert requests <= {(tmp_path / "alone.html").as_uri()}
