"""What the dashboard's tests do in a browser, again and again."""

from playwright.sync_api import Page, expect

BLANK_PLOT = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'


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
