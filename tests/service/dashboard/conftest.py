"""Debian's chromium, driven by Playwright. A test fails on a console error, or on a request to another host."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import program

PATIENCE_MS = 120_000  # A filter of a new kind is compiled first, perhaps on a busy machine.
FLAGS = ["--use-fake-device-for-media-stream", "--disable-gpu", "--disable-quic"]


# Not for the session: while Playwright runs, no other test could start an event loop in this thread.
@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def page(browser, serve):  # Asking for `serve` closes the page before its servers.
    """Chromium logs every refused request as an error, so a test that causes one adds its text to `page.excused`."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, errors, urls = context.new_page(), [], []
        page.excused = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: urls.append(urlsplit(request.url)))
        yield page
    assert [error for error in errors if not any(text in error for text in page.excused)] == []
    assert {url.hostname for url in urls if url.scheme.startswith("http")} <= {"127.0.0.1"}
