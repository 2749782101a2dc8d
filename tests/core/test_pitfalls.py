"""Small inputs that have broken other online learners, and the founding rules at their edges."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.core.streams import Stream, batch_for, bits, linear, new_model, predicted, taught
from tricklefit.core import fitting
from tricklefit.core.learners.linear import table
from tricklefit.core.persistence import entries, exporting, patches
from tricklefit.core.weights import dense_weights, weights_page
from tricklefit.errors import Invalid

GATE = [[1, 1], [1, -1], [-1, 1], [-1, -1]]


def fitted(model, batch, max_epochs=100):
    return fitting.fit_at_once(model, entries.Fit(batch, max_epochs, 1e-6, True))


def test_adaline_caps_the_steps_that_would_diverge():
    model = taught(np.full((100, 1), 1000), np.ones(100), rule="adaline")
    assert predicted(model, [[1000]])["y"][0] == pytest.approx(1)
    assert model.total(table.CAPPED_STEPS) == 100


def test_plain_adaline_skips_the_steps_that_would_overflow():
    model = new_model(1, rule="adaline", params={"stabilize": False})
    assert model.learn(batch_for(model, np.full((100, 1), 1000), np.ones(100))) > 0
    assert np.isfinite(dense_weights(model)[0]).all()


def test_a_score_that_overflows_is_refused_by_row():
    model = taught(np.array([[10.0]]), [1], rule="perceptron")
    with pytest.raises(Invalid, match="row 1"):
        predicted(model, [[1], [1e308]])


def test_an_explanation_that_overflows_is_refused_by_row():
    model = new_model({"x": "number", "shop": "category"}, task="regression", rule="linear", per="shop")
    numbers = np.random.default_rng(0).normal(size=(300, 1))
    model.learn(batch_for(model, numbers, numbers[:, 0], [["north"]] * 300))
    model.state.arrays()["steady.dense"][0, 0, 0] = 1e308
    model = exporting.import_model(exporting.export_model(model), "m")
    rows = [[0], [30]], [["north"]] * 2
    assert np.isfinite(predicted(model, *rows)["y"]).all()
    with pytest.raises(Invalid, match="row 1") as refused:
        predicted(model, *rows, explain=True)
    assert refused.value.code == "overflow"


def test_spellings_of_a_label_are_one_class():
    model = new_model(1, rule="multiclass_perceptron")
    for label in (1, "1", 1.0, True, "007", 7):
        model.learn(batch_for(model, [[1]], [label]))
    assert model.classes == [1, "007", 7]


def test_zero_for_a_bipolar_model_shows_the_fix():
    with pytest.raises(Invalid, match=r'"classes": \[0, 1\]'):
        taught(np.ones((1, 1)), [0], rule="perceptron")


def test_a_late_class_grows_weights_averages_and_metrics():
    model = new_model(3, rule="multiclass_perceptron", params={"average": True})
    model.learn(batch_for(model, np.eye(3)[[0, 1] * 5], list("ab" * 5)))
    model.learn(batch_for(model, np.eye(3)[[0, 1, 2] * 20], list("abc" * 20)))
    assert predicted(model, np.eye(3))["y"] == ["a", "b", "c"]
    assert [scores.support for scores in model.scoreboard.metrics(by_class=True).per_class] == [25, 25, 20]


def test_another_process_finds_the_same_features():
    stream = Stream("text", "binary")
    model = stream.model("perceptron")
    model.learn(stream.batch(model))
    code = (
        "import sys; from tricklefit.core.persistence import entries, patches;"
        "data, size = sys.stdin.buffer.read(), int(sys.argv[1]);"
        "model, rows = patches.from_checkpoint(data[:size]), entries.decode(data[size:]);"
        "sys.stdout.buffer.write(model.scores(rows).tobytes())"
    )
    saved, rows = patches.checkpoint(model), stream.batch(model)
    command = [sys.executable, "-c", code, str(len(saved))]
    other = subprocess.run(command, input=saved + entries.encode(rows), capture_output=True, check=True)
    assert other.stdout == model.scores(rows).tobytes()


def test_a_weight_of_zero_changes_nothing():
    numbers, labels = linear("binary", 50)
    model = taught(numbers, labels, task="binary")
    before = bits(model)
    model.learn(batch_for(model, numbers * 1e6, 1 - labels, weights=np.zeros(50)))
    assert bits(model) == before


def test_a_class_weight_is_a_sample_weight():
    numbers, labels = linear("binary", 200)
    by_class = taught(numbers, labels, task="binary", class_weights={"1": 5})
    assert bits(by_class) == bits(taught(numbers, labels, 1 + 4 * labels, task="binary"))


def test_multiclass_passive_aggressive_goes_half_the_way_with_each_class():
    params = {"learn_bias": False, "aggressiveness": 1e12}
    spec = {"task": "multiclass", "classes": ["a", "b"], "scale": False, "params": params}
    model = taught(np.ones((1, 1)), ["a"], rule="passive_aggressive", **spec)
    assert dense_weights(model)[0].tolist() == [[0.5], [-0.5]]


@pytest.mark.parametrize(
    ("rule", "expected"), [("perceptron", None), ("threshold_perceptron", 0), ("adaline", 1)]
)
def test_each_founding_rule_has_its_own_answer_on_the_boundary(rule, expected):
    model = new_model(1, rule=rule, task="binary", params={"init": "zeros"})
    assert predicted(model, [[1]])["y"] == [expected]


def test_fit_learns_and_but_not_xor_and_leaves_the_metrics():
    model = new_model(2, rule="perceptron")
    result = fitted(model, batch_for(model, GATE, [1, -1, -1, -1]))
    assert (result["converged"], result["epochs"]) == (True, 2)
    assert [step["net"] for step in result["trace"]] == [0, 1, 2, -3, 1, -1, -1, -3]
    assert (result["trace"][-1]["weights"], result["trace"][-1]["bias"]) == ([1, 1], -1)
    assert model.scoreboard.samples == 0
    assert not fitted(model, batch_for(model, GATE, [-1, 1, 1, -1]))["converged"]


def test_fit_settles_adaline_near_least_squares():
    model = new_model(2, rule="adaline")
    assert fitted(model, batch_for(model, GATE, [1, -1, -1, -1]), 1000)["converged"]
    np.testing.assert_allclose(np.append(*dense_weights(model)), [0.5, 0.5, -0.5], atol=0.02)


def test_sparse_state_and_commits_follow_what_was_seen():
    random = np.random.default_rng(0)
    topics = random.integers(0, 60, 1500)
    texts = [[" ".join(f"w{topic}x{word}" for word in random.integers(0, 30, 4))] for topic in topics]
    model = new_model({"body": "text"}, task="multiclass")
    model.learn(batch_for(model, None, topics, texts))
    assert model.scoreboard.metrics().recent.accuracy > 0.9
    assert model.state.nbytes < 8 * 60 * len(model.features.vocabulary) / 2
    changes = patches.Changes(model)
    model.learn(batch_for(model, None, [3], [["w3x1 w4x2 new"]]))
    assert len(changes.patch()) < model.state.nbytes / 100
    assert "body:w3x1" in weights_page(model, 0, None, 0).features


@pytest.mark.parametrize("spoil", [np.asfortranarray, np.int64, lambda numbers: numbers[:, :, None]])
def test_kernels_refuse_an_array_that_they_would_misread(spoil):
    numbers, labels = linear("binary", 20)
    model = taught(numbers, labels, rule="perceptron", classes=[0, 1])
    good, before = batch_for(model, numbers, labels), bits(model)
    model.scores(good)
    for call in (model.learn, model.scores):
        with pytest.raises(TypeError):
            call(replace(good, numbers=spoil(numbers)))
    assert bits(model) == before
