"""A real browser, and what the dashboard's tests do in it again and again."""

from collections.abc import Iterator
from contextlib import contextmanager
from shutil import which

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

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
BLANK_PLOT = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'


@contextmanager
def chromium() -> Iterator[Browser]:
    program = next(filter(None, map(which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("There is no Chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FRUGAL)


def field(page: Page, label: str):
    return page.get_by_label(label, exact=True)


def choose(page: Page, choices: dict[str, str]) -> None:
    """Sets the controls with these labels, in turn."""
    for label, value in choices.items():
        control = field(page, label)
        kind = control.evaluate("own => (own.closest('details')?.setAttribute('open', ''), own.tagName)")
        (control.select_option if kind == "SELECT" else control.fill)(value)


def upload(page: Page, content: str | bytes, name: str = "data.csv") -> None:
    buffer = content.encode() if isinstance(content, str) else content
    field(page, "Upload a file").set_input_files({"name": name, "mimeType": "", "buffer": buffer})


def submit(page: Page) -> None:
    page.locator("button:text-is('Fit')").click()


def job_on(page: Page, http) -> dict:
    expect(page.locator("h1 .status")).to_have_text("succeeded")
    return http.get(f"/v1/jobs/{page.url.rpartition('/')[2]}").json()


def expect_plot(page: Page) -> None:
    expect(page.get_by_alt_text("Plot of the fit")).to_be_visible()
    expect(page.get_by_alt_text("Plot of the fit")).not_to_have_js_property("naturalWidth", 0)


def skip_plots(page: Page) -> None:
    """Drawing one costs the service more than all the rest of a test."""
    page.route("**/plot?*", lambda route: route.fulfill(content_type="image/svg+xml", body=BLANK_PLOT))
