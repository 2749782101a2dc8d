"""The threshold rules decide as a student with fractions does, whatever floats make of 0.1."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from tricklefit.batch import NO_CHARS, Batch
from tricklefit.core import fitting
from tricklefit.core.model import Model
from tricklefit.core.persistence.entries import Fit
from tricklefit.schema import ModelSpec

INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
GATES = {"or": [0, 1, 1, 1], "and": [0, 0, 0, 1], "xor": [0, 1, 1, 0]}
EPOCHS = 30


def batch_of(x, y):
    return Batch(np.array(x, float), np.empty((len(x), 0), np.int32), NO_CHARS, np.array(y, float))


def model_of(rule, classes, **params):
    task = "multiclass" if len(classes) > 2 else "binary"
    return Model(ModelSpec(name="m", rule=rule, task=task, features=2, classes=classes, params=params))


def by_hand(targets, rate, threshold, learn_bias):
    """Each step's output, and the last weights."""
    weights, outputs = np.array([Fraction(0)] * 3), []
    for _ in range(EPOCHS):
        for x, target in zip(INPUTS, targets, strict=True):
            inputs = np.array([*x, int(learn_bias)])
            outputs.append(int(weights @ inputs > threshold))
            weights += rate * (target - outputs[-1]) * inputs
        if outputs[-4:] == targets:
            break
    return outputs, weights[:2].astype(float)


@pytest.mark.parametrize("learn_bias", [False, True])
@pytest.mark.parametrize("gate", GATES)
def test_a_threshold_is_passed_as_by_hand(gate, learn_bias):
    for rate, tenths in product(["0.05", "0.1", "0.2", "0.3", "0.7"], range(11)):
        params = {"learning_rate": float(rate), "threshold": tenths / 10, "learn_bias": learn_bias}
        model = model_of("threshold_perceptron", [0, 1], init="zeros", **params)
        trace = fitting.fit_at_once(model, Fit(batch_of(INPUTS, GATES[gate]), EPOCHS, 0, True))["trace"]
        outputs, weights = by_hand(GATES[gate], Fraction(rate), Fraction(tenths, 10), learn_bias)
        assert [step["output"] for step in trace] == outputs, params
        assert trace[-1]["weights"] == pytest.approx(weights, abs=1e-12), params


@pytest.mark.parametrize(
    ("rule", "classes", "params"),
    [
        ("perceptron", [-1, 1], {}),
        ("perceptron", [-1, 1], {"learn_bias": False}),
        ("perceptron", [-1, 1], {"average": True}),
        ("multiclass_perceptron", [0, 1, 2, 3], {}),
        ("multiclass_perceptron", [0, 1, 2, 3], {"update": "top"}),
    ],
)
def test_from_zero_weights_the_rate_changes_no_decision(rule, classes, params):
    """At rate 1 floats are exact on whole numbers."""
    random = np.random.default_rng(0)
    batch = batch_of(random.integers(-3, 4, (2000, 2)), random.integers(len(classes), size=2000))
    whole, tenth = (model_of(rule, classes, learning_rate=rate, **params) for rate in (1, 0.1))
    for part in batch.split(20):
        for model in (whole, tenth):
            model.learn(part)
        np.testing.assert_array_equal(*(model.task.choose(model.scores(batch)) for model in (whole, tenth)))
    np.testing.assert_allclose(tenth.scores(batch), whole.scores(batch) / 10, atol=1e-10)
    assert tenth.scoreboard.history() == whole.scoreboard.history()


def test_adaline_says_1_where_the_net_is_0_by_hand():
    model = model_of("adaline", [-1, 1], init={"weights": [-0.1, -0.2], "bias": 0.3})
    assert model.task.choose(model.scores(batch_of([[1, 1]], [1]))).tolist() == [1]


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1e9])
def test_a_real_margin_is_no_tie_in_any_unit(size):
    model = model_of("perceptron", [-1, 1], learn_bias=False)
    model.learn(batch_of([[size, -size]], [1]))
    rows = batch_of([[size * (1 + 1e-9), size], [size, size * (1 + 1e-9)]], [1, 0])
    assert model.task.choose(model.scores(rows)).tolist() == [1, 0]
