"""The classroom tables, through HTTP, a real Redis and a real worker."""

import json
from pathlib import Path

import httpx2
import pytest

from tests.support.fake import Handle

TABLES = json.loads(Path(__file__).with_name("textbook.json").read_text())
XOR = {"x": [[1, 1], [1, -1], [-1, 1], [-1, -1]], "y": [-1, 1, 1, -1]}


@pytest.fixture
def create(live_url, request):
    with httpx2.Client(base_url=live_url, timeout=60) as http:

        def make(spec):
            name = request.node.name.replace("[", "-").rstrip("]")
            assert http.post("/v1/models", json=spec | {"name": name}).status_code == 201
            return Handle(http, name)

        yield make


@pytest.mark.parametrize("gate", TABLES)
def test_fit_traces_the_table(create, gate):
    table = TABLES[gate]
    model = create(table["model"])
    result = model.ok("fit", table["samples"], wait=True, trace=True)
    assert (result["converged"], result["epochs"], result["mistakes"]) == (True, table["epochs"], 0)
    for step, expected in zip(result["trace"], table["trace"], strict=True):
        if gate == "or":
            assert step.pop("error") == expected["target"] - expected["output"]
        assert step == {field: pytest.approx(value, abs=1e-12) for field, value in expected.items()}
    info = model.get()
    assert (info["accepted"], info["learned"], info["position"], info["metrics"]["samples"]) == (0, 0, 1, 0)


@pytest.mark.parametrize("gate", TABLES)
def test_single_samples_follow_the_table(create, gate):
    model = create(TABLES[gate]["model"])
    for position, step in enumerate(TABLES[gate]["trace"]):
        prediction = model.ok("predict", {"x": step["x"]})
        undecided = gate == "and" and step["output"] == 0
        assert prediction == {
            "y": None if undecided else step["output"],
            "score": pytest.approx(step["net"], abs=1e-12),
            "position": position,
        }
        model.learn({"x": step["x"], "y": step["target"]})
        assert model.weights() == (pytest.approx(step["weights"], abs=1e-12), step["bias"])


def test_or_with_a_learned_bias_ends_in_three_epochs(create):
    table = TABLES["or"]
    model = create(table["model"] | {"params": table["model"]["params"] | {"learn_bias": True}})
    assert model.ok("fit", table["samples"], wait=True)["epochs"] == 3
    assert model.weights() == (pytest.approx([0.2, 0.3]), pytest.approx(0.4))


def test_xor_does_not_converge(create):
    result = create({"rule": "perceptron", "features": 2}).ok("fit", XOR, wait=True)
    assert (result["converged"], result["epochs"]) == (False, 1000)


def test_adaline_settles_on_xor_and_owns_up_to_its_mistakes(create):
    model = create({"rule": "adaline", "features": 2, "task": "binary"})
    result, outputs = model.ok("fit", XOR, wait=True), model.ok("predict", {"x": XOR["x"]})["y"]
    assert result["converged"]
    assert result["mistakes"] == sum(output != y for output, y in zip(outputs, XOR["y"], strict=True)) > 0
    assert model.weights() == (pytest.approx([0, 0], abs=0.02), pytest.approx(0, abs=0.02))
