"""Changes to a live model, as callers meet them."""

import pytest

from tests.support.fake import Handle, refusal
from tests.support.waiting import wait_until

HOUR = {"wait_seconds": 3600}
CSV = {"content-type": "text/csv"}


def patch(model, status=200, headers=None, **change):
    reply = model.http.patch(model.path, json=change, headers=headers)
    assert reply.status_code == status, reply.text
    return reply.json()


def test_callers_of_every_age_go_on_working(app):
    model = app.create(rule="adaline", features=["a", "b"], params={"learning_rate": 0.01})
    twin = app.create("twin", "adaline", ["a", "b", "c", "d"], params={"learning_rate": 0.01})
    assert patch(model, add_features={"c": "number", "d": "number"})["features"]["c"] == "number"
    model.learn({"x": [[1, 2], {"a": 1}, [1, 2, 3, 4], {"c": 5}], "y": [1, 2, 3, 4]})
    model.learn(b"b,a,y\n2,1,5\n", CSV)
    twin.learn(
        {"x": [{"a": 1, "b": 2}, {"a": 1}, [1, 2, 3, 4], {"c": 5}, {"a": 1, "b": 2}], "y": [1, 2, 3, 4, 5]}
    )
    assert model.weights() == twin.weights()

    patch(model, drop_features=["b"])
    score = twin.ok("predict", {"x": {"a": 1, "c": 3, "d": 4}})["y"]
    for x in ([1, 9, 3, 4], [1, 3, 4], {"a": 1, "b": "anything", "c": 3, "d": 4}):
        assert model.ok("predict", {"x": x})["y"] == pytest.approx(score)
    refusal(model.post("predict", {"x": {"e": 1}}), 422, "unknown_feature")
    patch(model, drop_features=["a"])
    assert (
        "send them by name"
        in refusal(model.post("predict", {"x": [[1, 2]] * 200}), 422, "ambiguous_list")["detail"]
    )


def test_a_change_waits_its_turn_and_loses_nothing(app):
    features = {"n": "number", "shop": "category"}
    model = app.create(
        rule="multiclass_perceptron", features=features, classes=["a", "b", "c"], late_labels=HOUR
    )
    other = Handle(app.add_api(), "m")
    other.ok("predict", {"x": [1, "old"], "id": "pending"})
    model.ok("pause")
    other.ok("samples", {"x": [2, "x"], "y": "c"})
    change = {"add_features": {"plan": "category"}, "drop_features": ["n"], "rename_classes": {"b": "bee"}}
    first = patch(model, 202, {"idempotency-key": "k"}, **change)
    assert patch(other, 202, {"idempotency-key": "k"}, **change)["queued_at"] == first["queued_at"] == 2
    assert "already" in patch(other, 422, add_features={"plan": "category"})["detail"]
    other.ok("samples", {"x": {"plan": "gold"}, "y": "bee"})
    assert other.ok("predict", {"x": {"shop": "new", "plan": "gold"}, "id": "early"})["y"] == "a"
    other.ok("labels", {"id": ["pending", "early"], "y": ["b", "c"]})
    model.ok("resume")

    info = model.get(min_position=5)
    assert (info["learned"], info["pending"], info["classes"]) == (4, 0, ["a", "bee", "c"])
    assert model.get("weights")["features"] == ["shop=x", "plan=gold", "shop=old", "shop=new"]
    assert [one["support"] for one in model.get("metrics")["metrics"]["per_class"]] == [0, 2, 2]


def test_a_process_that_missed_the_news_finds_out(app):
    model, other = app.create(classes=["no", "yes"], late_labels=HOUR), Handle(app.add_api(), "m")
    other.ok("samples", {"x": [1, 1], "y": "yes"})
    cache = other.http.app_state["service"].models
    first = other.http.portal.call(cache.get, "m").revision
    patch(model, add_features={"x3": "number"}, rename_classes={"yes": "sure"})
    for route, body, headers in (
        ("samples", {"x": [1, 1, 1], "y": "no"}, None),
        ("samples", b"x1,x2,x3,y\n1,1,1,no\n", CSV),
        ("stream", b'{"x": [1, 1, 1], "y": "sure"}\n', None),
        ("labels", {"id": "nobody", "y": "sure"}, None),
    ):
        other.get()
        other.http.portal.call(other.http.portal.call(cache.get, "m")._take, first)
        assert "ignored_columns" not in other.ok(route, body, headers)


def test_a_snapshot_undoes_each_change_and_knows_its_history(app):
    model = app.create(rule="linear", task="multiclass", features={"w": "category"})
    model.learn({"x": [["a"], ["b"], ["c"]] * 5, "y": ["a", "b", "c"] * 5})
    before = model.state()
    patch(model, rename_classes={"a": "alpha"}, retire_classes=["c"], add_features={"n": "number"})
    assert model.learn({"x": [["c", 1], ["a", 1]], "y": ["c", "a"]})["accepted"] == 2
    info = model.get()
    assert (info["known_classes"], info["learned"], info["skip_reasons"]) == (
        ["alpha", "b"],
        16,
        {"retired_class": 1},
    )
    model.ok("challenger", {"rule": "auto"})

    first = next(one for one in model.get("snapshots")["snapshots"] if one["note"] == "before a change")
    model.ok("restore", {"snapshot": first["id"]}, wait=True)
    assert model.state() == before and "challenger" not in model.get()
    model.learn({"x": {"w": "a", "n": 1}, "y": "alpha"})
    assert model.get()["known_classes"] == ["a", "b", "c"]
    undone = {one["note"]: one["undone"] for one in model.get("snapshots")["snapshots"] if one["note"]}
    assert undone == {"before a change": False, "before a new challenger": True, "before a restore": True}
    assert [(mark["samples"], mark["reset"]) for mark in model.get("metrics")["restores"]] == [(15, False)]


def test_a_challenger_learns_late_labels_and_fits_and_is_promoted(app):
    model = app.create(features=2, classes=[0, 1], late_labels=HOUR)
    twin = app.create("twin", "logistic", 2, classes=[0, 1])
    refusal(model.post("promote"), 409, "no_challenger")
    refusal(model.post("challenger", {"task": "regression"}), 422)
    assert model.ok("challenger", {"rule": "logistic"})["challenger"]["verdict"].startswith("too few")
    rows = {"x": [[1, 2], [2, 1]], "y": [0, 1]}
    model.ok("predict", {"x": rows["x"] * 2, "id": list("abcd")})
    model.ok("labels", {"id": list("ab"), "y": rows["y"]})
    model.ok("fit", rows, max_epochs=3)
    assert model.ok("promote", wait=True) == {"position": 5}
    model.ok("labels", {"id": list("cd"), "y": rows["y"]}, wait=True)
    twin.learn(rows), twin.ok("fit", rows, max_epochs=3), twin.learn(rows)
    assert model.state() == twin.state()
    assert [one["rule"] for one in app.http.get("/v1/models").json()["models"]] == ["logistic"] * 2
    assert patch(model, params={"learning_rate": 0.5})["params"]["learning_rate"] == 0.5
    refusal(app.http.delete(f"{model.path}/challenger"), 404, "no_challenger")


def test_a_label_may_come_early_or_be_corrected(app):
    model = app.create(rule="multiclass_perceptron", features={"w": "category"}, late_labels=HOUR)
    twin = app.create("twin", "multiclass_perceptron", {"w": "category"})
    assert model.ok("labels", {"id": "a", "y": "first"})["results"] == [
        {"id": "a", "status": "unknown", "held": True}
    ]
    model.ok("predict", {"x": [["a"], ["b"]], "id": ["a", "b"]})
    wait_until(lambda: model.get()["learned"] == 1, "the early label is learned")

    labels = {"id": ["a", "b", "b", "a"], "y": ["second", "first", "third", "second"]}
    assert model.ok("labels", {"id": "a", "y": "second"})["results"][0]["status"] == "conflict"
    reply = model.ok("labels", labels, correct=True, wait=True)
    assert [one["status"] for one in reply["results"]] == ["corrected", "accepted", "corrected", "repeated"]
    twin.learn({"x": [["a"], ["a"], ["b"], ["b"]], "y": ["first", "second", "first", "third"]})
    assert model.weights() == twin.weights()
    assert (reply["accepted"], model.get()["pending"], model.get()["expired"]) == (3, 0, 0)

    patch(model, add_features={"n": "number"})
    model.ok("labels", {"id": "never", "y": "first"})
    refusal(app.http.delete(model.path, params={"id": "0-other"}), 409, "other_model")
    for one in (model, twin):
        app.http.delete(one.path)
    assert not app.model_keys()


def test_a_rescued_model_goes_through_later_changes_once(app):
    model = app.create(rule="multiclass_perceptron", features=1, classes=["a", "c", "x"])
    app.stop_worker()
    (key,) = app.redis.keys("*:state")
    app.redis.delete(key)
    model.ok("reset")
    for names in ({"a": "b"}, {"c": "a"}):
        patch(model, 202, rename_classes=names)
    app.start_worker()
    model.learn({"x": [1], "y": "a"})
    assert (model.get()["classes"], model.ok("predict", {"x": [1]})["y"]) == (["b", "a", "x"], "a")


def test_the_limit_on_classes_counts_outputs(app):
    model = app.create(rule="trees", task="multiclass", features=1, late_labels=HOUR)
    model.learn({"x": [[0]] * 62, "y": [f"k{number}" for number in range(62)]})
    model.ok("labels", {"id": ["a", "b", "c"], "y": ["held1", "held2", "held3"]})
    patch(
        model, rename_classes={f"k{number}": f"new{number}" for number in range(60)}, retire_classes=["k61"]
    )
    patch(model, rename_classes={"k61": "k61"})
    model.learn({"x": [[0]] * 3, "y": ["k0", "k61", "last"]})
    refusal(model.post("samples", {"x": [0], "y": "one more"}), 422, "too_many_classes")
    model.ok("predict", {"x": [0], "id": "a"})
    assert wait_until(lambda: model.get()["expired"], "the prediction expires") == 1
    assert model.get()["state"] == "idle"


def test_an_old_name_is_no_correction_and_outlasts_a_restore(app):
    model = app.create(classes=["a", "x"], late_labels=HOUR)
    snapshot = model.ok("snapshots")["id"]
    model.ok("predict", {"x": [1, 1], "id": "one"})
    model.ok("labels", {"id": "one", "y": "a"})
    patch(model, rename_classes={"a": "b"}), patch(model, rename_classes={"b": "c"})
    reply = model.ok("labels", {"id": ["one"] * 3, "y": ["a", "b", "c"]}, correct=True)
    assert {result["status"] for result in reply["results"]} == {"repeated"}
    model.ok("restore", {"snapshot": snapshot})
    assert model.learn({"x": [[1, 1]] * 3, "y": ["a", "b", "c"]})["accepted"] == 3


def test_a_challenger_is_read_like_any_other_body(app):
    model = app.create()
    assert (
        model.post(
            "challenger", b'{"rule": "logistic"}', {"content-type": "application/x-www-form-urlencoded"}
        ).status_code
        == 200
    )
