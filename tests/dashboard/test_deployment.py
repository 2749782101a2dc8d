"""The key prompt, the empty state, outages and damage, on a deployment of their own."""

import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.dashboard.tabs import NO_ANSWER, button, card, confirm, look_now, stat
from tests.faults.stored_bytes import StoredModel
from tests.support.main_job import AND, connect, create
from tests.support.redis_servers import RedisCluster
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


def test_a_narrow_key_is_offered_only_what_it_may_until_it_is_revoked(visit, system, admin):
    """A 403 would fail the test, since the page would log it."""
    spec = {"name": "gate", "task": "regression", "features": {"at": "number", "shop": "category"}}
    admin.post("/v1/models", json=spec | {"time": "at", "per": "shop"})
    key = admin.post("/v1/keys", json={"scope": "predict"}).json()
    page = visit("models/gate", url=system.url, refusals=[401])
    give_key(page, key["key"])
    page.get_by_label("shop").fill("new")
    button(page, "Predict").click()
    expect(page.locator(".answer .notice")).to_contain_text("has not learned “new”")
    expect(page.locator("main").get_by_role("button")).to_have_text(["Predict"])
    expect(page.get_by_role("link", name="From a file")).to_be_hidden()

    admin.delete(f"/v1/keys/{key['id']}")
    look_now(page)
    expect(page.get_by_role("dialog")).to_contain_text("no longer accepted")
    give_key(page, KEY)
    expect(button(page, "Delete")).to_be_visible()


def test_outages_and_damage_are_told_and_recovered_from(visit, system, admin):
    for name in ("gate", "hurt"):
        create(admin, name)
    page = visit("models/gate", url=system.url, refusals=[401, 409, 422, 500, 503, NO_ANSWER])
    give_key(page, KEY)
    banner, [api], [worker] = page.locator("#outage"), system.apis, system.workers

    worker.stop()
    look_now(page)
    expect(banner).to_contain_text("No worker is running")
    StoredModel(system.redis, "hurt").damage_state()
    for name in ("gate", "hurt"):
        admin.post(f"/v1/models/{name}/samples", json=AND)
    expect(stat(page, "Backlog")).to_have_text("4")

    for node in system.redis.nodes:
        node.kill()
    expect(banner).to_contain_text("until Redis is back")
    expect(page.get_by_text("Not live: this is as it was at")).to_be_visible()
    expect(stat(page, "Speed")).to_be_hidden()
    expect(page.locator("h1 .badge")).to_be_hidden()

    api.kill()
    look_now(page)
    expect(banner).to_contain_text("The service does not answer")
    for node in system.redis.nodes:
        node.restart()
    worker.start()
    api.restart()
    look_now(page)
    expect(stat(page, "Learned")).to_have_text("4")
    expect(stat(page, "Speed")).to_be_visible()
    expect(banner).to_be_empty()

    page.evaluate("location.hash = '#/models/hurt'")
    expect(page.locator("h1 .badge")).to_have_text("Damaged")
    expect(page.locator("main .notice.bad")).to_contain_text("Restore a snapshot, or reset the model")
    expect(card(page, "Learning curve")).to_contain_text("fail their checksum")
    button(page, "Reset").click()
    confirm(page, "Reset model")
    expect(page.locator("h1 .badge")).to_have_text("Up to date")
    expect(card(page, "Learning curve")).to_contain_text("The curve starts with the first sample")


@pytest.mark.slow
def test_a_shard_that_is_down_takes_only_its_own_models_away(visit, tmp_path):
    cluster, names = RedisCluster(tmp_path / "redis"), [f"gate-{number}" for number in range(9)]
    with System(tmp_path, redis=cluster) as system, connect(system.url) as http:
        for name in names:
            create(http, name)
        shards = {name: StoredModel(cluster, name).node for name in names}
        down = shards[names[0]]
        listing, lost = (
            visit(view, url=system.url, refusals=[503, NO_ANSWER]) for view in ("", "models/gate-0")
        )
        stat(lost, "Speed").wait_for()

        down.kill()
        expect(listing.get_by_text("A Redis shard is down")).to_be_visible()
        expect(listing.get_by_role("table").get_by_role("link")).to_have_text(
            [name for name in names if shards[name] is not down]
        )
        expect(listing.locator("#outage")).to_contain_text("Some or all models cannot take samples")
        expect(lost.get_by_text("Not live")).to_be_visible()

        down.restart()
        expect(listing.get_by_role("table").get_by_role("link")).to_have_text(names)
        expect(lost.get_by_text("Not live")).to_be_hidden()
