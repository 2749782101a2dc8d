import asyncio
from concurrent.futures import ThreadPoolExecutor

from tests.support.fake import fake_deployment, refusal
from tests.support.waiting import wait_until
from tricklefit import limits
from tricklefit.store.pending import Labels
from tricklefit_service.serving import predictor

HOUR = {"wait_seconds": 3600}


def statuses(reply):
    return [result["status"] for result in reply["results"]]


def test_a_label_joins_its_prediction(app):
    features = {"n": "number", "c": "category", "t": "text"}
    late = app.create("late", "multiclass_perceptron", features, late_labels=HOUR)
    direct = app.create("direct", "multiclass_perceptron", features)
    rows = [[1, "a", "red fox"], [None, "b", ""], [3, None, "blue"]]
    assert late.ok("predict", {"x": rows[0], "id": "one"})["id_status"] == "kept"
    assert late.ok("predict", {"x": rows[1:], "id": [2, "three"]})["id_status"] == ["kept", "kept"]
    assert late.get()["pending"] == 3

    late.ok("labels", {"id": "three", "y": "p"}, wait=True)
    reply = late.ok("labels", [{"id": "2", "y": "q"}, {"id": "one", "y": "r"}], wait=True)
    assert (reply["accepted"], reply["position"], late.get()["pending"]) == (2, 3, 0)
    direct.learn({"x": rows[::-1], "y": ["p", "q", "r"]})
    assert late.get("weights") == direct.get("weights")


def test_metrics_score_what_was_served(app):
    model = app.create(rule="adaline", features=1, params={"learning_rate": 0.5}, late_labels=HOUR)
    assert model.ok("predict", {"x": [[1], [1]], "id": ["a", "b"]})["y"] == [0, 0]
    model.ok("labels", {"id": ["a", "b"], "y": [10, 10]}, wait=True)
    assert model.ok("predict", {"x": [1]})["y"] == 10
    assert model.get()["metrics"]["mae"] == 10


def test_each_id_gets_its_own_answer(app):
    model = app.create(late_labels=HOUR)
    model.ok("predict", {"x": [1, 1], "id": "a"})
    again = model.ok("predict", {"x": [[1, 1], [1, 2], [3, 3], [3, 3]], "id": ["a", "a", "b", "b"]})
    assert again["id_status"] == ["repeated", "conflict", "kept", "repeated"]
    reply = model.ok("labels", {"id": ["a", "a", "a", "nobody"], "y": [1, 1.0, -1, 1]}, wait=True)
    assert (reply["accepted"], statuses(reply)) == (1, ["accepted", "repeated", "conflict", "unknown"])
    assert statuses(model.ok("labels", {"id": ["a", "a"], "y": [1, -1]})) == ["repeated", "conflict"]
    assert model.ok("predict", {"x": [1, 1], "id": "a"})["id_status"] == "conflict"
    assert model.weights() == ([1, 1], 1)


def test_a_bad_label_joins_nothing(app):
    model = app.create(late_labels=HOUR)
    model.ok("predict", {"x": [[1, 1], [2, 2]], "id": ["a", "b"]})
    problem = refusal(model.post("labels", [{"id": "a", "y": 1}, {"id": "b", "y": 0}]), 422, "unknown_label")
    assert (problem["row"], problem["field"], model.get()["pending"]) == (1, "y", 2)
    refusal(model.post("predict", [{"x": [1, 1], "id": "c"}, {"x": [1, 1]}]), 422, "bad_id")
    refusal(model.post("predict", {"x": [1, 1]}, id="order"), 422)
    refusal(model.post("labels", {"id": [1] * (limits.IDS_PER_REQUEST + 1), "y": []}), 413)
    refusal(app.create("plain").post("predict", {"x": [1, 1], "id": "a"}), 422, "no_late_labels")


def test_a_repeat_under_a_key_gets_the_first_answer(app):
    model, key = app.create(late_labels=HOUR), {"idempotency-key": "k"}
    model.ok("predict", {"x": [1, 1], "id": "a"})
    first = model.ok("labels", {"id": "a", "y": 1}, key)
    assert model.ok("labels", {"id": "a", "y": 1}, key) == first
    refusal(model.post("labels", {"id": "a", "y": -1}, key), 409)


def test_expiry_learns_the_default_or_drops_and_counts(app):
    default = app.create("default", late_labels={"wait_seconds": 0.05, "default": -1})
    dropping = app.create("dropping", late_labels={"wait_seconds": 0.05})
    for model in (default, dropping):
        model.ok("predict", {"x": [1, 2], "id": "a"})
        wait_until(lambda model=model: model.get()["expired"], "the prediction expires")
        assert statuses(model.ok("labels", {"id": "a", "y": 1})) == ["expired"]
    assert default.weights(min_position=1) == ([-1, -2], -1)
    counts = [(info["learned"], info["dropped"], info["pending"]) for info in (default.get(), dropping.get())]
    assert counts == [(1, 0, 0), (0, 1, 0)]


def test_a_label_racing_its_expiry_is_learned_once(app):
    model = app.create(late_labels={"wait_seconds": 0.02, "default": -1})

    def predict_and_label(number):
        model.ok("predict", {"x": [1, 1], "id": number})
        return statuses(model.ok("labels", {"id": number, "y": 1}))[0]

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(predict_and_label, range(200)))
    info = model.get(min_position=200)
    assert (info["accepted"], info["pending"], info["expired"]) == (200, 0, answers.count("expired"))
    support = [one["support"] for one in model.get("metrics")["metrics"]["per_class"]]
    assert support == [answers.count("expired"), answers.count("accepted")]


def test_pending_and_settled_ids_are_capped(monkeypatch):
    monkeypatch.setattr(limits, "SETTLED_IDS", 1)
    with fake_deployment(max_pending=2) as app:
        model = app.create(late_labels=HOUR)
        model.ok("predict", {"x": [1, 1], "id": "a"})
        refusal(model.post("predict", {"x": [[1, 1]] * 2, "id": ["b", "c"]}), 429, "pending_full")
        model.ok("predict", {"x": [1, 1], "id": "b"})
        labels = {"id": ["a", "b"], "y": [1, 1]}
        assert statuses(model.ok("labels", labels)) == ["accepted", "accepted"]
        assert statuses(model.ok("labels", labels)) == ["unknown", "repeated"]


def test_too_many_new_classes_in_one_request_fail_no_other_of_its_group(app):
    model, many = app.create(rule="multiclass_perceptron", features=1, late_labels=HOUR), limits.CLASSES
    model.learn({"x": [1], "y": "a"})
    ids = [str(number) for number in range(many + 1)]
    model.ok("predict", {"x": [[1]] * len(ids), "id": ids})

    async def join_together():
        pending = (await app.http.app_state["service"].models.get("m")).pending
        requests = [Labels(ids[:many], ids[:many]), Labels(ids[many:], ["a"])]
        return await asyncio.gather(*map(pending.join, requests), return_exceptions=True)

    refused, (receipt, outcomes) = app.http.portal.call(join_together)
    assert (refused.code, receipt.position, outcomes) == (
        "too_many_classes",
        2,
        [{"id": ids[-1], "status": "accepted"}],
    )


def test_only_kept_predictions_count_as_pending(app):
    model = app.create(rule="linear", task="regression", features=1, late_labels=HOUR | {"default": 0})
    model.learn({"x": [[1]] * 4, "y": [5] * 4})
    body = {"x": [[1]] * 3, "id": ["a", "b", "c"]}
    first = model.ok("predict", body)["y"]
    assert model.get()["pending"] == 3
    repeats = [model.ok("predict", body)["y"] for _ in range(3)]
    assert repeats == [repeats[0]] * 3
    assert repeats[0] < first


def test_a_large_request_with_ids_is_answered_alike_throughout(app, monkeypatch):
    monkeypatch.setattr(predictor, "_SLICE_NUMBERS", 500)
    model = app.create(rule="linear", task="regression", features=1, late_labels=HOUR | {"default": 0})
    model.learn({"x": [[1]] * 4, "y": [5] * 4})
    ids = list(range(2000))
    assert len(set(model.ok("predict", {"x": [[1]] * len(ids), "id": ids})["y"])) == 1

    model.ok("labels", {"id": ids[1:], "y": [5] * len(ids[1:])}, wait=True)
    assert model.get()["metrics"]["samples"] == 4
    model.ok("labels", {"id": 0, "y": 5}, wait=True)
    assert model.get()["metrics"]["samples"] == 2004


def test_a_fit_takes_no_notice_of_pending_predictions(app):
    spec = {"rule": "linear", "task": "regression", "features": 1, "late_labels": HOUR | {"default": 0}}
    quiet, busy = app.create("quiet", **spec), app.create("busy", **spec)
    busy.ok("predict", {"x": [[1]] * 200, "id": list(range(200))})
    body = {"x": [[1], [2], [3], [4]], "y": [2, 4, 6, 8]}
    results = [model.ok("fit", body, wait=True) | {"poll": None} for model in (busy, quiet)]
    assert results[0] == results[1]
