"""A real browser."""

import pytest

from tests.support.browsing import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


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
