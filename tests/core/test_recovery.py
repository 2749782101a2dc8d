"""No finite input leaves a default model unable to learn."""

from functools import cache

import numpy as np
import pytest

from tests.core.streams import batch_for, linear, new_model, reloaded, taught

TASKS = ["binary", "multiclass", "regression"]
AFTER = 2500
STRETCHES = {
    "first": slice(0, 1),
    "early": slice(2, 3),
    "once": slice(700, 701),
    "start": slice(0, 1500),
    "long": slice(500, 3000),
}


def recent_loss(model):
    recent = reloaded(model).scoreboard.metrics().recent
    return recent.mae if model.regression else 1 - recent.accuracy


@cache
def untroubled_loss(task, rows):
    return recent_loss(taught(*linear(task, rows), task=task))


def assert_recovers(task, stretch, spoil):
    """`spoil` changes the stretch's numbers, labels and weights in place."""
    numbers, labels = linear(task, stretch.stop + AFTER)
    untroubled, weights = untroubled_loss(task, len(labels)), np.ones(len(labels))
    spoil(numbers[stretch], labels[stretch], weights[stretch])
    assert recent_loss(taught(numbers, labels, weights, task=task)) < 1.25 * untroubled + 0.01


every_stretch = pytest.mark.parametrize("stretch", STRETCHES.values(), ids=STRETCHES)


@every_stretch
@pytest.mark.parametrize("task", TASKS)
def test_wild_idle_or_missing_numbers(task, stretch):
    """The tasks share the kinds of trouble out among them, differently for each stretch."""
    turn = (TASKS.index(task) + list(STRETCHES.values()).index(stretch)) % len(TASKS)
    for spoil in (
        lambda numbers: numbers.fill(1.7e308),
        lambda numbers: np.copysign(1.7e308, numbers, out=numbers),
        lambda numbers: numbers[:, 0].fill(-1e30),
        lambda numbers: numbers[::7, 0].fill(1e9),
        lambda numbers: np.multiply(numbers, 300, out=numbers),
        lambda numbers: np.multiply(numbers, 1e-200, out=numbers),
        lambda numbers: np.add(numbers, 1e6, out=numbers),
        lambda numbers: numbers.fill(0),
        lambda numbers: numbers[:, :2].fill(np.nan),
    )[turn :: len(TASKS)]:
        assert_recovers(task, stretch, lambda numbers, *_, spoil=spoil: spoil(numbers))


@every_stretch
@pytest.mark.parametrize("factor", [1e307, 1e130, 1e12, 1e3, 1e-200, -1])
def test_wild_targets(factor, stretch):
    assert_recovers("regression", stretch, lambda _, labels, __: np.multiply(labels, factor, out=labels))
    assert_recovers("regression", stretch, lambda _, labels, __: labels.fill(factor))


@every_stretch
@pytest.mark.parametrize("task", TASKS)
def test_one_sample_over_and_over(task, stretch):
    def spoil(numbers, labels, _):
        numbers[:], labels[:] = numbers[0], labels[0]

    assert_recovers(task, stretch, spoil)
    assert_recovers(task, stretch, lambda _, labels, __: labels.fill(0))


@every_stretch
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("weight", [1e12, 1e-300])
def test_wrong_labels_with_extreme_weights(weight, task, stretch):
    def spoil(numbers, _, weights):
        numbers *= -1
        weights.fill(weight)

    assert_recovers(task, stretch, spoil)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("unit", [1e-250, 1e-9, 1e12, 1e300])
def test_units_make_no_difference(unit, task):
    numbers, labels = linear(task, 1500)
    expected = recent_loss(taught(numbers, labels, task=task))
    label_unit = min(unit, 1e130) if task == "regression" else 1
    model = taught((numbers + 1e3) * unit, labels * label_unit, np.full(1500, min(unit, 1e12)), task=task)
    assert recent_loss(model) / label_unit == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("task", TASKS)
def test_timestamps_and_constants_do_no_harm(task):
    numbers, labels = linear(task, 10_000)
    extra = np.column_stack([numbers, 1.7e12 + 1000 * np.arange(len(labels)), np.full(len(labels), 42)])
    losses = [recent_loss(taught(rows, labels, task=task)) for rows in (numbers, extra)]
    assert losses[1] < 1.03 * losses[0] + 0.003


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_categories_recover_from_wild_labels(task):
    ids = np.random.default_rng(0).integers(0, 10, 5000)
    labels = ids % 2 if task == "binary" else ids % 2 * 1.0
    labels[500:2500] = 1 - labels[500:2500] if task == "binary" else 1e100 * ids[500:2500]
    model = new_model({"id": "category"}, task=task)
    model.learn(batch_for(model, None, labels, ids[:, None].tolist()))
    assert recent_loss(model) < 0.01
