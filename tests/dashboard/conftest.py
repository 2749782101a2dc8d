import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.tabs import Tab
from tests.support.fake import Handle
from tests.support.main_job import connect
from tests.support.waiting import PATIENCE_SECONDS

expect.set_options(timeout=PATIENCE_SECONDS * 1000)

# The first draws the same pages, and spares the time that the others spend on each window's own controls.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser")


# Playwright holds this thread's event loop while it runs, so it must be gone before other tests start theirs.
@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, BROWSERS)), None)
    if chromium is None:
        report = pytest.fail if os.environ.get("CI") else pytest.skip
        report("the dashboard's tests need chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, live_url):
    """Opens a view. The test fails if its page logs an error, breaks the policy or asks another origin."""
    tabs = []

    def open_view(view="", *, url=live_url, refusals=(), **context):
        tabs.append(tab := Tab(browser, url, refusals, context))
        tab.page.goto(f"{url}/#/{view}")
        return tab.page

    yield open_view
    assert [fault for tab in tabs for fault in tab.close()] == []


@pytest.fixture
def http(live_url):
    with connect(live_url) as client:
        yield client


@pytest.fixture
def name(request):
    """A model name that no other test uses."""
    return "dash-" + re.sub(r"\W+", "-", request.node.name.removeprefix("test_"))[:60].strip("-")


@pytest.fixture
def create(http, name):
    def make(suffix="", **spec):
        reply = http.post(
            "/v1/models", json={"name": name + suffix} | (spec or {"rule": "perceptron", "features": 2})
        )
        assert reply.status_code == 201, reply.text
        return Handle(http, name + suffix)

    return make
