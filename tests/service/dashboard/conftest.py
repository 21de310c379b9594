"""A real browser."""

from shutil import which

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

#: Chromium's own toolbars and its emulated GPU would take more time than the pages do. This list of features
#: replaces Playwright's, so it repeats those that would use the network.
UNWANTED = (
    *(
        "WebUIOmniboxPopup",
        "WebUIOmniboxAimPopup",
        "WebUIOmniboxFullPopup",
        "WebUIReloadButton",
        "InitialWebUI",
    ),
    *("PreloadTopChromeWebUI", "SpareRendererForSitePerProcess", "PaintHolding", "HttpsUpgrades"),
    *(
        "MediaRouter",
        "DialMediaRouteProvider",
        "OptimizationHints",
        "Translate",
        "AutofillServerCommunication",
    ),
)
FRUGAL = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={','.join(UNWANTED)}"]


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("There is no Chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FRUGAL)


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, break the page's security policy or call another host."""
    page, faults = browser.new_page(viewport={"width": 720, "height": 400}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: "//127.0.0.1:" not in request.url and faults.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.close()
    assert faults == []
