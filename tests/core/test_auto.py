"""What the default rule promises with no tuning."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

from tests.core.streams import batch_for, linear, new_model, predicted, sigmoid, taught
from tricklefit.core.predicting import class_probabilities
from tricklefit.core.weights import dense_weights

CLICK_FEATURES = {"price": "number", "site": "category", "ad": "category", "user": "category"}


def clicks(rows, rate, seed=0):
    """Numbers, categories, labels and true probabilities."""
    random = np.random.default_rng(seed)
    numbers, ids = random.normal(size=(rows, 1)), (random.zipf(1.4, (rows, 3)) - 1) % [5, 50, 2000]
    odds = np.exp(0.4 * numbers[:, 0] + sum(0.5 * random.normal(size=2000)[column] for column in ids.T))
    chances = sigmoid(np.log(odds / odds.mean() * rate))
    return numbers, ids.tolist(), 1 * (random.random(rows) < chances), chances


@pytest.mark.parametrize(
    ("load", "task", "floor"), [(load_digits, "multiclass", 0.92), (load_breast_cancer, "binary", 0.945)]
)
def test_one_pass_over_a_classic_set(load, task, floor):
    numbers, labels = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    assert taught(numbers[order], labels[order], task=task).scoreboard.metrics().accuracy > floor


@pytest.mark.parametrize("rows", [60, 3000])
def test_exact_linear_data_gives_its_weights_in_the_users_units(rows):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(rows, 3)) * [1, 1e-3, 50] + [0, 2, 1e4]
    weights, bias = dense_weights(
        taught(numbers, numbers @ [2, -3000, 0.1] + 7, rule="linear", task="regression")
    )
    np.testing.assert_allclose(weights[0], [2, -3000, 0.1], rtol=1e-3)
    assert bias[0] == pytest.approx(7, abs=0.1 if rows > 60 else 2)


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.4])
def test_probabilities_are_calibrated(rate):
    numbers, ids, labels, chances = clicks(40_000, rate)
    model = new_model(CLICK_FEATURES, task="binary")
    model.learn(batch_for(model, numbers, labels, ids))
    found = predicted(model, numbers, ids)["probability"]
    assert found.mean() == pytest.approx(labels.mean(), rel=0.1)
    for part in np.array_split(np.argsort(found), 3):
        assert found[part].mean() == pytest.approx(chances[part].mean(), rel=0.25)


def test_multiclass_confidence_is_the_share_that_is_right():
    numbers, labels = linear("multiclass", 12_000, noise=1.5)
    fields = predicted(taught(numbers[:4000], labels[:4000], task="multiclass"), numbers[4000:])
    assert fields["probability"].mean() == pytest.approx(np.mean(fields["y"] == labels[4000:]), abs=0.02)


@pytest.mark.parametrize("class_weights", [{"0": 20}, {"1": 0.05}, {"0": 2000, "1": 100}])
def test_class_weights_undo_the_thinning_of_a_class(class_weights):
    numbers, ids, labels, _ = clicks(110_000, 0.02)
    kept = np.flatnonzero(labels[:100_000] | (np.arange(100_000) % 20 == 0))
    model = new_model(CLICK_FEATURES, task="binary", class_weights=class_weights)
    model.learn(batch_for(model, numbers[kept], labels[kept], [ids[row] for row in kept]))
    found = predicted(model, numbers[100_000:], ids[100_000:])["probability"]
    assert found.mean() == pytest.approx(labels.mean(), rel=0.1)


def test_rare_large_targets_keep_their_mean():
    numbers, _, labels, _ = clicks(30_000, 0.03)
    model = taught(numbers, 50.0 * labels, task="regression")
    assert predicted(model, numbers)["y"].mean() == pytest.approx(50 * labels.mean(), rel=0.1)


@pytest.mark.parametrize("rule", ["auto", "rls"])
@pytest.mark.parametrize("noise", ["normal", "heavy"])
def test_intervals_cover_what_they_claim(rule, noise):
    random, coverages = np.random.default_rng(0), [0.5, 0.9, 0.99]
    numbers, labels = linear("regression", 2400, noise=0)
    shocks = random.standard_t(2 if noise == "heavy" else 1000, len(labels))
    labels = labels + shocks
    model, inside = taught(numbers[:400], labels[:400], rule=rule, task="regression"), []
    for row in range(400, len(labels), 4):
        ranges = [predicted(model, numbers[[row]], interval=share)["interval"][0] for share in coverages]
        inside.append([low <= labels[row] <= high for low, high in ranges])
        model.learn(batch_for(model, numbers[row : row + 4], labels[row : row + 4]))
    assert (np.abs(np.mean(inside, axis=0) - coverages) < [0.06, 0.04, 0.015]).all()


def test_intervals_widen_far_from_the_data():
    model = taught(*linear("regression", 200), task="regression")
    near, far = np.diff(predicted(model, [[0] * 4, [0, 0, 0, 100]], interval=0.9)["interval"])[:, 0]
    assert far > 3 * near


@pytest.mark.parametrize(("width", "classes"), [(5000, 2), (100, 1000), (128, 30)])
def test_the_state_of_a_wide_model_grows_with_its_weights_not_their_square(width, classes):
    model = new_model(width, task="multiclass", classes=list(range(classes)))
    assert model.state.nbytes < 8 * (12 * width * classes + classes**2) + 10e6


def test_rare_classes_beside_a_common_one_keep_their_rate():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(3000, 3))
    labels = (random.random(3000) < 0.02 * np.exp(numbers[:, 0])) * (1 + (numbers[:, 1] > 0))
    model = taught(numbers, labels, task="multiclass", classes=[0, 1, 2])
    rare = 1 - class_probabilities(model, batch_for(model, numbers))[:, 0]
    assert rare.mean() == pytest.approx(np.mean(labels > 0), rel=0.25)
