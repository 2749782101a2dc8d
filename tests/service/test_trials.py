"""`POST /v1/fit`, which the playground runs on."""

import pytest

from tests.support.main_job import AND, expect

XOR = AND | {"y": [-1, 1, 1, -1]}


@pytest.fixture
def http(app):
    return app.http


@pytest.mark.parametrize("rule", ["perceptron", "threshold_perceptron", "adaline", "multiclass_perceptron"])
def test_gives_what_a_stored_model_gives(http, rule):
    name, query = f"trial-{rule}", "fit?trace=true&max_epochs=9"
    spec = {"name": name, "rule": rule, "features": 2, "classes": [-1, 1], "params": {"init": "random"}}
    trial = expect(200, http.post(f"/v1/{query}", json={"model": spec, "samples": AND}))

    # The name is still free, so the trial stored nothing.
    expect(201, http.post("/v1/models", json=spec))
    initial = expect(200, http.get(f"/v1/models/{name}/weights"))
    stored = expect(200, http.post(f"/v1/models/{name}/{query}&wait=true", json=AND))
    final = expect(200, http.get(f"/v1/models/{name}/weights"))

    assert trial.pop("initial") == {"weights": initial["weights"], "bias": initial["bias"]}
    assert trial.pop("final") == {"weights": final["weights"], "bias": final["bias"]}
    assert trial["trace"]
    assert trial.items() <= stored.items()


def try_fit(http, model, samples, status=200, probes=(), **query):
    body = {"model": {"features": 2} | model, "samples": samples, "probes": probes}
    return expect(status, http.post("/v1/fit", params=query, json=body))


@pytest.mark.parametrize(
    ("spec", "rates"),
    [
        ({"params": {"learning_rate": 0.5}}, [None] * 4),
        ({"params": {"learning_rate": 1}}, [1 / 3] * 4),
        ({"params": {"learning_rate": 1.5, "learn_bias": False}}, [1 / 2] * 4),
        # The first row is the centre, and the second gives a feature its scale.
        ({"params": {"learning_rate": 3}, "scale": True}, [1, 1 / 2]),
    ],
)
def test_adaline_shows_each_error_and_each_shortened_rate(http, spec, rates):
    trace = try_fit(http, {"rule": "adaline", "task": "binary"} | spec, XOR, trace=True)["trace"][
        : len(rates)
    ]
    assert [step.get("rate") for step in trace] == pytest.approx(rates)
    assert [step["error"] for step in trace] == [step["target"] - step["net"] for step in trace]


def test_a_fit_tells_how_well_it_ends(http):
    line = try_fit(http, {"rule": "adaline", "params": {"learning_rate": 1e-9}}, XOR)
    assert (line["converged"], line["mae"]) == (True, pytest.approx(1))
    rows = {"x": [[1, 0], [0, 1], [0, 1], [0, 1]], "y": list("abcb"), "weight": [1, 1, 0, 1]}
    assert try_fit(http, {"rule": "multiclass_perceptron"}, rows)["mistakes"] == 0


def test_the_network_solves_xor_and_scores_the_probes(http):
    result = try_fit(http, {"rule": "mlp", "classes": [-1, 1]}, XOR, probes=XOR["x"])
    assert (result["converged"], result["mistakes"], len(result["history"])) == (True, 0, result["epochs"])
    for epoch in result["history"]:
        assert epoch["mistakes"] == sum(
            y * score < 0 for y, score in zip(XOR["y"], epoch["scores"], strict=True)
        )
    short = try_fit(http, {"rule": "mlp", "task": "regression"}, XOR, max_epochs=2)
    assert (short["converged"], short["mae"]) == (False, short["history"][1]["mae"])


@pytest.mark.parametrize(
    ("rule", "asked", "status", "words"),
    [
        ("mlp", {"probes": [[1]]}, 422, "row of 2 numbers"),
        ("mlp", {"probes": [[1, 1]] * 5001}, 413, "250000 scores"),
        ("mlp", {"max_epochs": 201}, 413, "200 epochs"),
        ("mlp", {"trace": True}, 422, "read its history"),
        ("perceptron", {"probes": [[1, 1]]}, 422, "only the rule mlp"),
    ],
)
def test_refuses_what_a_network_cannot_give(http, rule, asked, status, words):
    assert words in try_fit(http, {"rule": rule, "classes": [-1, 1]}, XOR, status, **asked)["detail"]


@pytest.mark.parametrize(
    ("model", "samples", "status", "words"),
    [
        ({"features": 17}, AND, 413, "16 features"),
        ({"features": {"note": "text"}}, AND, 422, "number features only"),
        ({"rule": "guess"}, AND, 422, "no rule 'guess'"),
        ({}, {"x": [[1, 1]] * 101, "y": [1] * 101}, 413, "5000 steps"),
        ({}, {"x": [[1, 1], [1, "a"]], "y": [1, 1]}, 422, "row 1"),
        ({}, {"x": [], "y": []}, 422, "at least one sample"),
        ({"rule": "multiclass_perceptron"}, {"x": [[1, 1]] * 17, "y": list(range(17))}, 413, "16 classes"),
    ],
)
def test_refuses_what_is_wrong_or_large(http, model, samples, status, words):
    body = {"model": {"rule": "perceptron", "features": 2} | model, "samples": samples}
    assert words in expect(status, http.post("/v1/fit", json=body))["detail"]
