from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fake import AND, Handle, refusal
from tests.support.waiting import wait_until


def test_a_spec_comes_back_with_its_defaults(app):
    info = app.create(rule="adaline", features=["load", "ambient"]).get()
    assert (info["task"], info["features"], info["scale"]) == ("regression", ["load", "ambient"], False)
    assert info["params"]["learning_rate"] == 0.01
    assert (info["accepted"], info["learned"], info["skipped"], info["position"]) == (0, 0, 0, 0)


def test_a_name_is_taken_once(app):
    app.create()
    reply = app.http.post("/v1/models", json={"name": "m", "rule": "adaline", "features": 1})
    refusal(reply, 409, "name_taken")


BAD_SPECS = [
    ({"rule": "svm"}, "rule"),
    ({"rule": "auto"}, "task"),
    ({"task": "regression"}, "task"),
    ({"features": 0}, "features"),
    ({"features": {"a": "float"}}, "features.a"),
    ({"classes": [1, 2, 3]}, "classes"),
    ({"params": {"rate": 1}}, "params.rate"),
    ({"params": {"learning_rate": -1}}, "params.learning_rate"),
    ({"params": {"init": {"weights": [1]}}}, "params.init"),
    ({"late_labels": {"wait_seconds": 1, "default": 7}}, "late_labels.default"),
    ({"name": "a/b"}, "name"),
    ({"colour": "red"}, "colour"),
]


def test_a_bad_spec_names_its_field(app):
    for change, field in BAD_SPECS:
        reply = app.http.post("/v1/models", json={"name": "m", "rule": "perceptron", "features": 2} | change)
        assert refusal(reply, 422)["field"] == field
    assert app.model_keys() == []


@pytest.mark.parametrize("body", [b"{", b"[" * 100_000, b"\xff\xfe{"], ids=["cut", "nested", "bytes"])
def test_a_malformed_spec_is_refused(app, body):
    refusal(app.http.post("/v1/models", content=body), 400, "malformed_body")


def test_curls_default_content_type_is_json(app):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    spec = b'{"name": "m", "rule": "perceptron", "features": 1}'
    assert app.http.post("/v1/models", content=spec, headers=headers).status_code == 201
    assert Handle(app.http, "m").learn(b'{"x": [1], "y": 1}', headers)["accepted"] == 1


def test_listing_pages_and_searches(app):
    for name in ("b", "a-Shop", "c-shop", "d"):
        app.create(name)

    def page(**query):
        found = app.http.get("/v1/models", params=query).json()
        return [model["name"] for model in found["models"]], found.get("next"), found["total"]

    assert page(limit=3) == (["a-Shop", "b", "c-shop"], "c-shop", 4)
    assert page(limit=3, after="c-shop") == (["d"], None, 4)
    assert page(search="SHOP") == (["a-Shop", "c-shop"], None, 2)


def test_rules_describe_their_params(app):
    rules = {rule["name"]: rule for rule in app.http.get("/v1/rules").json()["rules"]}
    assert rules["threshold_perceptron"]["params"]["learning_rate"]["default"] == 0.1
    assert all("description" in param for rule in rules.values() for param in rule["params"].values())


def test_a_change_of_params_takes_its_turn(app):
    model = app.create(features=1)
    app.stop_worker()
    model.ok("samples", {"x": [1], "y": 1})
    change = app.http.patch(model.path, json={"params": {"learning_rate": 10}})
    assert (change.status_code, change.json()["queued_at"]) == (202, 2)
    model.ok("samples", {"x": [1], "y": -1})
    app.start_worker()
    assert model.weights(min_position=3) == ([-9], -9)

    change = app.http.patch(model.path, json={"params": {"learn_bias": False}})
    assert change.status_code == 200
    assert change.json()["params"].items() >= {"learning_rate": 10, "learn_bias": False}.items()
    assert refusal(app.http.patch(model.path, json={"params": {"seed": 3}}), 422)["field"] == "params.seed"


def test_a_name_used_again_inherits_nothing_in_any_process(app):
    model, elsewhere = app.create(), Handle(app.add_api(), "m")
    key = {"idempotency-key": "k"}
    model.learn(AND, key)
    assert elsewhere.ok("predict", {"x": [1, 1]})["y"] == 1
    assert app.http.delete(model.path).status_code == 204
    refusal(model.post("predict", {"x": [1, 1]}), 404, "model_not_found")

    app.create(features=1).learn({"x": [1], "y": -1}, key)
    assert model.ok("predict", {"x": [1]}) == {"y": -1, "score": -2, "position": 1}
    wait_until(
        lambda: elsewhere.post("predict", {"x": [1]}).json().get("y") == -1, "the other process follows"
    )


def test_unknown_query_parameters_are_refused(app):
    model = app.create()
    for reply in (
        model.post("samples", AND, wiat=True),
        model.post("predict", {"x": [1, 1]}, wiat=True),
        model.post("fit", AND, wiat=True),
        model.post("pause", wiat=True),
        app.http.get("/v1/rules?wiat=1"),
    ):
        assert refusal(reply, 422, "unknown_field")["field"] == "wiat"


def test_unknown_routes_and_methods_are_problems(app):
    refusal(app.http.get("/v3"), 404)
    refusal(app.http.get("/v1/models/m/predict"), 405)


def test_creating_succeeds_while_others_ask_for_the_name(app):
    with ThreadPoolExecutor(4) as pool:
        for number in range(20):
            asking = [pool.submit(app.http.get, f"/v1/models/m{number}") for _ in range(8)]
            app.create(f"m{number}")
            assert {ask.result().status_code for ask in asking} <= {200, 404}


def test_a_bad_name_is_explained_in_words(app):
    reply = app.http.post("/v1/models", json={"name": "my model", "rule": "perceptron", "features": 1})
    assert "1 to 128 of A-Z a-z 0-9" in refusal(reply, 422)["detail"]
