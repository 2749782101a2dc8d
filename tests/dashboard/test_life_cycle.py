"""Snapshots, restores, challengers and deletion, and a page whose model changes under it."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.tabs import button, card, confirm, look_now, stat, traces
from tests.support.main_job import AND


def test_a_restore_shows_while_it_waits_and_then_leaves_only_its_own_history(visit, create, name):
    model = create()
    model.learn(AND)
    page = visit(f"models/{name}")
    snapshots = card(page, "Snapshots").get_by_role("listitem").filter(has_not_text="automatic")
    good, poisoned = snapshots.filter(has_text="At 4 samples"), snapshots.filter(has_text="At 6 samples")
    button(page, "Snapshot").click()
    good.wait_for()
    model.learn({"x": [[5, 5]] * 2, "y": [-1] * 2})
    button(page, "Snapshot").click()
    button(page, "Predict").click()
    expect(page.locator(".verdict")).to_be_visible()

    button(page, "Pause").click()
    button(page, "Resume").wait_for()
    button(good, "Restore").click()
    confirm(page, "Cancel")
    assert model.get()["backlog"] == 0
    button(good, "Restore").click()
    confirm(page, "Restore snapshot")
    expect(page.get_by_text("A restore or reset waits in the queue")).to_be_visible()
    button(page, "Resume").click()
    model.learn(AND)

    expect(stat(page, "Learned")).to_have_text("8")
    expect(page.get_by_text("waits in the queue")).to_be_hidden()
    expect(page.locator(".verdict")).to_be_hidden()
    expect(poisoned).to_contain_text("Undone")
    expect(good).not_to_contain_text("Undone")
    expect(page.get_by_role("list", name="Events")).to_contain_text("Restore at 4 samples")
    expect(card(page, "Learning curve").get_by_role("img", name=re.compile("at 8 samples"))).to_be_visible()
    curve = {trace["name"]: trace["x"] for trace in traces(page, "Learning curve")}
    assert (curve["Model"][-1], curve["Restore"], max(curve["Snapshot"])) == (8, [4], 4)

    button(poisoned, "Restore").click()
    expect(page.get_by_role("dialog")).to_contain_text("a history that was undone")
    confirm(page, "Cancel")
    button(poisoned, "Remove").click()
    confirm(page, "Remove snapshot")
    expect(poisoned).to_have_count(0)


def test_delete_counts_an_imports_samples_and_spares_a_newer_model(visit, create, http, name):
    create("-source").learn(AND)
    page = visit(f"models/{name}-source", refusals=[404, 409])
    with page.expect_download() as download:
        button(page, "Export").click()
    assert download.value.suggested_filename == f"{name}-source.npz"
    http.post(f"/v1/models/{name}/import", content=download.value.path().read_bytes())

    page.evaluate("name => location.hash = `#/models/${name}`", name)
    page.get_by_role("heading", name=f"{name} Up to date").wait_for()
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("What it learned from 4 samples")
    http.delete(f"/v1/models/{name}")
    look_now(page)
    expect(page.locator("main .notice.bad")).to_contain_text("There is no model")
    newer = create(rule="adaline", features=["load"])
    confirm(page, "Delete model")
    expect(page.locator(".toast.bad")).to_be_visible()
    assert newer.get()["rule"] == "adaline"

    look_now(page)
    expect(card(page, "Error plot")).to_contain_text("No sample has been scored yet")
    button(page, "Delete").click()
    confirm(page, "Delete model")
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    assert http.get(newer.path).status_code == 404


def test_a_challenger_is_started_compared_and_promoted(visit, create, name):
    model = create(rule="perceptron", features=["a", "b"])
    page = visit(f"models/{name}")
    challenger = card(page, "Challenger")
    challenger.get_by_label("rule").select_option("trees")
    button(challenger, "Start").click()
    button(challenger, "Promote").wait_for()
    x = np.random.default_rng(0).normal(size=(1500, 2))
    model.learn({"x": x.tolist(), "y": np.sign(x.prod(axis=1)).astype(int).tolist()})
    look_now(page)

    scores = model.get()["challenger"]
    expect(challenger.locator("strong")).to_have_text(
        [f"{scores[side]:.1%}" for side in ("model", "challenger")]
    )
    expect(challenger.locator("dt")).to_have_text(["Model", "Challenger Better"])
    button(challenger, "Promote").click()
    confirm(page, "Promote challenger")
    expect(card(page, "Most important inputs")).to_be_visible()
    assert model.get()["rule"] == "trees"


def test_fields_and_lists_stay_put_while_their_model_changes(visit, create, http, name):
    model = create(rule="linear", task="multiclass", features={"age": "number", "city": "category"})
    for _ in range(12):
        model.post("snapshots")
    page = visit(f"models/{name}")
    page.get_by_label("age", exact=True).fill("41")
    snapshots = page.locator(".snapshots")
    oldest = button(snapshots, "Restore").nth(11).element_handle()
    oldest.focus()
    scrolled = snapshots.evaluate("list => list.scrollTop")

    model.post("snapshots", {"note": "the newest"})
    model.learn({"x": [30, "Oslo"], "y": "new"})
    http.patch(model.path, json={"add_features": {"plan": "category"}, "drop_features": ["city"]})
    look_now(page)
    expect(card(page, "Try a prediction").locator(".field")).to_have_text(["age", "plan"])
    expect(page.get_by_label("age", exact=True)).to_have_value("41")
    expect(page.get_by_label("Class", exact=True).locator("option")).to_have_text(["All classes", "new"])
    expect(snapshots).to_contain_text("the newest")
    assert oldest.evaluate("button => button === document.activeElement")
    assert snapshots.evaluate("list => list.scrollTop") >= scrolled > 0
