"""`POST /v1/fit`, which the playground runs on."""

import pytest

from tests.support.main_job import AND, expect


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
