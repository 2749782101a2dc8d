"""What only looks like drift: a change of units, and a table that is sorted by its labels."""

import numpy as np
import pytest

from tests.core.streams import batch_for, bits, new_model, predicted, reloaded, taught
from tricklefit.core.features import memory
from tricklefit.core.persistence import patches

CHANGE = 3000


def curved(rows, seed=0):
    random = np.random.default_rng(seed)
    numbers = random.uniform(1, 3, (rows, 3))
    return numbers, numbers[:, 0] * numbers[:, 1] ** 2 + 0.5 * random.normal(size=rows)


def converted(column, factor, offset, rows=CHANGE + 1500):
    table = np.column_stack(curved(rows))
    table[CHANGE:, column] = factor * table[CHANGE:, column] + offset
    return table[:, :-1], table[:, -1]


@pytest.mark.parametrize(
    ("column", "factor", "offset"), [(3, 0.1, 0), (3, 1.8, 32), (1, 1000, 0), (0, 0.4, 0), ([0, 3], 100, 0)]
)
def test_a_change_of_units_is_followed_within_a_hundred_samples(column, factor, offset):
    numbers, labels = converted(column, factor, offset)
    model, rest = (
        taught(numbers[: CHANGE + 100], labels[: CHANGE + 100], task="regression"),
        slice(CHANGE + 100, None),
    )
    answer, unit = predicted(model, numbers[rest], interval=0.9), factor if 3 in np.ravel(column) else 1
    assert np.abs(answer["y"] - labels[rest]).mean() < 0.56 * unit
    lows, highs = answer["interval"].T
    assert 0.82 < np.mean((lows <= labels[rest]) & (labels[rest] <= highs)) < 0.97


def test_a_classifier_follows_an_input_into_another_unit():
    numbers, values = converted(1, 0.01, 0)
    model = taught(numbers[: CHANGE + 100], 1 * (values[: CHANGE + 100] > 8), task="binary")
    assert np.mean(predicted(model, numbers[CHANGE + 100 :])["y"] == (values[CHANGE + 100 :] > 8)) > 0.92


@pytest.mark.parametrize("column", [1, 3])
def test_a_conversion_that_would_overflow_leaves_a_sound_model(column):
    table = np.column_stack(converted(column, 1e9, 0, CHANGE + 100))
    table[5, column] = 1e305
    model = taught(table[:, :-1], table[:, -1], task="regression")
    assert bits(reloaded(model)) == bits(model)


def test_inputs_that_really_grow_leave_the_remembered_rows_alone():
    numbers, labels = curved(CHANGE + 300)
    numbers[CHANGE:, 2] *= 10
    assert np.array_equal(taught(numbers, labels, task="regression").ensemble.memory.raw, numbers)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_table_sorted_by_its_labels_is_learned_nearly_as_a_shuffled_one(task, monkeypatch):
    monkeypatch.setattr(memory, "MOST_ROWS", 2000)
    numbers, labels = curved(5000)
    if task != "regression":
        labels = np.digitize(labels, [8] if task == "binary" else [5, 11])
    order = np.argsort(labels[:4000], kind="stable")
    model = taught(numbers[order], labels[order], task=task)
    answer, truths = (
        predicted(model, numbers[4000:], interval=0.9 if model.regression else None),
        labels[4000:],
    )
    if model.regression:
        lows, highs = answer["interval"].T
        assert np.abs(answer["y"] - truths).mean() < 0.7
        assert np.mean((lows <= truths) & (truths <= highs)) > 0.8
    else:
        assert np.mean(answer["y"] == truths) > 0.88


@pytest.mark.parametrize("case", ["units", "sorted"])
def test_same_bits_however_they_are_batched_and_stored(case):
    numbers, labels = converted([1, 3], 10, 0, CHANGE + 300) if case == "units" else curved(1200)
    order = np.argsort(labels) if case == "sorted" else slice(None)
    whole, parts = taught(numbers[order], labels[order], task="regression"), new_model(3, task="regression")
    changes, replica = patches.Changes(parts), reloaded(parts)
    for part in batch_for(parts, numbers[order], labels[order]).split(37):
        parts.learn(part)
        patches.apply_patches(replica, [changes.patch()])
        changes.mark_saved()
    assert (
        whole.ensemble.upsets.in_label_order
        if case == "sorted"
        else whole.ensemble.memory.raw[:, 1].min() > 8
    )
    assert bits(replica) == bits(reloaded(parts)) == bits(whole)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_table_sorted_by_an_input_is_served_well_over_its_whole_range(task, sign):
    numbers, labels = curved(5000)
    if task != "regression":
        labels = np.digitize(labels, [8] if task == "binary" else [5, 11])
    order = np.argsort(sign * numbers[:4000, 1])
    model = taught(numbers[order], labels[order], task=task)
    answer = predicted(model, numbers[4000:], explain=True)
    if model.regression:
        assert np.abs(answer["y"] - labels[4000:]).mean() < 0.6
    else:
        assert np.mean(answer["y"] == labels[4000:]) > 0.89
    sums = [one["bias"] + sum(part["part"] for part in one["inputs"]) for one in answer["explanation"]]
    assert sums == pytest.approx(answer["score"], abs=1e-3)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_an_order_that_does_no_harm_leaves_earlier_rows_to_the_blend(task):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(4000, 30))
    labels = numbers[:, 1:] @ random.normal(size=29) + random.normal(0, 0.3, 4000)
    labels = labels if task == "regression" else 1 * (labels > 0)
    order = np.argsort(numbers[:3000, 0])
    answers = predicted(taught(numbers[order], labels[order], task=task), numbers[3000:])["y"]
    assert np.abs(answers - labels[3000:]).mean() < (0.3 if task == "regression" else 0.05)


def test_rows_from_long_ago_are_scored_as_they_were_served():
    numbers, labels = curved(2020)
    order = np.append(np.argsort(numbers[:2000, 1]), np.arange(2000, 2020))
    model = taught(numbers[order][:2000], labels[order][:2000], task="regression")
    model.trainer.end_round()
    assert model.ensemble.upsets.earlier_rows(numbers[2000:]) is not None
    served = predicted(model, numbers[2000:])["y"]
    model.learn(batch_for(model, numbers[2000:], labels[2000:]))
    assert [chosen for _, chosen in model.scoreboard.recent_predictions()[-20:]] == pytest.approx(served)


def test_shuffled_rows_and_rare_values_are_in_no_order():
    numbers, labels = curved(3000)
    numbers[:, 2] = np.arange(3000) > 100
    assert taught(numbers, labels, task="regression").ensemble.upsets.earlier_rows(numbers) is None
