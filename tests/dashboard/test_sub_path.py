"""The pages behind a real nginx that has only `proxy_pass`."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.tabs import button
from tests.support.nginx import Nginx


@pytest.mark.slow
def test_the_dashboard_writes_and_the_reference_asks_under_a_sub_path(
    visit, create, name, live_url, tmp_path
):
    model = create()
    with Nginx(tmp_path, live_url) as nginx:
        page = visit(f"models/{name}", url=nginx.url)
        button(page, "Pause").click()
        expect(button(page, "Resume")).to_be_visible()
        assert model.get()["state"] == "paused"

        page.goto(f"{nginx.url}/docs#/system/health")
        button(page, "Try it out").click()
        with page.expect_response(f"{nginx.url}/healthz") as answer:
            button(page, "Execute").click()
        assert answer.value.ok
        page.goto("about:blank")
