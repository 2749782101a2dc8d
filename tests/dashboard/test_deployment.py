"""The key prompt, the empty state and outages, on a deployment of their own."""

import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.dashboard.tabs import NO_ANSWER, button, card, stat
from tests.support.main_job import AND, connect, create
from tests.support.system import System

KEY = "a-long-admin-key"


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with System(tmp_path_factory.mktemp("locked"), api_key=KEY) as system:
        yield system


@pytest.fixture
def admin(system):
    with connect(system.url, headers={"Authorization": f"Bearer {KEY}"}) as http:
        yield http
        for model in http.get("/v1/models").json()["models"]:
            http.delete(f"/v1/models/{model['name']}")


def give_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_the_key_is_asked_for_and_the_empty_states_commands_work(visit, system, admin):
    page = visit("file", url=system.url, refusals=[401], permissions=["clipboard-read", "clipboard-write"])
    give_key(page, "wrong")
    expect(page.get_by_role("dialog")).to_contain_text("unknown or revoked")
    give_key(page, KEY)

    page.get_by_role("link", name="Models").click()
    button(card(page, "Over HTTP"), "Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    commands = page.evaluate("navigator.clipboard.readText()")
    environment = {"PATH": os.environ["PATH"], "TRICKLEFIT_API_KEY": KEY}
    subprocess.run(["sh", "-ec", commands], env=environment, check=True, capture_output=True)
    expect(page.get_by_role("row").filter(has_text="perceptron")).to_contain_text("25.0%")
    assert admin.get("/v1/models/and/weights").json()["weights"] == [1, 1]

    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("Add Samples")).to_be_visible()
    page.go_back()
    button(page, "Forget the key").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_narrow_key_shows_what_it_may_until_it_is_revoked(visit, system, admin):
    create(admin, "gate")
    key = admin.post("/v1/keys", json={"scope": "predict"}).json()
    page = visit("models/gate", url=system.url, refusals=[401, 403])
    give_key(page, key["key"])
    expect(stat(page, "Learned")).to_have_text("0")
    expect(card(page, "Strongest weights")).to_contain_text("needs a key with the scope learn")
    button(page, "Pause").click()
    expect(page.locator(".toast")).to_contain_text("needs a key with the scope admin")

    admin.delete(f"/v1/keys/{key['id']}")
    expect(page.get_by_role("dialog")).to_contain_text("no longer accepted")


def test_outages_are_told_and_recovered_from(visit, system, admin):
    create(admin, "gate")
    page = visit("models/gate", url=system.url, refusals=[401, 503, NO_ANSWER])
    give_key(page, KEY)
    banner, [api], [worker] = page.locator("#outage"), system.apis, system.workers

    worker.stop()
    expect(banner).to_contain_text("No worker is running")
    admin.post("/v1/models/gate/samples", json=AND)
    expect(stat(page, "Backlog")).to_have_text("4")

    api.kill()
    expect(banner).to_contain_text("The service does not answer")
    worker.start()
    api.restart()
    expect(stat(page, "Learned")).to_have_text("4")
    expect(banner).to_be_empty()
